// CryptoKey, and the ways to make one and to export one.

import { bytesOf } from "../codec.js";
import { define, host, INSPECT } from "../host.js";
import { encodeUTF8 } from "./encoding.js";
import { DOMException } from "./exception.js";
import { resultOf } from "./outcome.js";

/** @typedef {{ name: string, hash?: string, [member: string]: any }} Algorithm */

export const HASHES = ["SHA-1", "SHA-256", "SHA-384", "SHA-512"];
const SIGNS = ["sign", "verify"];
const WRAPS = ["wrapKey", "unwrapKey"];
const ENCRYPTS = ["encrypt", "decrypt", ...WRAPS];
const DERIVES = ["deriveKey", "deriveBits"];
const PUBLIC_USAGES = ["verify", "encrypt", "wrapKey"];

/** @type {Record<string, string[]>} What each algorithm's keys can do. */
const USAGES = {
  ...{ HMAC: SIGNS, "RSASSA-PKCS1-v1_5": SIGNS, "RSA-PSS": SIGNS, ECDSA: SIGNS, Ed25519: SIGNS },
  ...{ "AES-GCM": ENCRYPTS, "AES-CBC": ENCRYPTS, "AES-CTR": ENCRYPTS, "AES-KW": WRAPS, "RSA-OAEP": ENCRYPTS },
  ...{ ECDH: DERIVES, HKDF: DERIVES, PBKDF2: DERIVES },
};

/** @type {(algorithm: any, supported: string[]) => string} */
export function oneOf(algorithm, supported) {
  const given = String(typeof algorithm === "object" ? algorithm.name : algorithm);
  const name = supported.find((name) => name.toUpperCase() === given.toUpperCase());
  if (name) return name;
  throw new DOMException(`Unrecognized algorithm name ${given}; use ${supported.join(", ")}`, "NotSupportedError");
}

/** @type {(given: any) => Algorithm} */
export function normalize(given) {
  const members = typeof given === "object" ? given : {};
  return { ...members, name: oneOf(given, Object.keys(USAGES)), hash: members.hash && oneOf(members.hash, HASHES) };
}

/** @type {(algorithm: Algorithm, member: string) => any} */
export function required(algorithm, member) {
  if (algorithm[member] === undefined) throw new TypeError(`${algorithm.name} needs the member ${member}`);
  return algorithm[member];
}

/**
 * Has the host do an operation. The Go package webcrypto says what the bytes are.
 * @type {(operation: string, algorithm: Algorithm, ...keyDataNonceExtra: unknown[]) => ArrayBuffer}
 */
export function operate(operation, algorithm, ...bytes) {
  const { name, hash, namedCurve, format, length, tagLength, saltLength, iterations, modulusLength } = algorithm;
  const members = { name, hash, namedCurve, format, length, tagLength, saltLength, iterations, modulusLength };
  const views = bytes.map((data) => (data === undefined ? undefined : bytesOf(data)));
  return resultOf(host.subtle(operation, JSON.stringify(members), ...views));
}

/** @type {WeakMap<CryptoKey, Uint8Array>} */
const material = new WeakMap();

export class CryptoKey {
  /** @param {Uint8Array} bytes @param {{ type: string, algorithm: any, extractable: boolean, usages: string[] }} members */
  constructor(bytes, { type, algorithm, extractable, usages }) {
    if (usages.length === 0 && type !== "public") throw new DOMException("a key needs a usage", "SyntaxError");
    this.type = type;
    this.extractable = Boolean(extractable);
    this.algorithm = algorithm;
    this.usages = [...new Set(usages)];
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

/** @type {(key: CryptoKey, allowed: (key: CryptoKey) => boolean) => Uint8Array} */
export function materialOf(key, allowed) {
  const bytes = material.get(key);
  if (!bytes) throw new TypeError("the key must be a CryptoKey");
  if (allowed(key)) return bytes;
  throw new DOMException("The requested operation is not valid for the provided key", "InvalidAccessError");
}

/** @type {(name: string, usages: Iterable<string>, type?: string) => string[]} */
function checkUsages(name, [...usages], type) {
  const allowed = type ? usagesOf(type, USAGES[name]) : USAGES[name];
  if (usages.every((usage) => allowed.includes(usage))) return usages;
  throw new DOMException(`this ${name} key's usages can be only: ${allowed.join(", ") || "none"}`, "SyntaxError");
}

/** @type {(type: string, usages: string[]) => string[]} Those that one half of a pair can have. */
const usagesOf = (type, usages) => usages.filter((usage) => PUBLIC_USAGES.includes(usage) === (type === "public"));

/** @param {string} name */
const isPair = (name) => /^(RSA|EC|Ed)/.test(name);

/** @param {ArrayBuffer} json */
export const parseJSON = (json) => JSON.parse(host.decodeText("utf-8", new Uint8Array(json))[0]);

/** @type {(bytes: Uint8Array, algorithm: Algorithm, extractable: boolean, usages: string[]) => CryptoKey} */
function secretKey(bytes, given, extractable, usages) {
  const { name } = given;
  const length = bytes.length * 8;
  const derives = USAGES[name] === DERIVES;
  if (name === "HMAC" && length === 0) throw new DOMException("Zero-length key is not supported", "DataError");
  if (name.startsWith("AES") && ![128, 192, 256].includes(length)) {
    throw new DOMException("an AES key must have 128, 192 or 256 bits", "DataError");
  }
  if (derives && extractable) throw new DOMException(`${name} keys are not extractable`, "SyntaxError");
  const hash = name === "HMAC" && { hash: { name: required(given, "hash") } };
  const algorithm = derives ? { name } : { name, ...hash, length };
  return new CryptoKey(bytes, { type: "secret", algorithm, extractable, usages: checkUsages(name, usages) });
}

/** @type {(algorithm: Algorithm) => Record<string, unknown>} What a pair's algorithm has beside its name. */
function pairMembers(algorithm) {
  if (algorithm.name.startsWith("RSA")) return { hash: { name: required(algorithm, "hash") } };
  if (algorithm.name === "Ed25519") return {};
  return { namedCurve: oneOf(required(algorithm, "namedCurve"), ["P-256", "P-384", "P-521"]) };
}

/** @type {(described: any, type: string, algorithm: Algorithm, extractable: boolean, usages: string[]) => CryptoKey} */
function halfOf(described, type, given, extractable, usages) {
  const { modulusLength, publicExponent } = described;
  const size = modulusLength && { modulusLength, publicExponent: Uint8Array.fromBase64(publicExponent) };
  const algorithm = { name: given.name, ...size, ...pairMembers(given) };
  return new CryptoKey(Uint8Array.fromBase64(described[type]), { type, algorithm, extractable, usages });
}

/** @type {(operation: string, algorithm: Algorithm, data?: unknown) => any} */
function describePair(operation, algorithm, data) {
  const { namedCurve } = pairMembers(algorithm);
  return parseJSON(operate(operation, { ...algorithm, namedCurve }, undefined, data));
}

/** @param {Algorithm} algorithm The bits of a secret key that is made or derived for it. */
export function secretLength(algorithm) {
  if (algorithm.name !== "HMAC") return Number(required(algorithm, "length"));
  return Number(algorithm.length ?? (["SHA-384", "SHA-512"].includes(required(algorithm, "hash")) ? 1024 : 512));
}

/** @type {(algorithm: unknown, extractable: boolean, usages: string[]) => CryptoKey | Record<string, CryptoKey>} */
export function generateKey(given, extractable, usages) {
  const algorithm = normalize(given);
  if (!isPair(algorithm.name)) {
    const bytes = new Uint8Array(Math.ceil(secretLength(algorithm) / 8));
    host.randomFill(bytes);
    return secretKey(bytes, algorithm, extractable, usages);
  }
  const all = checkUsages(algorithm.name, usages);
  if (algorithm.name.startsWith("RSA") && !/^0*10001$/.test(bytesOf(required(algorithm, "publicExponent")).toHex())) {
    throw new DOMException("the only public exponent is 65537", "NotSupportedError");
  }
  const described = describePair("generate", algorithm);
  return {
    publicKey: halfOf(described, "public", algorithm, true, usagesOf("public", all)),
    privateKey: halfOf(described, "private", algorithm, extractable, usagesOf("private", all)),
  };
}

/** @param {Algorithm} algorithm The `alg` of a JWK of it, where that says something that the key does not. */
function jwkAlgorithm({ name, hash, length }) {
  const bits = hash?.slice(4);
  if (name.startsWith("AES")) return `A${length}${name.slice(4)}`;
  if (name === "RSA-OAEP") return bits === "1" ? name : `${name}-${bits}`;
  const prefix = { HMAC: "HS", "RSA-PSS": "PS", "RSASSA-PKCS1-v1_5": "RS" }[name];
  return prefix && prefix + bits;
}

/** @type {(format: string, data: any, algorithm: unknown, extractable: boolean, usages: string[]) => CryptoKey} */
export function importKey(format, data, given, extractable, [...usages]) {
  const algorithm = normalize(given);
  const pair = isPair(algorithm.name);
  const jwk = format === "jwk";
  if (!(pair ? ["jwk", "raw", "spki", "pkcs8"] : ["jwk", "raw"]).includes(format)) {
    throw new DOMException(`${algorithm.name} keys cannot be imported in the format ${format}`, "NotSupportedError");
  }
  if (jwk && ((data.ext === false && extractable) || usages.some((use) => data.key_ops?.includes(use) === false))) {
    throw new DOMException("the JWK's ext or key_ops do not allow this use", "DataError");
  }
  let key;
  if (pair) {
    const bytes = jwk
      ? encodeUTF8(JSON.stringify({ ...data, x5c: undefined, x5t: undefined, "x5t#S256": undefined }))
      : data;
    const described = describePair("import", { ...algorithm, format }, bytes);
    const type = described.private ? "private" : "public";
    key = halfOf(described, type, algorithm, extractable, checkUsages(algorithm.name, usages, type));
  } else {
    if (jwk && data.kty !== "oct") throw new DOMException('a secret JWK must have the kty "oct"', "DataError");
    const bytes = jwk ? Uint8Array.fromBase64(data.k, { alphabet: "base64url" }) : bytesOf(data);
    key = secretKey(bytes, algorithm, extractable, usages);
  }
  if (jwk && data.alg && data.alg !== (jwkAlgorithm(normalize(key.algorithm)) ?? data.alg)) {
    throw new DOMException(`the JWK is for ${data.alg}`, "DataError");
  }
  return key;
}

/** @type {(format: string, key: CryptoKey) => any} */
export function exportKey(format, key) {
  const bytes = materialOf(key, ({ extractable }) => extractable);
  const algorithm = { ...normalize(key.algorithm), format };
  if (format === { secret: "raw", public: "spki", private: "pkcs8" }[key.type]) return bytes.slice().buffer;
  if (format === "raw" && key.type === "public") return operate("export", algorithm, bytes);
  if (format !== "jwk")
    throw new DOMException(`a ${key.type} key cannot be exported as ${format}`, "InvalidAccessError");
  const members =
    key.type === "secret"
      ? { kty: "oct", k: bytes.toBase64({ alphabet: "base64url", omitPadding: true }) }
      : parseJSON(operate("export", algorithm, bytes));
  const alg = jwkAlgorithm(algorithm);
  return { key_ops: [...key.usages], ext: true, ...members, ...(alg && { alg }) };
}
