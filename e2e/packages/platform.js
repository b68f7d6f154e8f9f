// Uses of the web's and Node's APIs.

import { Buffer } from "node:buffer";
import nodeCrypto, { createHash, createHmac } from "node:crypto";
import EventEmitter, { on, once } from "node:events";
import path from "node:path";
import { Readable, Transform } from "node:stream";
import { pipeline } from "node:stream/promises";
import util from "node:util";

const { subtle } = crypto;
const utf8 = (text) => new TextEncoder().encode(text);
const hex = (bytes) => Buffer.from(bytes).toString("hex");
const failure = (promise) => promise.then(String, (error) => error.name.replace("Exception", "Error"));

async function collect(stream) {
  const chunks = [];
  for await (const chunk of stream) chunks.push(chunk);
  return chunks;
}

const RSA = { modulusLength: 2048, publicExponent: new Uint8Array([1, 0, 1]), hash: "SHA-256" };
const SIGNERS = [
  { name: "RSASSA-PKCS1-v1_5", ...RSA },
  { name: "RSA-PSS", saltLength: 32, ...RSA },
  { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" },
  { name: "ECDSA", namedCurve: "P-521", hash: "SHA-512" },
  { name: "Ed25519" },
];

/** Signs with new keys, for the other runtime to verify. */
export async function sign() {
  const signed = [];
  for (const algorithm of SIGNERS) {
    const { publicKey, privateKey } = await subtle.generateKey(algorithm, true, ["sign", "verify"]);
    const signature = hex(await subtle.sign(algorithm, privateKey, utf8("text")));
    const [spki, jwk] = [hex(await subtle.exportKey("spki", publicKey)), await subtle.exportKey("jwk", privateKey)];
    signed.push({ signature, spki, jwk });
  }
  return signed;
}

export function verify({ signed }) {
  return Promise.all(
    signed.map(async ({ signature, spki, jwk }, i) => {
      const algorithm = SIGNERS[i];
      const key = await subtle.importKey("spki", Buffer.from(spki, "hex"), algorithm, false, ["verify"]);
      const again = await subtle.sign(
        algorithm,
        await subtle.importKey("jwk", jwk, algorithm, false, ["sign"]),
        utf8("other"),
      );
      const check = (bytes, text) => subtle.verify(algorithm, key, bytes, utf8(text));
      return (
        (await check(Buffer.from(signature, "hex"), "text")) &&
        (await check(again, "other")) &&
        !(await check(again, "text"))
      );
    }),
  );
}

export const cases = {
  async ciphers() {
    const iv = new Uint8Array(16).fill(255);
    const out = [];
    for (const algorithm of [
      { name: "AES-GCM", iv: iv.slice(4), additionalData: utf8("a"), tagLength: 96 },
      { name: "AES-GCM", iv },
      { name: "AES-CBC", iv },
      { name: "AES-CTR", counter: iv, length: 32 },
    ]) {
      const key = await subtle.importKey("raw", new Uint8Array(32), algorithm.name, true, ["encrypt", "decrypt"]);
      const sealed = await subtle.encrypt(algorithm, key, utf8("é".repeat(20)));
      out.push(
        hex(sealed),
        hex(await subtle.decrypt(algorithm, key, sealed)),
        (await subtle.exportKey("jwk", key)).alg,
      );
      out.push(
        await failure(subtle.decrypt(algorithm, key, sealed.slice(1))),
        await failure(subtle.sign("HMAC", key, iv)),
      );
    }
    for (const name of ["HKDF", "PBKDF2"]) {
      const key = await subtle.importKey("raw", utf8("password"), name, false, ["deriveKey"]);
      const algorithm = { name, hash: "SHA-384", salt: iv, info: iv, iterations: 1000 };
      const derived = await subtle.deriveKey(algorithm, key, { name: "AES-KW", length: 128 }, true, ["wrapKey"]);
      out.push(hex(await subtle.wrapKey("raw", derived, derived, "AES-KW")));
    }
    const oaep = await subtle.generateKey({ name: "RSA-OAEP", ...RSA }, false, ["encrypt", "decrypt"]);
    out.push(
      hex(await subtle.decrypt("RSA-OAEP", oaep.privateKey, await subtle.encrypt("RSA-OAEP", oaep.publicKey, iv))),
    );
    out.push(await failure(subtle.exportKey("pkcs8", oaep.privateKey)));
    const ecdh = { name: "ECDH", namedCurve: "P-384" };
    const [a, b] = await Promise.all([1, 2].map(() => subtle.generateKey(ecdh, false, ["deriveBits"])));
    const agree = async (own, other) =>
      hex(await subtle.deriveBits({ ...ecdh, public: other.publicKey }, own.privateKey, 256));
    return [...out, (await agree(a, b)) === (await agree(b, a))];
  },
  async streams() {
    const bytes = [...utf8("é😀 text")].map((byte) => Uint8Array.of(byte));
    const upper = new TransformStream({
      transform: (text, out) => out.enqueue(text.toUpperCase()),
      flush: (out) => out.enqueue("!"),
    });
    const out = [await collect(ReadableStream.from(bytes).pipeThrough(new TextDecoderStream()).pipeThrough(upper))];
    for (const format of ["gzip", "deflate", "deflate-raw"]) {
      const packed = ReadableStream.from(["\ud83d", "\ude00", "x".repeat(50)]).pipeThrough(new TextEncoderStream());
      out.push(
        await new Response(
          packed.pipeThrough(new CompressionStream(format)).pipeThrough(new DecompressionStream(format)),
        ).text(),
      );
    }
    const log = [];
    const endless = new ReadableStream({
      pull: (c) => c.enqueue(1),
      cancel: (error) => log.push(`cancelled: ${error.message}`),
    });
    await endless
      .pipeTo(new WritableStream({ write: () => Promise.reject(new Error("full")) }))
      .catch((e) => log.push(e.message));
    const broken = new ReadableStream({ pull: (c) => c.error(new Error("cut")) });
    await broken
      .pipeTo(new WritableStream({ abort: (e) => log.push(`aborted: ${e.message}`) }))
      .catch((e) => log.push(e.message));
    const first = new TransformStream({
      transform(chunk, c) {
        c.enqueue(chunk);
        c.terminate();
      },
    });
    return [out, log, await collect(ReadableStream.from([1, 2, 3]).pipeThrough(first))];
  },
  async forms() {
    const form = new FormData();
    form.append('a"b', "one\ntwo é");
    form.append("file", new File([new Uint8Array([0, 255, 13, 10]), new Blob(["--"])], "thé.bin", { type: "A/B" }));
    form.set("empty", "");
    const read = async ([name, v]) => [name, typeof v === "string" ? v : [v.name, v.type, hex(await v.arrayBuffer())]];
    const forms = [form, new URLSearchParams("a=1&a=%C3%A9")].map((body) => new Response(body).formData());
    const blob = await new Response(new Blob(["hello"], { type: "text/x" })).blob();
    return [
      await Promise.all((await Promise.all(forms)).flatMap((f) => [...f]).map(read)),
      blob.type,
      await blob.slice(1, -1).text(),
    ];
  },
  buffer() {
    const encodings = ["utf8", "hex", "base64", "base64url", "latin1", "ascii", "utf-16le"];
    const text = Buffer.from("añb😀>>?");
    const numbers = Buffer.alloc(24, "ab");
    numbers.writeInt16BE(-2, numbers.writeUInt32LE(4e9));
    numbers.writeIntLE(-70000, 6, 3);
    numbers.writeDoubleBE(0.1, 9);
    text.slice(0, 1).fill("A");
    return [
      encodings.map((encoding) => [text.toString(encoding), hex(Buffer.from("aGk_-z é=x", encoding))]),
      [hex(numbers), numbers.readIntLE(6, 3), numbers.readUInt32LE(), `${numbers.readBigInt64BE(1)}`],
      [text.indexOf("b"), text.lastIndexOf(62), text.includes("😀"), text.indexOf("z"), Buffer.alloc(2).write("aé")],
      [
        JSON.stringify(Buffer.concat([text, text], 3)),
        util.inspect(text),
        Buffer.isBuffer(text.subarray(1)),
        text.compare(numbers),
      ],
      [
        createHash("md5").update("a").update(text).digest("hex"),
        createHmac("sha256", "k").update("a").digest("base64"),
      ],
      [
        hex(nodeCrypto.pbkdf2Sync("p", "s", 10, 8, "sha1")),
        nodeCrypto.randomBytes(5).length,
        nodeCrypto.randomInt(3, 4),
      ],
    ];
  },
  async modules() {
    const paths = ["", "/", "a/", "/a/../../b.tar.gz", "../a/./.b", "a//b/..", "a.b/c."];
    const emitter = new EventEmitter();
    const log = [];
    emitter.once("a", (n) => log.push(`once ${n}`)).prependListener("a", (n) => log.push(n));
    const [next, all] = [once(emitter, "a"), on(emitter, "a")];
    log.push(emitter.emit("a", 1), emitter.emit("a", 2), emitter.emit("b"), await next, (await all.next()).value);
    const double = new Transform({ transform: (chunk, _, done) => done(null, `${chunk}${chunk}`) });
    await pipeline(Readable.from(["a", "b"]), double, async (source) => log.push((await collect(source)).join("")));
    return [
      paths.map((p) => [
        path.normalize(p),
        path.parse(p),
        path.dirname(p),
        path.join("x", p),
        path.relative("/a/c", `/${p}`),
      ]),
      log,
      [util.format("%s %d", "a", 1, { b: [2] }), await util.promisify((n, done) => done(null, n))(3)],
      [[1], [2]].map((item) => util.isDeepStrictEqual(new Map([["a", [1]]]), new Map([["a", item]]))),
    ];
  },
};
