// Mounts a client of the project's worker, with the options of itx.mcp.mount or itx.openapi.mount:
//
//   itx run mount.ts --var name=docs --var url=https://docs.example.com/mcp
//
// It is a script, and no method of the worker, so that the mount runs as whoever makes it.

import type { Address, Itx, Member } from "itx";

declare const vars: { name: string; url?: string; ask?: "writes" | "never" };

export default async (itx: Itx) => {
  const { name, ask = "writes", ...props } = vars;
  const capability: Address = {
    type: "dynamic-worker",
    source: { type: "repo", repo: "config", commit: "latest", path: "worker.ts" },
    entrypoint: props.url ? "McpClient" : "OpenApiClient",
    props,
  };
  const first = await itx.provideCapability({ name, capability });
  try {
    // With its members listed, the entry is searched, spelled, gated and held as the built-in mounts are.
    const offered: Member[] = await itx.capability(name)();
    const members = offered.filter((member) => !(member.name in Promise.prototype)); // A handle cannot have a "then".
    await itx.provideCapability({ name, capability, members, ask });
    return `${name} has ${members.length} members`;
  } finally {
    await first.revoke(); // This does nothing once it has been replaced.
  }
};
