// Values as a client has them, to and from what capnweb carries.

import { RpcPromise, RpcTarget } from "capnweb";
import { handlerOf, Pending, Remote } from "./handles.js";
import { maskKey, splice, unmaskKey } from "./keys.js";
import { fitting, hrefOf } from "./link.js";
import { membersOf } from "./serve.js";

/** @typedef {import("./connection.js").Connection} Connection */

/** The server's limit, which is also how a cycle shows. */
export const MAX_DEPTH = 532;
/** capnweb writes nothing deeper than 256, so what lies below this is written here, and must be JSON. */
const SPLICE_DEPTH = 240;
/** What capnweb carries as it is. */
const CARRIED = [Date, Error, ArrayBuffer, Headers, Request, Blob, WritableStream];

/**
 * @param {unknown} value
 * @returns {value is Record<string, any>}
 */
export function isPlainObject(value) {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/**
 * Reports whether a value is data that can be sent twice.
 * @param {any} value
 * @returns {boolean}
 */
export function isPlain(value, depth = 0) {
  if (Object(value) !== value) return typeof value !== "symbol";
  if (depth > SPLICE_DEPTH / 4 || !(Array.isArray(value) || isPlainObject(value))) return false;
  return Object.values(value).every((member) => isPlain(member, depth + 1));
}

/**
 * Returns the function that the door is given for one of the client's.
 * @param {Connection} connection
 * @param {(...args: any[]) => unknown} target
 * @param {() => void} [released]
 */
export function lend(connection, target, released) {
  const lent = async (/** @type {unknown[]} */ ...args) => {
    try {
      return fitting(lower(connection, await target(...raise(connection, args))));
    } catch (error) {
      // An error's other properties, such as the request that failed, are no caller's business.
      if (!(error instanceof Error)) throw lower(connection, error);
      const { name, message, code, details } = /** @type {any} */ (error);
      throw Object.assign(new Error(message), {
        name,
        code,
        details: isPlain(details) ? lower(connection, details) : undefined,
      });
    }
  };
  return released ? Object.assign(lent, { [Symbol.dispose]: released }) : lent;
}

/** @type {(value: unknown, depth: number) => string} Returns JSON as Cap'n Web spells it. */
function deepText(value, depth) {
  if (depth < MAX_DEPTH) {
    if (Array.isArray(value)) return `[[${Array.from(value, (item) => deepText(item, depth + 1))}]]`;
    if (isPlainObject(value)) {
      return `{${Object.keys(value).map((key) => `${JSON.stringify(key)}:${deepText(value[key], depth + 1)}`)}}`;
    }
    if (value === null || typeof value === "string" || typeof value === "boolean" || Number.isFinite(value)) {
      return JSON.stringify(value);
    }
  }
  throw new TypeError("a value that contains itself, or nests too deeply, cannot be sent");
}

/**
 * Returns a copy of a value that capnweb can send.
 * @param {Connection} connection
 * @param {any} value
 * @param {unknown} [holder] What a function's `this` is to be.
 * @returns {any}
 */
export function lower(connection, value, holder, depth = 0) {
  if (typeof value === "symbol") return undefined;
  if (Object.is(value, -0)) return splice("-0");
  if (value === null || (typeof value !== "object" && typeof value !== "function")) return value;
  if (depth >= SPLICE_DEPTH) return splice(deepText(value, depth));
  if (Array.isArray(value)) {
    const items = new Array(value.length);
    for (let i = 0; i < value.length; i++) items[i] = lower(connection, value[i], value, depth + 1);
    return items;
  }
  if (isPlainObject(value) && typeof value.toJSON !== "function") return lowerMembers(connection, value, depth);
  return lowerSpecial(connection, value, holder, depth);
}

/**
 * @param {Connection} connection
 * @param {Record<string, unknown>} object
 * @param {number} depth
 */
function lowerMembers(connection, object, depth) {
  /** @type {Record<string, unknown>} */
  const members = {};
  for (const key of Object.keys(object)) members[maskKey(key)] = lower(connection, object[key], object, depth + 1);
  return members;
}

/**
 * Is `lower` for a function, or an object that is not plain data.
 * @param {Connection} connection
 * @param {any} value
 * @param {unknown} holder
 * @param {number} depth
 * @returns {unknown}
 */
function lowerSpecial(connection, value, holder, depth) {
  const inner = (/** @type {unknown} */ member) => lower(connection, member, value, depth + 1);
  const handler = handlerOf(value);
  if (handler instanceof Pending || value instanceof Promise) {
    return new RpcPromise(value.then((/** @type {unknown} */ result) => lower(connection, result)));
  }
  if (handler instanceof Remote && !(handler.name.live && handler.path.length > 0)) {
    if (handler.connection !== connection)
      throw new TypeError(`${handler} is of another connection; pass a function that calls it`);
    return new URL(hrefOf(handler.name));
  }
  if (typeof value === "function") return lend(connection, (...args) => Reflect.apply(value, holder, args));
  if (value instanceof ReadableStream) return relay(value);
  if (value instanceof Response) return new Response(value.body && relay(value.body), value);
  if (value instanceof Request && value.body) {
    const { url, method, headers, redirect } = value;
    return new Request(url, { method, headers, redirect, body: relay(value.body), ...{ duplex: "half" } });
  }
  if (ArrayBuffer.isView(value)) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  if (CARRIED.some((type) => value instanceof type)) return value instanceof Blob ? value.slice() : value;
  if (value instanceof RpcTarget) {
    const own = /** @type {any} */ (value);
    const methods = membersOf(own).filter((name) => !Object.hasOwn(own, name) && typeof own[name] === "function");
    return Object.fromEntries(methods.map((name) => [name, inner(own[name])]));
  }
  if (typeof value.toJSON === "function") return inner(value.toJSON());
  const kind = value instanceof RegExp ? "RegExp" : value[Symbol.toStringTag];
  if (typeof kind === "string" && Object.keys(value).length === 0) {
    throw new TypeError(`a ${kind} cannot be sent; send plain data instead`);
  }
  return lowerMembers(connection, value, depth);
}

/**
 * Returns a stream that has taken over another. capnweb refuses the subclasses that Node.js makes, and cancels
 * a stream that came in a call once that has returned, unless it is locked.
 * @param {ReadableStream} stream
 */
function relay(stream) {
  const reader = stream.getReader();
  return new ReadableStream({
    async pull(controller) {
      const { done, value } = await reader.read();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel: (reason) => reader.cancel(reason),
  });
}

/**
 * Returns what the client sees of a value that has come.
 * @param {Connection} connection
 * @param {any} value
 * @returns {any}
 */
function raise(connection, value) {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => raise(connection, item));
  if (isPlainObject(value)) return raiseMembers(connection, value);
  if (value instanceof URL) return new Remote(connection, JSON.parse(decodeURIComponent(value.pathname))).proxy();
  if (value instanceof Error && "details" in value) value.details = raise(connection, value.details);
  if (value instanceof Response && value.headers.has("itx-url")) {
    const { headers } = value;
    Object.defineProperties(value, {
      url: { value: headers.get("itx-url") },
      redirected: { value: headers.has("itx-redirected") },
    });
    headers.delete("itx-url");
    headers.delete("itx-redirected");
  }
  return value;
}

/**
 * @param {Connection} connection
 * @param {Record<string, unknown>} object
 */
function raiseMembers(connection, object) {
  /** @type {Record<string, unknown>} */
  const members = {};
  for (const masked of Object.keys(object)) {
    const key = unmaskKey(masked);
    const value = raise(connection, object[masked]);
    if (key === masked) members[key] = value;
    // To assign to `__proto__` would set the prototype.
    else Object.defineProperty(members, key, { value, enumerable: true, writable: true, configurable: true });
  }
  return members;
}

/**
 * Returns what the client sees of a call's outcome.
 * @param {Connection} connection
 * @param {Promise<unknown>} outcome
 */
export function receive(connection, outcome) {
  return outcome.then(
    (result) => raise(connection, result),
    (error) => Promise.reject(raise(connection, error)),
  );
}
