// crypto.subtle.

import { bytesOf } from "../codec.js";
import { host } from "../host.js";
import { encodeUTF8 } from "./encoding.js";
import { DOMException } from "./exception.js";
import * as keys from "./keys.js";

const { HASHES, exportKey, generateKey, importKey, materialOf, normalize, oneOf, operate, required } = keys;

/** @typedef {keys.CryptoKey} Key */

/**
 * Returns the algorithm, with the key's hash if it has one, and the key's bytes.
 * @type {(usage: string, algorithm: unknown, key: Key) => [keys.Algorithm, Uint8Array]}
 */
function use(usage, given, key) {
  const algorithm = normalize(given);
  const bytes = materialOf(key, () => key.usages.includes(usage) && key.algorithm.name === algorithm.name);
  const needsHash = ["ECDSA", "HKDF", "PBKDF2"].includes(algorithm.name);
  return [{ ...algorithm, hash: needsHash ? required(algorithm, "hash") : key.algorithm.hash?.name }, bytes];
}

/** @type {(usage: string, algorithm: unknown, key: Key, data: unknown) => ArrayBuffer} */
function cipher(usage, given, key, data) {
  const [algorithm, bytes] = use(usage, given, key);
  const { name } = algorithm;
  const encrypts = usage === "encrypt" || usage === "wrapKey";
  if (name === "RSA-OAEP") {
    return operate(
      encrypts ? "encryptPublic" : "decryptPrivate",
      algorithm,
      bytes,
      bytesOf(data),
      undefined,
      algorithm.label,
    );
  }
  const nonce = name === "AES-KW" ? undefined : required(algorithm, name === "AES-CTR" ? "counter" : "iv");
  return operate(encrypts ? "encrypt" : "decrypt", algorithm, bytes, bytesOf(data), nonce, algorithm.additionalData);
}

/** @type {(usage: string, algorithm: unknown, key: Key, length?: number | null) => ArrayBuffer} */
function derive(usage, given, key, length) {
  const [algorithm, bytes] = use(usage, given, key);
  if (algorithm.name !== "ECDH") {
    const info = algorithm.name === "HKDF" ? required(algorithm, "info") : undefined;
    return operate(
      "derive",
      { ...algorithm, length: length ?? -1 },
      bytes,
      undefined,
      required(algorithm, "salt"),
      info,
    );
  }
  const other = materialOf(required(algorithm, "public"), ({ type }) => type === "public");
  const secret = new Uint8Array(operate("derive", algorithm, bytes, undefined, undefined, other));
  const bits = length ?? secret.length * 8;
  if (bits > secret.length * 8) throw new DOMException("the secret has fewer bits than that", "OperationError");
  if (bits % 8) secret[bits >> 3] &= 0xff00 >> (bits % 8);
  return secret.slice(0, Math.ceil(bits / 8)).buffer;
}

/**
 * Compares every byte, so that the time does not tell where they differ.
 * @type {(a: unknown, b: unknown) => boolean}
 */
export function timingSafeEqual(a, b) {
  const [first, second] = [bytesOf(a), bytesOf(b)];
  if (first.length !== second.length) throw new RangeError("Input buffers must have the same byte length");
  return first.reduce((bits, byte, i) => bits | (byte ^ second[i]), 0) === 0;
}

/** @type {Record<string, (...args: any[]) => unknown>} */
const operations = {
  digest: (algorithm, data) => host.digest(oneOf(algorithm, HASHES), bytesOf(data)),
  generateKey,
  importKey,
  exportKey,
  encrypt: (algorithm, key, data) => cipher("encrypt", algorithm, key, data),
  decrypt: (algorithm, key, data) => cipher("decrypt", algorithm, key, data),
  sign(given, key, data) {
    const [algorithm, bytes] = use("sign", given, key);
    if (algorithm.name === "HMAC") return host.digest(String(algorithm.hash), bytesOf(data), bytes);
    return operate("sign", algorithm, bytes, bytesOf(data));
  },
  verify(given, key, signature, data) {
    const [algorithm, bytes] = use("verify", given, key);
    if (algorithm.name !== "HMAC") {
      return operate("verify", algorithm, bytes, bytesOf(data), undefined, bytesOf(signature)).byteLength > 0;
    }
    const expected = host.digest(String(algorithm.hash), bytesOf(data), bytes);
    return expected.byteLength === bytesOf(signature).length && timingSafeEqual(expected, signature);
  },
  deriveBits: (algorithm, key, length) => derive("deriveBits", algorithm, key, length),
  deriveKey(algorithm, key, derived, extractable, usages) {
    const target = normalize(derived);
    const length = target.name === "HKDF" || target.name === "PBKDF2" ? null : keys.secretLength(target);
    return importKey("raw", derive("deriveKey", algorithm, key, length), derived, extractable, usages);
  },
  wrapKey(format, key, wrapping, algorithm) {
    const exported = exportKey(format, key);
    return cipher("wrapKey", algorithm, wrapping, format === "jwk" ? encodeUTF8(JSON.stringify(exported)) : exported);
  },
  unwrapKey(format, wrapped, wrapping, algorithm, unwrapped, extractable, usages) {
    const data = cipher("unwrapKey", algorithm, wrapping, wrapped);
    return importKey(format, format === "jwk" ? keys.parseJSON(data) : data, unwrapped, extractable, usages);
  },
};

export const subtle = {
  ...Object.fromEntries(
    Object.entries(operations).map(([name, run]) => [name, async (/** @type {unknown[]} */ ...args) => run(...args)]),
  ),
  timingSafeEqual,
};
