// Serves the MCP project's reference server on loopback, prints its URL, and exits when its input ends.

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createServer as everything } from "@modelcontextprotocol/server-everything/dist/server/index.js";

/** @type {Map<string, StreamableHTTPServerTransport>} */
const sessions = new Map();

const http = createServer(async (request, response) => {
  const id = request.headers["mcp-session-id"];
  if (request.url === "/forget") {
    sessions.clear();
    return response.end();
  }
  if (id && !sessions.has(id)) return response.writeHead(404).end();
  const transport =
    sessions.get(id) ??
    new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (made) => sessions.set(made, transport),
    });
  if (!id) await everything().server.connect(transport);
  await transport.handleRequest(request, response);
});
http.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${http.address().port}`));
process.stdin.on("end", () => process.exit()).resume();
