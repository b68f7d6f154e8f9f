// Web Crypto's random values, digests and HMAC.

import { bytesOf } from "../codec.js";
import { define, host, INSPECT } from "../host.js";
import { DOMException } from "./exception.js";

/** @typedef {string | { name: string, hash?: Algorithm, length?: number }} Algorithm */
/** @typedef {ArrayBuffer | ArrayBufferView} Data */

const MAX_RANDOM_BYTES = 65_536;
const HASHES = ["SHA-1", "SHA-256", "SHA-384", "SHA-512"];

/**
 * @param {Algorithm | undefined} algorithm
 * @param {string[]} supported
 */
function oneOf(algorithm, supported) {
  const name = String(typeof algorithm === "object" ? algorithm.name : algorithm).toUpperCase();
  if (supported.includes(name)) return name;
  throw new DOMException(`Unrecognized algorithm name ${name}; use ${supported.join(", ")}`, "NotSupportedError");
}

/** @type {WeakMap<CryptoKey, Uint8Array>} */
const material = new WeakMap();

export class CryptoKey {
  type = "secret";

  /**
   * @param {Uint8Array} bytes
   * @param {Algorithm} algorithm
   * @param {boolean} extractable
   * @param {string[]} usages
   */
  constructor(bytes, algorithm, extractable, usages) {
    oneOf(algorithm, ["HMAC"]);
    if (typeof algorithm !== "object" || !algorithm.hash) throw new TypeError("an HMAC key needs a hash");
    if (usages.length === 0 || usages.some((usage) => usage !== "sign" && usage !== "verify")) {
      throw new DOMException("an HMAC key's usages are sign and verify", "SyntaxError");
    }
    if (bytes.length === 0) throw new DOMException("Zero-length key is not supported", "DataError");
    this.extractable = Boolean(extractable);
    this.algorithm = { name: "HMAC", hash: { name: oneOf(algorithm.hash, HASHES) }, length: bytes.length * 8 };
    this.usages = [...usages];
    material.set(this, bytes.slice());
    Object.freeze(this);
  }

  /** A key's fields say nothing of it, so it is not sent as data. */
  toJSON() {
    throw new TypeError("a CryptoKey cannot be sent; export it");
  }

  [INSPECT]() {
    return { ...this };
  }
}
define(CryptoKey.prototype, Symbol.toStringTag, "CryptoKey");

/**
 * @param {CryptoKey} key
 * @param {(key: CryptoKey) => boolean} allowed
 */
function materialOf(key, allowed) {
  const bytes = material.get(key);
  if (!bytes) throw new TypeError("the key must be a CryptoKey");
  if (allowed(key)) return bytes;
  throw new DOMException("The requested operation is not valid for the provided key", "InvalidAccessError");
}

/**
 * @param {string} usage
 * @param {Algorithm} algorithm
 * @param {CryptoKey} key
 * @param {Data} data
 */
function hmac(usage, algorithm, key, data) {
  oneOf(algorithm, ["HMAC"]);
  const secret = materialOf(key, ({ usages }) => usages.includes(usage));
  return host.digest(key.algorithm.hash.name, bytesOf(data), secret);
}

/** @param {string} format */
function checkRaw(format) {
  if (format !== "raw") throw new DOMException('the only key format is "raw"', "NotSupportedError");
}

const subtle = {
  /**
   * @param {Algorithm} algorithm
   * @param {Data} data
   */
  async digest(algorithm, data) {
    return host.digest(oneOf(algorithm, HASHES), bytesOf(data));
  },
  /**
   * @param {string} format
   * @param {Data} data
   * @param {Algorithm} algorithm
   * @param {boolean} extractable
   * @param {string[]} usages
   */
  async importKey(format, data, algorithm, extractable, usages) {
    checkRaw(format);
    return new CryptoKey(bytesOf(data), algorithm, extractable, usages);
  },
  /**
   * @param {string} format
   * @param {CryptoKey} key
   */
  async exportKey(format, key) {
    checkRaw(format);
    return materialOf(key, ({ extractable }) => extractable).slice().buffer;
  },
  /**
   * @param {Algorithm} algorithm
   * @param {CryptoKey} key
   * @param {Data} data
   */
  async sign(algorithm, key, data) {
    return hmac("sign", algorithm, key, data);
  },
  /**
   * @param {Algorithm} algorithm
   * @param {CryptoKey} key
   * @param {Data} signature
   * @param {Data} data
   */
  async verify(algorithm, key, signature, data) {
    const expected = new Uint8Array(hmac("verify", algorithm, key, data));
    const given = bytesOf(signature);
    // Every byte is compared, so the time does not tell where they differ.
    return given.length === expected.length && expected.reduce((bits, byte, i) => bits | (byte ^ given[i]), 0) === 0;
  },
};

export const crypto = {
  subtle,
  /**
   * @template {ArrayBufferView} T
   * @param {T} array
   */
  getRandomValues(array) {
    if (!ArrayBuffer.isView(array) || !/int/i.test(String(Reflect.get(array, Symbol.toStringTag)))) {
      throw new DOMException("The data argument must be an integer-type TypedArray", "TypeMismatchError");
    }
    if (array.byteLength > MAX_RANDOM_BYTES) {
      throw new DOMException("The requested length exceeds 65,536 bytes", "QuotaExceededError");
    }
    host.randomFill(bytesOf(array));
    return array;
  },
  randomUUID() {
    const hex = host.randomId();
    const variant = "89ab"[Number.parseInt(hex[16], 16) & 3];
    return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-4${hex.slice(13, 16)}-${variant}${hex.slice(17, 20)}-${hex.slice(20)}`;
  },
};
