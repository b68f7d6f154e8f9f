// The text of a value in key-value storage. It is part of the stored format: JSON, in which each array
// starts with the name of its kind. The kind "JSON" holds plain data as it is.

import { bytesOf } from "../codec.js";
import { host } from "../host.js";

const VIEWS = /^(?:(?:Big)?(?:Int|Uint|Float)\d+(?:Clamped)?Array|DataView)$/;

/** @param {unknown} value */
export function serialize(value) {
  const plain = host.stringify(value, true);
  return plain === undefined ? JSON.stringify(lower(value, new Set())) : `["JSON",${plain}]`;
}

/** @param {string} text */
export function deserialize(text) {
  return raise(JSON.parse(text));
}

/**
 * @param {any} value
 * @param {Set<object>} ancestors
 * @returns {unknown}
 */
function lower(value, ancestors) {
  if (value === undefined) return ["undefined"];
  if (typeof value === "bigint") return ["bigint", String(value)];
  if (Object.is(value, -0)) return ["number", "-0"];
  if (typeof value === "number" && !Number.isFinite(value)) return ["number", String(value)];
  if (typeof value === "function" || typeof value === "symbol" || value instanceof Promise) {
    throw new TypeError(`a ${value instanceof Promise ? "promise" : typeof value} cannot be stored`);
  }
  if (typeof value !== "object" || value === null) return value;
  if (value instanceof Date) return ["Date", value.getTime()];
  if (value instanceof RegExp) return ["RegExp", value.source, value.flags];
  if (value instanceof Error) return ["Error", value.name, value.message];
  if (value instanceof ArrayBuffer || ArrayBuffer.isView(value)) {
    return [Reflect.get(value, Symbol.toStringTag), bytesOf(value).toBase64()];
  }
  if (ancestors.has(value)) throw new TypeError("a value that contains itself cannot be stored");
  ancestors.add(value);
  const each = (/** @type {unknown} */ item) => lower(item, ancestors);
  let lowered;
  if (Array.isArray(value)) lowered = ["Array", Array.from(value, each)];
  else if (value instanceof Set) lowered = ["Set", Array.from(value, each)];
  else if (value instanceof Map) lowered = ["Map", Array.from(value, (entry) => entry.map(each))];
  else if (value[Symbol.toStringTag]) throw new TypeError(`a ${value[Symbol.toStringTag]} cannot be stored`);
  else lowered = Object.fromEntries(Object.entries(value).map(([key, member]) => [key, each(member)]));
  ancestors.delete(value);
  return lowered;
}

/**
 * @param {any} lowered
 * @returns {unknown}
 */
function raise(lowered) {
  if (typeof lowered !== "object" || lowered === null) return lowered;
  if (!Array.isArray(lowered)) return Object.fromEntries(Object.entries(lowered).map(([key, v]) => [key, raise(v)]));
  const [kind, first, second] = lowered;
  switch (kind) {
    case "JSON":
      return first;
    case "number":
      return Number(first);
    case "bigint":
      return BigInt(first);
    case "Date":
      return new Date(first ?? Number.NaN);
    case "RegExp":
      return new RegExp(first, second);
    case "Error":
      return Object.assign(new Error(second), { name: first });
    case "Array":
      return first.map(raise);
    case "Set":
      return new Set(first.map(raise));
    case "Map":
      return new Map(first.map((/** @type {unknown[]} */ entry) => entry.map(raise)));
    case "ArrayBuffer":
      return Uint8Array.fromBase64(first).buffer;
  }
  return VIEWS.test(kind) ? new (Reflect.get(globalThis, kind))(Uint8Array.fromBase64(first).buffer) : undefined;
}
