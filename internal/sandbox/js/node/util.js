// node:util.

import { TextDecoder, TextEncoder } from "../web/encoding.js";
import * as inspection from "../web/inspect.js";

/** @typedef {((...args: any[]) => any) & Record<PropertyKey, any>} Callable */

/** @param {unknown[]} args */
export const format = (...args) => inspection.format(args);

/** @type {Callable} */
export const inspect = (value, options) =>
  inspection.inspect(value, options?.depth === null ? Infinity : options?.depth);
Object.assign(inspect, { custom: Symbol.for("nodejs.util.inspect.custom") });

const CUSTOM = Symbol.for("nodejs.util.promisify.custom");

/** @type {Callable} */
export const promisify = (original) =>
  original[CUSTOM] ??
  /** @this {unknown} */ function (/** @type {unknown[]} */ ...args) {
    return new Promise((resolve, reject) => {
      original.call(this, ...args, (/** @type {unknown[]} */ ...[error, value]) =>
        error ? reject(error) : resolve(value),
      );
    });
  };
Object.assign(promisify, { custom: CUSTOM });

/** @param {Callable} original */
export const callbackify = (original) =>
  /** @this {unknown} */ function (/** @type {any[]} */ ...args) {
    const callback = args.pop();
    original.apply(this, args).then((/** @type {unknown} */ value) => callback(null, value), callback);
  };

/** @type {(type: Callable, base: Callable) => void} */
export function inherits(type, base) {
  type.super_ = base;
  Object.setPrototypeOf(type.prototype, base.prototype);
}

/** @param {Callable} original */
export const deprecate = (original) => original;
export const debuglog = () => Object.assign(() => {}, { enabled: false });

/** @param {unknown} value */
const tagOf = (value) => Object.prototype.toString.call(value).slice(8, -1);
const TAGS =
  "ArrayBuffer AsyncFunction DataView Date GeneratorFunction Map Promise RegExp Set Uint8Array WeakMap WeakSet";

/** @type {Record<string, (value: unknown) => boolean>} */
export const types = {
  ...Object.fromEntries(
    TAGS.split(" ").map((tag) => [`is${tag}`, (/** @type {unknown} */ value) => tagOf(value) === tag]),
  ),
  isAnyArrayBuffer: (value) => tagOf(value).endsWith("ArrayBuffer"),
  isArrayBufferView: ArrayBuffer.isView,
  isNativeError: (value) => value instanceof Error,
  isTypedArray: (value) => ArrayBuffer.isView(value) && !(value instanceof DataView),
};

/** @type {(a: any, b: any, open: Map<unknown, unknown>) => boolean} `open` has the pairs that are being compared. */
function equal(a, b, open) {
  if (Object.is(a, b) || (open.has(a) && open.get(a) === b)) return true;
  if (typeof a !== "object" || typeof b !== "object" || !a || !b) return false;
  if (Object.getPrototypeOf(a) !== Object.getPrototypeOf(b)) return false;
  /** @type {(x: unknown, y: unknown) => boolean} */
  const same = (x, y) => equal(x, y, open);
  const keysOf = (/** @type {object} */ object) => Reflect.ownKeys({ ...object });
  const keys = keysOf(a);
  open.set(a, b);
  const result =
    keys.length === keysOf(b).length &&
    sameContents(a, b, same) &&
    keys.every((key) => Object.hasOwn(b, key) && same(a[key], b[key]));
  open.delete(a);
  return result;
}

/** @type {(a: any, b: any, same: (x: unknown, y: unknown) => boolean) => boolean} Compares what is not a property. */
function sameContents(a, b, same) {
  if (a instanceof Map || a instanceof Set) {
    const left = [...b];
    const take = (/** @type {unknown} */ item) => {
      const at = left.findIndex((other) => same(item, other));
      return at >= 0 && left.splice(at, 1);
    };
    return a.size === b.size && [...a].every(take);
  }
  if (a instanceof ArrayBuffer) return new Uint8Array(a).toHex() === new Uint8Array(b).toHex();
  if (a instanceof RegExp || a instanceof Error || tagOf(a) === "URL") return `${a}` === `${b}`;
  if ([Date, Number, String, Boolean].some((type) => a instanceof type)) return Object.is(a.valueOf(), b.valueOf());
  return !Array.isArray(a) || a.length === b.length;
}

/** @type {(a: unknown, b: unknown) => boolean} */
export const isDeepStrictEqual = (a, b) => equal(a, b, new Map());

export { TextDecoder, TextEncoder };
export default {
  format,
  inspect,
  promisify,
  callbackify,
  inherits,
  deprecate,
  debuglog,
  types,
  isDeepStrictEqual,
  TextDecoder,
  TextEncoder,
};
