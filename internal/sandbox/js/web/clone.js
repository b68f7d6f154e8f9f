import { namedError } from "../codec.js";
import { define } from "../host.js";
import { DOMException } from "./exception.js";

/** @typedef {(value: any, copies: Map<object, unknown>) => any} Copier `copies` has the objects copied so far. */

/**
 * @param {unknown} value
 * @param {{ transfer?: ArrayBuffer[] }} [options]
 */
export function structuredClone(value, options) {
  const copy = clone(value, new Map());
  for (const buffer of options?.transfer ?? []) buffer.transfer(0);
  return copy;
}

/** @type {Copier} */
function clone(value, copies) {
  if (typeof value === "function" || typeof value === "symbol") throw uncloneable(String(value));
  if (typeof value !== "object" || value === null) return value;
  if (copies.has(value)) return copies.get(value);
  const copy = shell(value, copies);
  copies.set(value, copy);
  if (value instanceof Map) {
    for (const [key, item] of [...value]) copy.set(clone(key, copies), clone(item, copies));
  } else if (value instanceof Set) {
    for (const item of [...value]) copy.add(clone(item, copies));
  } else if (value instanceof Error) {
    define(copy, "stack", value.stack);
    if ("cause" in value) define(copy, "cause", clone(value.cause, copies));
  } else if (Array.isArray(copy) || Object.getPrototypeOf(copy) === Object.prototype) {
    for (const key of Object.keys(value)) {
      const member = clone(value[key], copies);
      if (key !== "__proto__") copy[key] = member;
      else Object.defineProperty(copy, key, { value: member, writable: true, enumerable: true, configurable: true });
    }
  }
  return copy;
}

/** @type {Copier} Returns a copy of an object without its members. */
function shell(value, copies) {
  if (Array.isArray(value)) return new Array(value.length);
  if (value instanceof Date) return new Date(value.getTime());
  if (value instanceof RegExp) return new RegExp(value.source, value.flags);
  if (value instanceof Map) return new Map();
  if (value instanceof Set) return new Set();
  if (value instanceof ArrayBuffer) return value.slice(0);
  if (value instanceof DOMException) return new DOMException(value.message, value.name);
  if (value instanceof Error) {
    const error = namedError(value.name, value.message);
    Reflect.deleteProperty(error, "name");
    return error;
  }
  if ([Number, String, Boolean, BigInt].some((type) => value instanceof type)) return Object(value.valueOf());
  const kind = value[Symbol.toStringTag];
  if (kind === undefined) return {};
  if (kind === "Blob" || kind === "File") return value; // It cannot be changed.
  if (!ArrayBuffer.isView(value)) throw uncloneable(`#<${kind}>`);
  const length = "length" in value ? value.length : value.byteLength;
  return new (Reflect.get(globalThis, kind))(clone(value.buffer, copies), value.byteOffset, length);
}

/** @param {string} what */
function uncloneable(what) {
  return new DOMException(`${what} could not be cloned.`, "DataCloneError");
}
