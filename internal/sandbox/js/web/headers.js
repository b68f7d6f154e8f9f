import { define, INSPECT, TO_WIRE } from "../host.js";
import { Pairs, pairsOf } from "./pairs.js";

/** @import { ByPair } from "./pairs.js" */

/** @param {unknown} name */
function headerName(name) {
  const text = `${name}`;
  if (!/^[\w!#$%&'*+.^`|~-]+$/.test(text)) throw new TypeError(`"${text}" is an invalid header name`);
  return text.toLowerCase();
}

/** @param {unknown} value */
function headerValue(value) {
  const text = `${value}`.replace(/^[\t\n\r ]+|[\t\n\r ]+$/g, "");
  if (/[\0\n\r\u0100-\uffff]/.test(text)) throw new TypeError(`${JSON.stringify(text)} is an invalid header value`);
  return text;
}

/**
 * Returns headers as they came from the host, which may have text that a script could not set.
 * @type {(pairs: [string, string][] | undefined) => Headers}
 */
export let reviveHeaders;

export class Headers extends Pairs {
  /** @type {Map<string, string[]>} */
  #values = new Map();

  /** @param {unknown} [init] */
  constructor(init) {
    super();
    if (init === undefined) return;
    if (typeof init !== "object" || init === null) throw new TypeError("headers must be an object or a list of pairs");
    if (#values in init) for (const [name, values] of init.#values) this.#values.set(name, [...values]);
    else for (const [name, value] of pairsOf(init)) this.append(name, value);
  }

  static {
    reviveHeaders = (pairs) => {
      const headers = new Headers();
      for (const [name, value] of pairs ?? []) headers.#add(name.toLowerCase(), value);
      return headers;
    };
  }

  /**
   * @param {string} name
   * @param {string} value
   */
  #add(name, value) {
    const values = this.#values.get(name);
    if (values) values.push(value);
    else this.#values.set(name, [value]);
  }

  /** @param {string} name */
  #joined(name) {
    return this.#values.get(name)?.join(name === "cookie" ? "; " : ", ") ?? null;
  }

  /** @type {ByPair<void>} */
  append(name, value) {
    this.#add(headerName(name), headerValue(value));
  }

  /** @type {ByPair<void>} */
  set(name, value) {
    this.#values.set(headerName(name), [headerValue(value)]);
  }

  /** @param {unknown} name */
  get(name) {
    return this.#joined(headerName(name));
  }

  /** @param {unknown} name */
  has(name) {
    return this.#values.has(headerName(name));
  }

  /** @param {unknown} name */
  delete(name) {
    this.#values.delete(headerName(name));
  }

  getSetCookie() {
    return [...(this.#values.get("set-cookie") ?? [])];
  }

  /** @override */
  *entries() {
    for (const name of [...this.#values.keys()].sort()) {
      for (const value of name === "set-cookie" ? this.getSetCookie() : [this.#joined(name)]) {
        if (value !== null) yield/** @type {[string, string]} */ ([name, value]);
      }
    }
  }

  [INSPECT]() {
    return Object.fromEntries([...this.#values.keys()].map((name) => [name, this.#joined(name)]));
  }

  /** @param {import("../codec.js").Encoder} encoder */
  [TO_WIRE](encoder) {
    return encoder.lower(this[INSPECT](), undefined);
  }
}
define(Headers.prototype, Symbol.toStringTag, "Headers");
