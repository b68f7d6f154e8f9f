// As much of Cap'n Web as it takes to pass one function to a `subscribe`. The SDK's client is built on the npm
// package capnweb, which the binary cannot embed.

import type { ItxError } from "itx";
import { fromServer, unreachable } from "./rest.ts";
import { sessionKey } from "./session.ts";

/** The id by which the server calls the function. Ids of what this end exports count down. */
const CALLBACK = -1;

/** Reads JSON data, in which an array is wrapped in another. */
export function decode(value: unknown): unknown {
  if (Array.isArray(value) && value[0] === "bigint") return value[1]; // Its digits, which the console only shows.
  if (Array.isArray(value)) return Array.isArray(value[0]) ? value[0].map(decode) : undefined;
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, decode(member)]));
}

const errorOf = ([, , message, , properties]: [string, string, string, null, Partial<ItxError>?]) =>
  fromServer({ code: properties?.code ?? "UNAVAILABLE", message });

/** Calls the `subscribe` under a path of a context's handle, and passes on each state until the feed ends. */
export function subscribe<T>(ref: string, path: string[], signal: AbortSignal, receive: (state: T) => void) {
  return new Promise<never>((_, reject) => {
    const socket = new WebSocket(`${location.origin.replace("http", "ws")}/api/itx/${ref}`, [
      "itx.names",
      `session.${sessionKey()}`,
    ]);
    const send = (...message: unknown[]) => socket.send(JSON.stringify(message));
    const gone = () => end(unreachable());
    function end(error: Error) {
      signal.removeEventListener("abort", gone);
      socket.onmessage = null;
      socket.close();
      reject(error);
    }
    signal.addEventListener("abort", gone);
    socket.onclose = gone;
    socket.onopen = () => {
      send("push", ["pipeline", 0, [...path, "subscribe"], [["export", CALLBACK]]]);
      send("pull", 1);
    };
    socket.onmessage = ({ data }) => {
      const [verb, first, second] = JSON.parse(data);
      if (verb === "push") receive(decode(first[3]?.[0]) as T);
      else if (verb === "pull") send("resolve", first, ["undefined"]);
      else if (verb === "reject") end(errorOf(second));
      else if (verb === "abort") end(errorOf(first));
      // The feed has ended. If it never began, the reason is on its way.
      else if (verb === "release" && first === CALLBACK) setTimeout(gone, 1000);
    };
  });
}
