// The official TypeScript clients, against /mcp and `itx mcp`.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Client as OldClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as OldTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const { ITX_URL, ITX_TOKEN, ITX_CONTEXT, ITX_BINARY } = process.env;
const url = new URL(`/mcp/${ITX_CONTEXT}`, ITX_URL);
const options = { requestInit: { headers: { authorization: `Bearer ${ITX_TOKEN}` } } };
const info = { name: "test", version: "1" };

const ways = {
  "2025-11-25": () => [new OldClient(info), new OldTransport(url, options)],
  "2026-07-28": () => [
    new Client(info, { versionNegotiation: { mode: { pin: "2026-07-28" } } }),
    new StreamableHTTPClientTransport(url, options),
  ],
  stdio: () => [
    new OldClient(info),
    new StdioClientTransport({ command: ITX_BINARY, args: ["mcp"], env: { ITX_URL, ITX_TOKEN } }),
  ],
};

for (const [name, make] of Object.entries(ways)) {
  test(name, async (t) => {
    const [client, transport] = make();
    await client.connect(transport);
    t.after(() => client.close());
    const call = (name, args) => client.callTool({ name, arguments: args });

    const { tools } = await client.listTools();
    assert.deepEqual(tools.map((tool) => tool.name).sort(), ["describe", "exec_typescript", "search", "wait"]);
    const ran = await call("exec_typescript", { code: "async (itx): Promise<number> => vars.n * 2", vars: { n: 21 } });
    assert.equal(ran.structuredContent.result, 42);
    assert.deepEqual(JSON.parse(ran.content[0].text), ran.structuredContent);
    const again = await call("wait", { executionId: ran.structuredContent.executionId });
    assert.equal(again.structuredContent.result, 42);
    assert.equal((await call("search", { query: "append events" })).structuredContent.hits[0].name, "streams");
    assert.match((await call("describe", { name: "streams" })).structuredContent.types, /getEvents/);
    const refused = await call("exec_typescript", { code: "async (itx) => itx.tokens.create({})" });
    assert.equal(refused.isError, true);
    assert.equal(refused.structuredContent.error.code, "FORBIDDEN");
  });
}
