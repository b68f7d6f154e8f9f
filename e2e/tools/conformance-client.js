// The client that the conformance suite's authorization scenarios run: it mounts the server, opens each link that itx
// gives as a person would, and calls a tool.

import { randomUUID } from "node:crypto";

const { ITX_URL, ITX_TOKEN, ITX_CONTEXT, MCP_CONFORMANCE_SCENARIO, MCP_CONFORMANCE_CONTEXT } = process.env;
const given = JSON.parse(MCP_CONFORMANCE_CONTEXT ?? "{}");
const oauth = { clientId: given.client_id, clientSecret: given.client_secret, privateKey: given.private_key_pem };
// A server at an https URL has a metadata document of its own. The suite wants this one.
if (MCP_CONFORMANCE_SCENARIO === "auth/basic-cimd")
  oauth.clientId = "https://conformance-test.local/client-metadata.json";

/** @param {string[]} path @param {unknown[]} args */
async function invoke(path, ...args) {
  const headers = { authorization: `Bearer ${ITX_TOKEN}` };
  const body = JSON.stringify({ path, args });
  const response = await fetch(`${ITX_URL}/v1/contexts/${ITX_CONTEXT}:invoke`, { method: "POST", headers, body });
  const reply = await response.json();
  if (!response.ok) throw Object.assign(new Error(reply.message), reply);
}

/** @param {string} link */
async function connect(link) {
  const headers = { cookie: (await fetch(link)).headers.getSetCookie()[0].split(";")[0] };
  let response = await fetch(link, { method: "POST", headers, redirect: "manual" });
  while (response.headers.has("location")) {
    response = await fetch(response.headers.get("location") ?? "", { headers, redirect: "manual" });
  }
  if (!response.ok) throw new Error(await response.text());
}

const name = `s${randomUUID().slice(0, 8)}`;
await invoke(["mcp", "mount"], { name, url: process.argv.at(-1), oauth });
for (let links = 0; ; links++) {
  const failure = await invoke([name, "testTool"]).catch((error) => error);
  if (!failure) break;
  if (!failure.details?.connectUrl || links === 3) throw failure;
  await connect(failure.details.connectUrl);
}
