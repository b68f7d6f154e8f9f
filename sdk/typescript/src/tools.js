// A context as tools for someone else's agent loop. They are those of the server's MCP door.

import { itxError } from "./errors.js";
import { handlerOf, Remote } from "./handles.js";

/** @type {typeof import("../index.js").toolsOf} */
export async function toolsOf(itx) {
  const remote = handlerOf(await itx);
  if (!(remote instanceof Remote) || remote.name.live || remote.path.length > 0) {
    throw itxError("BAD_REQUEST", "toolsOf takes the handle of a context");
  }
  const { tools } = await request(remote, "tools/list", {});
  return Object.fromEntries(
    tools.map((/** @type {any} */ { name, description, inputSchema }) => [
      name,
      {
        name,
        description,
        parameters: inputSchema,
        inputSchema: standardSchema(inputSchema),
        async execute(/** @type {unknown} */ args, /** @type {{ abortSignal?: AbortSignal }} */ options = {}) {
          const result = await request(remote, "tools/call", { name, arguments: args }, options.abortSignal);
          return result.structuredContent ?? result.content;
        },
      },
    ]),
  );
}

/**
 * Returns a Standard JSON Schema that accepts anything, since the server checks arguments and tells the model.
 * @param {object} schema
 */
function standardSchema(schema) {
  const copy = () => structuredClone(schema);
  const validate = (/** @type {unknown} */ value) => ({ value });
  return { "~standard": { version: 1, vendor: "itx", validate, jsonSchema: { input: copy, output: copy } } };
}

/**
 * @param {Remote} remote
 * @param {string} method
 * @param {object} params
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
async function request({ connection, name }, method, params, signal) {
  const { url, token } = await connection.credentials();
  const door = new URL(url.replace(/^ws/, "http"));
  door.search = "";
  door.pathname = door.pathname.replace(
    /\/api\/itx\/([^/]+)$/,
    (_, own) => `/mcp/${name.context ? encodeURIComponent(name.context) : own}`,
  );
  const response = await fetch(door, {
    method: "POST",
    headers: {
      authorization: `Bearer ${token}`,
      accept: "application/json, text/event-stream",
      "content-type": "application/json",
      "mcp-protocol-version": "2025-06-18",
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }),
    signal,
  }).catch((error) => {
    throw signal?.aborted ? error : itxError("UNAVAILABLE", `itx cannot be reached at ${door.origin}`);
  });
  const reply = await replyOf(response).catch(() => ({}));
  if (reply.result) return reply.result;
  if (reply.error?.message) throw itxError("BAD_REQUEST", reply.error.message);
  throw itxError(reply.code ?? "UNAVAILABLE", reply.message ?? `the server answered ${response.status}`);
}

/**
 * Returns a response's JSON. Of an event stream, that is the last message.
 * @param {Response} response
 */
async function replyOf(response) {
  if (!response.headers.get("content-type")?.startsWith("text/event-stream")) return response.json();
  const last = (await response.text()).split("\n").findLast((line) => line.startsWith("data:"));
  return JSON.parse(last?.slice("data:".length) ?? "{}");
}
