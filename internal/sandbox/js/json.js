// JSON.parse and JSON.stringify. The host does the usual cases, several times quicker than the engine.

import { define, host } from "./host.js";

const { parse, stringify } = JSON;
export const rawJSON = /** @type {(text: string) => unknown} */ (Reflect.get(JSON, "rawJSON"));

/** @this {bigint} */
function digits() {
  return rawJSON(String(this));
}

/**
 * Is the engine's JSON.stringify, except that it writes a bigint as its digits where that would throw.
 * @type {(value: unknown, replacer: any, space: string | number | undefined) => string}
 */
function stringifyBigInts(value, replacer, space) {
  if (typeof replacer === "function") {
    /** @type {(this: unknown, key: string, member: unknown) => unknown} */
    const replace = function (key, member) {
      const replaced = replacer.call(this, key, member);
      return typeof replaced === "bigint" ? digits.call(replaced) : replaced;
    };
    return stringify(value, replace, space);
  }
  if ("toJSON" in BigInt.prototype) return stringify(value, replacer, space);
  // It cannot stay, since it would hide bigints from replacers.
  Reflect.defineProperty(BigInt.prototype, "toJSON", { value: digits, configurable: true });
  try {
    return stringify(value, replacer, space);
  } finally {
    Reflect.deleteProperty(BigInt.prototype, "toJSON");
  }
}

/** @type {Pick<JSON, "parse" | "stringify">} */
const quicker = {
  parse: (text, reviver) =>
    typeof text === "string" && reviver === undefined ? host.parse(text) : parse(text, reviver),
  stringify(value, /** @type {any} */ replacer, space) {
    // Plain data has no toJSON of its own, but a script may have given one to every array or object.
    const usual = replacer === undefined && space === undefined && !("toJSON" in Array.prototype);
    return (usual ? host.stringify(value) : undefined) ?? stringifyBigInts(value, replacer, space);
  },
};
define(JSON, "parse", quicker.parse);
define(JSON, "stringify", quicker.stringify);
