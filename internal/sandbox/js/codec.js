// Values to and from JSON text. The comment of the Go package internal/wire/value defines the format.

import { pendingOf, Remote, remoteOf } from "./handles.js";
import { define, host, TO_WIRE } from "./host.js";
import { rawJSON } from "./json.js";
import { exportLive, importLive } from "./live.js";

/** @typedef {import("./host.js").Encoded} Encoded */

const { stringify } = JSON;
const { getPrototypeOf, hasOwn, keys } = Object;
const { isArray } = Array;

/** How many levels of a value that is not plain data are searched for parts that are. */
const PLAIN_TRIES = 4;

/**
 * @param {unknown} value
 * @returns {value is Record<string, unknown>}
 */
export function isPlainObject(value) {
  if (typeof value !== "object" || value === null) return false;
  const prototype = getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/**
 * Returns the text of each value if all are plain JSON. It has no effects.
 * @param {unknown[]} values
 */
export function encodePlain(values) {
  const texts = [];
  for (let i = 0; i < values.length; i++) {
    const text = host.encodePlain(values[i]);
    if (text === undefined) return undefined;
    texts[i] = text;
  }
  return texts;
}

/**
 * Returns the text of each value, once the promises within them have settled.
 * @param {unknown[]} values
 * @param {boolean} final The script is ending, so nothing may be sent as a live value.
 * @returns {Encoded[] | Promise<Encoded[]>}
 */
export function encode(values, final) {
  const plain = encodePlain(values);
  if (plain) return plain;
  const encoder = new Encoder(final);
  const lowered = values.map((value) => encoder.lower(value, undefined));
  const finish = () => lowered.map((value) => host.stringifyExact(value) ?? stringify(value, keepNegativeZero));
  return encoder.waits.length === 0 ? finish() : encoder.settled().then(finish);
}

/** @type {(key: string, member: unknown) => unknown} */
const keepNegativeZero = (_, member) => (Object.is(member, -0) ? rawJSON("-0") : member);

/** Copies a value into one that JSON.stringify turns into its encoding. */
export class Encoder {
  /** @type {Promise<unknown>[]} */
  waits = [];
  /** @type {Set<object>} */
  #ancestors = new Set();

  /** @param {boolean} final */
  constructor(final) {
    this.final = final;
  }

  async settled() {
    while (this.waits.length > 0) await Promise.all(this.waits.splice(0));
  }

  /**
   * @param {any} value
   * @param {unknown} holder What a function's `this` is to be.
   * @returns {unknown}
   */
  lower(value, holder) {
    switch (typeof value) {
      case "undefined":
      case "symbol":
        return { $itx: "undefined" };
      case "number":
        return Number.isFinite(value) ? value : { $itx: "number", value: String(value) };
      case "bigint":
        return host.encodePlain(value) ? value : { $itx: "bigint", value: String(value) };
      case "function":
        return this.#lowerFunction(value, holder);
      case "object":
        if (value === null) return null;
        if (this.#ancestors.has(value)) throw new TypeError("a value that contains itself cannot be sent");
        this.#ancestors.add(value);
        try {
          return this.#lowerObject(value);
        } finally {
          this.#ancestors.delete(value);
        }
    }
    return value;
  }

  /**
   * Stands for what the promise gives.
   * @param {PromiseLike<unknown>} promise
   */
  later(promise) {
    /** @type {unknown} */
    let lowered;
    const ancestors = new Set(this.#ancestors);
    this.waits.push(
      Promise.resolve(promise).then((value) => {
        this.#ancestors = ancestors;
        lowered = this.lower(value, undefined);
      }),
    );
    return { toJSON: () => lowered };
  }

  /**
   * Stands for a function or an object as one live value.
   * @param {object} target
   * @param {unknown} holder
   */
  live(target, holder) {
    if (this.final) {
      throw new TypeError("a script's result cannot hold a function, which would end with the script; call it instead");
    }
    const remote = remoteOf(target);
    if (!remote?.live || remote.path.length > 0) return { $itx: "live", id: exportLive(target, holder) };
    return { $itx: "live", id: remote.live, disposable: remote.disposable || undefined };
  }

  /**
   * @param {Function} value
   * @param {unknown} holder
   */
  #lowerFunction(value, holder) {
    const pending = pendingOf(value);
    if (pending) return this.later(pending.settled());
    const remote = remoteOf(value);
    if (!remote?.context) return this.live(value, holder);
    return { $itx: "handle", context: remote.context, path: remote.path, disposable: remote.disposable || undefined };
  }

  /** @param {any} value */
  #lowerObject(value) {
    // A large value is mostly plain data, which the host copies quicker. Each try may read all that is below.
    const plain = this.#ancestors.size <= PLAIN_TRIES ? host.encodePlain(value) : undefined;
    if (plain !== undefined) return host.parseExact(plain);
    if (isArray(value)) return Array.from(value, (item) => this.lower(item, value));
    if (value[TO_WIRE]) return value[TO_WIRE](this);
    if (value instanceof Date) return { $itx: "date", value: value.toJSON() };
    if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) {
      return { $itx: "bytes", base64: bytesOf(value).toBase64() };
    }
    if (value instanceof Promise) return this.later(value);
    if (typeof value.toJSON === "function" && !remoteOf(value.toJSON)) {
      const json = value.toJSON();
      if (json !== value) return this.lower(json, undefined);
    }
    if (value instanceof Error) return this.#lowerError(value);
    if (value instanceof Number || value instanceof String || value instanceof Boolean) {
      return this.lower(value.valueOf(), undefined);
    }
    const kind = value instanceof RegExp ? "RegExp" : value[Symbol.toStringTag];
    if (typeof kind === "string" && keys(value).length === 0) {
      const remedy = kind === "Map" ? "Object.fromEntries(map)" : Symbol.iterator in value ? "[...it]" : "plain data";
      throw new TypeError(`a ${kind} cannot be sent; send ${remedy} instead`);
    }
    const entries = [];
    for (const key of keys(value)) {
      const member = value[key];
      if (member !== undefined && typeof member !== "symbol") entries.push([key, this.lower(member, value)]);
    }
    return entries.some(([key]) => key === "$itx") ? { $itx: "object", entries } : Object.fromEntries(entries);
  }

  /** @param {Error & { code?: unknown, details?: unknown }} error */
  #lowerError({ name, message, code, details }) {
    return {
      $itx: "error",
      name: String(name),
      message: String(message),
      code: typeof code === "string" ? code : undefined,
      details: host.encodePlain(details) ? details : undefined,
    };
  }
}

/**
 * Returns a view of the bytes of a buffer or of another view.
 * @param {unknown} source
 */
export function bytesOf(source) {
  if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  if (source instanceof ArrayBuffer) return new Uint8Array(source);
  throw new TypeError("expected an ArrayBuffer, a typed array or a DataView");
}

/**
 * Replaces the tagged objects in freshly parsed JSON.
 * @param {any} value
 * @returns {unknown}
 */
export function revive(value) {
  if (typeof value !== "object" || value === null) return value;
  if (hasOwn(value, "$itx")) return reviveTagged(value);
  for (const key of keys(value)) {
    if (typeof value[key] === "object") value[key] = revive(value[key]); // Own, so even "__proto__" is data.
  }
  return value;
}

/** @param {any} tag */
function reviveTagged(tag) {
  switch (tag.$itx) {
    case "undefined":
      return undefined;
    case "number":
      return Number(tag.value);
    case "bigint":
      return BigInt(tag.value);
    case "date":
      return new Date(tag.value ?? Number.NaN);
    case "bytes":
      return Uint8Array.fromBase64(tag.base64 ?? "");
    case "error":
      return reviveError(tag);
    case "request":
      return host.load("web/http.js").reviveRequest(tag, revive(tag.body));
    case "response":
      return host.load("web/http.js").reviveResponse(tag, revive(tag.body));
    case "handle":
      return new Remote(String(tag.context), "", tag.path ?? [], tag.disposable === true).proxy();
    case "live":
      return importLive(String(tag.id), tag.disposable === true);
    case "object":
      return Object.fromEntries(/** @type {[string, unknown][]} */ (revive(tag.entries)));
    case "json":
      return tag.value;
  }
  throw new TypeError(`a value has the unknown kind ${stringify(tag.$itx)}`);
}

/**
 * Returns an error of the built-in class with that name, or else an Error that has the name.
 * @param {string} name
 * @param {string} message
 */
export function namedError(name, message) {
  const types = [TypeError, RangeError, SyntaxError, ReferenceError, EvalError, URIError];
  const error = new (types.find((type) => type.name === name) ?? Error)(message);
  if (error.name !== name) define(error, "name", name);
  return error;
}

/** @param {{ name?: string, message?: string, code?: string, details?: unknown }} tag */
function reviveError({ name = "Error", message = "", code, details }) {
  return Object.assign(namedError(name, message), code ? { code } : {}, details === undefined ? {} : { details });
}
