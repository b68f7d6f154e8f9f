import { Connection } from "./connection.js";
import { itxError } from "./errors.js";
import { Remote } from "./handles.js";

export { RpcTarget } from "capnweb";
export { toolsOf } from "./tools.js";

/** @type {typeof import("../index.js").connectItx} */
export function connectItx(options = {}) {
  /** @type {Record<string, string | undefined>} */
  const env = /** @type {any} */ (globalThis).process?.env ?? {};
  const token = options.token ?? env.ITX_TOKEN;
  if (!token) throw itxError("UNAUTHENTICATED", "connectItx needs a token; pass one, or set ITX_TOKEN");

  const server = String(options.url ?? (env.ITX_URL || "http://127.0.0.1:7410"));
  if (!/^(http|ws)s?:\/\//i.test(server) || !URL.canParse(server)) {
    throw itxError("BAD_REQUEST", 'the url must be that of a server, such as "http://127.0.0.1:7410"');
  }
  const url = new URL(server.replace(/^http/i, "ws"));
  const context = options.context ?? (env.ITX_CONTEXT || "self");
  url.pathname = `${url.pathname.replace(/\/$/, "")}/api/itx/${encodeURIComponent(context)}`;
  const { callbacks = "connection" } = options;
  if (callbacks === "call") url.searchParams.set("callbacks", callbacks);
  else if (callbacks !== "connection") throw itxError("BAD_REQUEST", 'callbacks must be "call" or "connection"');

  const connection = new Connection(url.href, token, options);
  return new Remote(connection, {}, () => connection.close()).proxy();
}
