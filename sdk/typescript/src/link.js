// One WebSocket to the door, and the Cap'n Web session on it.

import { RpcSession } from "capnweb";
import { itxError } from "./errors.js";
import { transportOf } from "./transport.js";
import { isPlainObject, MAX_DEPTH } from "./values.js";

/** @typedef {import("../itx.js").ItxError} ItxError */
/**
 * A path under a context, which is the connection's own if it is left out, or under a live value. The door
 * sends these in place of stubs, so they need no release and outlast the connection.
 * @typedef {{ context?: string, live?: string, path?: string[], disposable?: boolean }} Name
 */

const PROBE_MS = 4000;
/** A server that answers none of this many probes is taken for gone. */
const PROBES = 2;
const MAX_MESSAGE_BYTES = 32 << 20;

/** @param {Name} name */
export function hrefOf(name) {
  return `itx:${encodeURIComponent(JSON.stringify(name))}`;
}

/**
 * Returns a value, unless it is clearly too large for a message. The door would end the link for that.
 * @template T
 * @param {T} value As it goes on the wire.
 */
export function fitting(value) {
  if (!fits(value)) {
    throw itxError("LIMIT_EXCEEDED", "the value is over the limit of 32 MiB; send it in parts, or as a stream");
  }
  return value;
}

/** @param {unknown} value */
export const fits = (value) => leastBytes(value) <= MAX_MESSAGE_BYTES;

/**
 * @param {unknown} value
 * @returns {number}
 */
function leastBytes(value) {
  if (typeof value === "string") return value.length;
  if (typeof value !== "object" || value === null) return 1;
  if (value instanceof Uint8Array || value instanceof ArrayBuffer) return (value.byteLength * 4) / 3;
  let bytes = 1;
  if (Array.isArray(value)) for (const item of value) bytes += leastBytes(item);
  else if (isPlainObject(value)) for (const key in value) bytes += key.length + leastBytes(value[key]);
  return bytes;
}

export class Link {
  /**
   * Why it ended, once it has.
   * @type {ItxError | undefined}
   */
  error;
  /** @type {Promise<ItxError>} */
  ended;
  /** @type {any} */
  #main;
  #unanswered = 0;

  /**
   * Returns a link once the door has accepted it.
   * @param {string} url
   * @param {string} token
   * @param {AbortSignal} signal Ends the link.
   */
  static async open(url, token, signal) {
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(token))
      throw itxError("UNAUTHENTICATED", "the token has a character that none has");
    /** @type {any} */
    const Socket = globalThis.WebSocket ?? (await import("ws")).default;
    signal.throwIfAborted();
    const link = new Link(new Socket(url, ["itx.names", `bearer.${token}`]), signal);
    await link.settle(link.#main[hrefOf({})]);
    return link;
  }

  /**
   * @param {WebSocket} socket
   * @param {AbortSignal} signal
   */
  constructor(socket, signal) {
    const heard = () => {
      this.#unanswered = 0;
    };
    this.#main = new RpcSession(transportOf(socket, heard), undefined, {
      limits: { maxDepth: MAX_DEPTH },
    }).getRemoteMain();

    let unsent = 0;
    const probing = setInterval(() => {
      // A probe may be waiting behind a large message that is still on its way.
      if (socket.bufferedAmount < unsent) heard();
      unsent = socket.bufferedAmount;
      if (this.#unanswered++ >= PROBES) {
        this.close(
          itxError("UNAVAILABLE", "the server has gone silent; a call in flight may or may not have taken effect"),
        );
        /** @type {any} */ (socket).terminate?.();
      } else {
        this.#main[hrefOf({})].catch(() => {});
      }
    }, PROBE_MS);
    const close = () => this.close(signal.reason);
    signal.addEventListener("abort", close);

    this.ended = new Promise((resolve) => {
      this.#main.onRpcBroken((/** @type {any} */ cause) => {
        clearInterval(probing);
        signal.removeEventListener("abort", close);
        const lost = `no connection to ${new URL(socket.url).host}; a call in flight may or may not have taken effect`;
        this.error ??= cause?.code ? cause : itxError("UNAVAILABLE", lost);
        resolve(/** @type {ItxError} */ (this.error));
      });
    });
  }

  /**
   * Sends a call. More can be pipelined on what this returns.
   * @param {Name} name
   * @param {unknown[]} args As they go on the wire.
   */
  send(name, args) {
    if (this.error) throw this.error;
    return this.#main[hrefOf(name)](...fitting(args));
  }

  /**
   * Returns what a call gives, as it came on the wire.
   * @param {PromiseLike<unknown>} sent
   */
  async settle(sent) {
    try {
      return await sent;
    } catch (error) {
      throw this.error && !Object(error).code ? this.error : error;
    }
  }

  /** @param {ItxError} error */
  close(error) {
    this.error ??= error;
    this.#main[Symbol.dispose]();
  }
}
