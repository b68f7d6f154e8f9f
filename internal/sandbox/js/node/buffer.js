// node:buffer.

import { bytesOf } from "../codec.js";
import { define, host, INSPECT } from "../host.js";
import { Blob, File } from "../web/blob.js";
import { atob, btoa, concatBytes, encodeUTF8 } from "../web/encoding.js";

/** @typedef {{ encode(text: string): Uint8Array, decode(bytes: Uint8Array): string }} Codec */

/** @param {string} text Node takes either alphabet, skips other characters, and stops at padding. */
function fromBase64(text) {
  const digits = text
    .split("=", 1)[0]
    .replaceAll("-", "+")
    .replaceAll("_", "/")
    .replace(/[^A-Za-z\d+/]/g, "");
  return Uint8Array.fromBase64(digits.length % 4 === 1 ? digits.slice(0, -1) : digits);
}

/** @param {string} text */
const unitsOf = (text) => new Uint16Array(text.length).map((_, i) => text.charCodeAt(i));
/** @param {string} text */
const lowBytes = (text) => new Uint8Array(host.encodeLatin1(text) ?? unitsOf(text));

/** @type {Record<string, Codec>} */
const CODECS = {
  utf8: { encode: encodeUTF8, decode: (bytes) => host.decodeText("utf-8", bytes)[0] },
  latin1: { encode: lowBytes, decode: (bytes) => host.decodeLatin1(bytes) },
  ascii: { encode: lowBytes, decode: (bytes) => host.decodeLatin1(bytes.map((byte) => byte & 0x7f)) },
  base64: { encode: fromBase64, decode: (bytes) => bytes.toBase64() },
  base64url: { encode: fromBase64, decode: (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true }) },
  hex: {
    encode: (text) => Uint8Array.fromHex(text.slice(0, `${text}.`.search(/[^\da-f]/i) & ~1)),
    decode: (bytes) => bytes.toHex(),
  },
  utf16le: {
    encode: (text) => bytesOf(unitsOf(text)),
    decode: (bytes) =>
      Array.from(new Uint16Array(bytes.slice(0, bytes.length & ~1).buffer), (unit) => String.fromCharCode(unit)).join(
        "",
      ),
  },
};
const codecs = new Map([...Object.entries(CODECS), ["binary", CODECS.latin1], ["ucs2", CODECS.utf16le]]);

/** @param {unknown} encoding */
const nameOf = (encoding) => `${encoding}`.toLowerCase().replace("-", "");

/** @param {unknown} encoding */
function codecOf(encoding) {
  const codec = codecs.get(nameOf(encoding || "utf8"));
  if (!codec) throw Object.assign(new TypeError(`Unknown encoding: ${encoding}`), { code: "ERR_UNKNOWN_ENCODING" });
  return codec;
}

/** @type {(value: any, encoding?: unknown) => Uint8Array} Takes text, a byte or bytes. */
export function toBytes(value, encoding) {
  if (typeof value === "number") return Uint8Array.of(value);
  return typeof value === "string" ? codecOf(encoding).encode(value) : bytesOf(value);
}

/** @param {Uint8Array} bytes */
const wrap = (bytes) => Object.setPrototypeOf(bytes, Buffer.prototype);

/** @type {any} Old code calls it without new, and typed arrays construct it for their results. */
export const Buffer = function Buffer(/** @type {any} */ value, /** @type {any[]} */ ...rest) {
  return typeof value === "number" ? statics.alloc(value) : statics.from(value, ...rest);
};
Object.setPrototypeOf(Buffer, Uint8Array);
Object.setPrototypeOf(Buffer.prototype, Uint8Array.prototype);

/** @type {(a: Uint8Array, b: Uint8Array) => number} */
function compare(a, b) {
  const at = bytesOf(a).findIndex((byte, i) => byte !== b[i]);
  return Math.sign(at < 0 || at >= b.length ? a.length - b.length : a[at] - b[at]);
}

/** @type {Record<string, (...args: any[]) => any>} */
const statics = {
  from(value, encodingOrOffset, length) {
    if (typeof value === "string") return wrap(toBytes(value, encodingOrOffset));
    if (value instanceof ArrayBuffer) return wrap(new Uint8Array(value, encodingOrOffset, length));
    const items = value?.type === "Buffer" ? value.data : value;
    if (typeof items?.length === "number") return wrap(new Uint8Array(items));
    throw new TypeError("a Buffer is made from a string, a Buffer, an ArrayBuffer or an array");
  },
  alloc: (size, fill, encoding) => (fill ? statics.alloc(size).fill(fill, encoding) : wrap(new Uint8Array(size))),
  allocUnsafe: (size) => statics.alloc(size),
  allocUnsafeSlow: (size) => statics.alloc(size),
  byteLength: (value, encoding) => toBytes(value, encoding).length,
  compare,
  concat(list, size) {
    const whole = concatBytes(list.map(bytesOf));
    return wrap(size === undefined ? whole : new Uint8Array(whole.buffer.transferToFixedLength(size)));
  },
  isBuffer: (value) => value instanceof Buffer,
  isEncoding: (encoding) => codecs.has(nameOf(encoding)),
};
Object.assign(Buffer, statics);

/**
 * Returns the numbers that come before an optional encoding, and that encoding.
 * @type {(args: any[]) => [(number | undefined)[], unknown]}
 */
function split(args) {
  const at = args.findIndex((arg) => typeof arg === "string");
  return at < 0 ? [args, undefined] : [args.slice(0, at), args[at]];
}

/** @type {(bytes: Uint8Array, method: "indexOf" | "lastIndexOf", value: unknown, args: any[]) => number} */
function search(bytes, method, value, args) {
  const [[given], encoding] = split(args);
  const sought = toBytes(value, encoding);
  const last = bytes.length - sought.length;
  const step = method === "indexOf" ? 1 : -1;
  const from = given === undefined ? (step > 0 ? 0 : last) : given < 0 ? bytes.length + given : given;
  if (sought.length === 0) return Math.min(Math.max(from, 0), last);
  const view = bytesOf(bytes);
  for (let at = step > 0 ? Math.max(from, 0) : Math.min(from, last); at >= 0 && at <= last; at += step) {
    at = view[method](sought[0], at);
    if (at < 0 || sought.every((byte, i) => view[at + i] === byte)) return at;
  }
  return -1;
}

/** @type {Record<string | symbol, (this: Uint8Array & Record<string, any>, ...args: any[]) => any>} */
const methods = {
  /** @type {(this: Uint8Array, encoding?: string, start?: number, end?: number) => string} */
  toString(encoding, start = 0, end = Infinity) {
    return codecOf(encoding).decode(bytesOf(this).subarray(Math.max(start, 0), Math.max(end, 0)));
  },
  toJSON() {
    return { type: "Buffer", data: [...this] };
  },
  [INSPECT]() {
    const more = this.length > 50 ? ` ... ${this.length - 50} more bytes` : "";
    return `<Buffer ${this.subarray(0, 50)
      .toHex()
      .replace(/..(?!$)/g, "$& ")}${more}>`;
  },
  slice(start, end) {
    return this.subarray(start, end);
  },
  equals(other) {
    return this.length === other.length && compare(this, other) === 0;
  },
  compare(other, otherStart, otherEnd, start, end) {
    return compare(this.subarray(start, end), other.subarray(otherStart, otherEnd));
  },
  /** @type {(this: Uint8Array, target: Uint8Array, at?: number, start?: number, end?: number) => number} */
  copy(target, at = 0, start = 0, end = Infinity) {
    const copied = this.subarray(start, end).subarray(0, Math.max(target.length - at, 0));
    if (copied.length > 0) target.set(copied, at);
    return copied.length;
  },
  write(text, ...args) {
    const [[at = 0, most = this.length], encoding] = split(args);
    const bytes = toBytes(text, encoding);
    let size = Math.min(bytes.length, most, this.length - at);
    while (codecOf(encoding) === CODECS.utf8 && (bytes[size] & 0xc0) === 0x80) size--;
    this.set(bytes.subarray(0, size), at);
    return size;
  },
  fill(value, ...args) {
    const [[start = 0, end = this.length], encoding] = split(args);
    const bytes = toBytes(value, encoding);
    if (bytes.length <= 1) bytesOf(this).fill(bytes[0] ?? 0, start, end);
    else for (let i = start; i < end; i++) this[i] = bytes[(i - start) % bytes.length];
    return this;
  },
  indexOf(value, ...args) {
    return search(this, "indexOf", value, args);
  },
  lastIndexOf(value, ...args) {
    return search(this, "lastIndexOf", value, args);
  },
  includes(value, ...args) {
    return search(this, "indexOf", value, args) >= 0;
  },
};

for (const size of [2, 4, 8]) {
  methods[`swap${size * 8}`] = function () {
    if (this.length % size) throw new RangeError(`Buffer size must be a multiple of ${size * 8}-bits`);
    for (let at = 0; at < this.length; at += size) this.subarray(at, at + size).reverse();
    return this;
  };
}

/** @type {(bytes: Uint8Array, at: number, size: number) => any} A DataView of some bytes. */
function viewOf(bytes, at, size) {
  if (Number.isInteger(at) && at >= 0 && at + size <= bytes.length)
    return new DataView(bytes.buffer, bytes.byteOffset + at, size);
  throw Object.assign(new RangeError(`the offset ${at} is out of range`), { code: "ERR_OUT_OF_RANGE" });
}

/**
 * Adds the methods that read and write one type of number. An integer with no size takes it as an argument.
 * @type {(name: string, kind: string, fixed: number | undefined, little: boolean) => void}
 */
function addNumber(name, kind, fixed, little) {
  const signed = !/Uint/.test(kind);
  /** @type {(bytes: Uint8Array, at: number, size: number) => number[]} From the least significant. */
  const places = (bytes, at, size) =>
    Array.from({ length: viewOf(bytes, at, size).byteLength }, (_, i) => at + (little ? i : size - 1 - i));
  methods[`read${name}`] = function (at = 0, size = 0) {
    if (fixed) return viewOf(this, at, fixed)[`get${kind}`](0, little);
    const n = places(this, at, size).reduceRight((sum, place) => sum * 256 + this[place], 0);
    return signed && n >= 256 ** size / 2 ? n - 256 ** size : n;
  };
  methods[`write${name}`] = function (value, at = 0, given = 0) {
    const size = fixed ?? given;
    const span = 1n << BigInt(size * 8);
    if (!kind.startsWith("Float") && (value < (signed ? -span / 2n : 0) || value >= (signed ? span / 2n : span))) {
      throw Object.assign(new RangeError(`the value ${value} is out of range`), { code: "ERR_OUT_OF_RANGE" });
    }
    if (fixed) viewOf(this, at, size)[`set${kind}`](0, value, little);
    else for (const [i, place] of places(this, at, size).entries()) this[place] = Math.floor(value / 256 ** i);
    return at + size;
  };
}

for (const name of ["Int", "UInt", "Uint"]) {
  const kind = name.replace("UI", "Ui");
  addNumber(`${name}8`, `${kind}8`, 1, false);
  for (const order of ["LE", "BE"]) {
    addNumber(name + order, kind, undefined, order === "LE");
    for (const size of [2, 4]) addNumber(name + size * 8 + order, kind + size * 8, size, order === "LE");
    addNumber(`Big${name}64${order}`, `Big${kind}64`, 8, order === "LE");
  }
}
for (const order of ["LE", "BE"]) {
  addNumber(`Float${order}`, "Float32", 4, order === "LE");
  addNumber(`Double${order}`, "Float64", 8, order === "LE");
}
for (const key of Reflect.ownKeys(methods)) define(Buffer.prototype, key, methods[key]);

export const kMaxLength = 2 ** 31 - 1;
export const constants = { MAX_LENGTH: kMaxLength, MAX_STRING_LENGTH: 2 ** 30 - 1 };
export { atob, Blob, btoa, File };
export default { Buffer, Blob, File, atob, btoa, constants, kMaxLength };
