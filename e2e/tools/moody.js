// An MCP server on standard input and output that misbehaves as real ones do.

import { createInterface } from "node:readline";

const tools = ["big", "exit", "grow", "key"].map((name) => ({ name, inputSchema: { type: "object" } }));
const say = (/** @type {object} */ message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
console.log("Listening on standard input");
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (method === "server/discover" || params?.name === "exit") process.exit(1);
  if (method === "initialize") say({ id, result: { protocolVersion: "2025-06-18", capabilities: { tools: {} } } });
  if (method === "tools/list") say({ id, result: { tools } });
  if (method !== "tools/call") continue;
  const text = params.name === "big" ? "x".repeat(9 << 20) : `${params.name} ${process.env.KEY}`;
  say({ id, result: { content: [{ type: "text", text }] } });
  if (params.name === "grow") {
    tools.push({ name: "fresh", inputSchema: { type: "object" } });
    say({ method: "notifications/tools/list_changed" });
  }
}
