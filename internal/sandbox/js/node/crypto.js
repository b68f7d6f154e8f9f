// node:crypto's hashes, random values and key derivation. Its ciphers and signatures are left to crypto.subtle.

import { host } from "../host.js";
import { crypto as webcrypto } from "../web/crypto.js";
import { concatBytes } from "../web/encoding.js";
import { oneOf, operate } from "../web/keys.js";
import { timingSafeEqual } from "../web/subtle.js";
import { unsupported } from "../web/unsupported.js";
import { Buffer, toBytes } from "./buffer.js";
import { nextTick } from "./process.js";

const HASHES = ["MD5", "SHA-1", "SHA-224", "SHA-256", "SHA-384", "SHA-512"];

/** @param {string} name */
const hashOf = (name) => oneOf(name.replace(/^sha(?=\d)/i, "SHA-"), HASHES);

class Hash {
  #hash;
  #key;
  /** @type {Uint8Array[] | undefined} */
  #chunks = [];

  /** @param {string} hash @param {Uint8Array[]} key That of an HMAC. */
  constructor(hash, ...key) {
    this.#hash = hashOf(hash);
    this.#key = key;
  }

  #open() {
    if (!this.#chunks) throw new Error("Digest already called");
    return this.#chunks;
  }

  /** @param {unknown} data @param {string} [encoding] */
  update(data, encoding) {
    if (typeof data === "number") throw new TypeError("the data must be a string or bytes");
    this.#open().push(toBytes(data, encoding).slice());
    return this;
  }

  /** @param {string} [encoding] */
  digest(encoding) {
    const digest = Buffer.from(host.digest(this.#hash, concatBytes(this.#open()), ...this.#key));
    this.#chunks = undefined;
    return encoding && encoding !== "buffer" ? digest.toString(encoding) : digest;
  }
}

/** @param {(...args: any[]) => unknown} run Returns it as a function that may take a callback last. */
function withCallback(run) {
  return (/** @type {any[]} */ ...args) => {
    if (typeof args.at(-1) !== "function") return run(...args);
    const result = run(...args.slice(0, -1));
    nextTick(args.at(-1), null, result);
  };
}

/** @type {Record<string, (...args: any[]) => any>} */
const functions = {
  createHash: (hash) => new Hash(hash),
  createHmac: (hash, key) => new Hash(hash, toBytes(key).slice()),
  hash: (hash, data, encoding = "hex") => new Hash(hash).update(data).digest(encoding),
  getHashes: () => HASHES.map((name) => name.replace("-", "").toLowerCase()),
  randomFillSync(bytes, at = 0, size = bytes.byteLength - at) {
    host.randomFill(toBytes(bytes).subarray(at, at + size));
    return bytes;
  },
  randomBytes: withCallback((size) => functions.randomFillSync(Buffer.alloc(size))),
  randomInt: withCallback((...bounds) => {
    const [least, end] = bounds.length > 1 ? bounds : [0, bounds[0]];
    const span = end - least;
    if (!Number.isSafeInteger(span) || span < 1 || span >= 2 ** 48) throw new RangeError("the range is not valid");
    for (;;) {
      const n = functions.randomBytes(6).readUIntBE(0, 6);
      if (n < 2 ** 48 - (2 ** 48 % span)) return least + (n % span);
    }
  }),
  pbkdf2Sync(password, salt, iterations, size, hash) {
    const algorithm = { name: "PBKDF2", hash: hashOf(hash), iterations, length: size * 8 };
    return Buffer.from(operate("derive", algorithm, toBytes(password), undefined, toBytes(salt)));
  },
  hkdfSync(hash, key, salt, info, size) {
    const algorithm = { name: "HKDF", hash: hashOf(hash), length: size * 8 };
    return operate("derive", algorithm, toBytes(key), undefined, toBytes(salt), toBytes(info));
  },
  pbkdf2: withCallback((...args) => functions.pbkdf2Sync(...args)),
  hkdf: withCallback((...args) => functions.hkdfSync(...args)),
  ...unsupported(
    "node:crypto",
    "createCipheriv createDecipheriv createSign createVerify createPrivateKey createPublicKey createSecretKey generateKeyPair generateKeyPairSync sign verify scrypt scryptSync",
  ),
};

export const { createHash, createHmac, hash, getHashes, randomFillSync, randomBytes, randomInt } = functions;
export const { pbkdf2, pbkdf2Sync, hkdf, hkdfSync } = functions;
export const { subtle, getRandomValues, randomUUID } = webcrypto;
export { timingSafeEqual, webcrypto };
export default { ...functions, subtle, getRandomValues, randomUUID, timingSafeEqual, webcrypto };
