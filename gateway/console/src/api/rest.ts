import type { ItxError } from "itx";
import { hasCode, itxError } from "itx/src/errors.js";
import { Store } from "../ui/store.ts";
import { parse, stringify } from "./json.ts";
import { sessionKey } from "./session.ts";

export const isItxError = (error: unknown): error is ItxError => typeof (error as ItxError)?.code === "string";

export const unreachable = () => itxError("UNAVAILABLE", "The server cannot be reached.");

const unanswered = () =>
  itxError("UNAVAILABLE", "The server cannot be reached, or its reply was lost. This may have been done even so.");

/** Returns why a request has no reply. */
function noReply({ method, signal }: RequestInit) {
  if (signal?.aborted) return signal.reason;
  return method ? unanswered() : unreachable();
}

/** Counts the replies that say that the browser is not signed in. */
export const refusals = new Store(0);

/** Returns an error that the server sent, and counts it if it is a refusal. */
export function fromServer({ code, message, details }: Pick<ItxError, "code" | "message" | "details">) {
  if (code === "UNAUTHENTICATED") refusals.value++;
  return itxError(code, message, details);
}

/** Makes a request with the session's cookie and key, and returns a reply that is no error. */
export async function send(path: string, init: RequestInit = {}) {
  let response: Response;
  try {
    response = await fetch(path, { ...init, headers: { ...init.headers, "itx-session-key": sessionKey() } });
  } catch {
    throw noReply(init);
  }
  if (response.ok) return response;
  // An error that is not itx's is a proxy's.
  const reply = await response.json().catch(() => undefined);
  throw reply?.code ? fromServer(reply) : noReply(init);
}

async function call<T>(path: string, init: RequestInit): Promise<T> {
  const response = await send(path, init);
  return parse(await response.text().catch(() => Promise.reject(noReply(init))));
}

type Query = Record<string, string | number | boolean | string[] | undefined>;

export function withQuery(path: string, query: Query) {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    [value ?? []].flat().map((item) => [name, String(item)]),
  );
  return pairs.length > 0 ? `${path}?${new URLSearchParams(pairs)}` : path;
}

export const get = <T>(path: string, query: Query = {}) =>
  call<T>(withQuery(path, query), { signal: AbortSignal.timeout(30_000) });

export const post = <T>(path: string, body: object, signal?: AbortSignal) =>
  call<T>(path, { method: "POST", body: stringify(body), signal });

export const remove = (path: string, signal?: AbortSignal) => send(path, { method: "DELETE", signal });

/** Catches the error of removing what has gone already, as when the reply to the first try was lost. */
export function ignoreGone(error: unknown) {
  if (!hasCode(error, "NOT_FOUND")) throw error;
}

/** The most items of a list that the console shows. */
export const MOST = 10_000;

/** Returns a list's first [MOST] items. */
export const list = async <T>(path: string, field: string, query: Query = {}) =>
  (await get<Record<string, T[]>>(path, { ...query, limit: MOST }))[field];

export const contextUrl = (ref: string) => `/v1/contexts/${encodeURIComponent(ref)}`;

/** A path with a dot segment is escaped whole, so that the server refuses it and the browser does not resolve it. */
export const streamUrl = (project: string, path: string) =>
  `/v1/streams/${project}/${encodeURIComponent(path.slice(1)).replaceAll("%2F", /(^|\/)\.\.?(\/|$)/.test(path) ? "%2F" : "/")}`;
