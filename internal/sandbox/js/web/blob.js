// Blob and File.

import { bytesOf } from "../codec.js";
import { define, host, INSPECT } from "../host.js";
import { concatBytes, encodeUTF8 } from "./encoding.js";

/** @type {(blob: Blob) => Uint8Array} Not a copy. */
export let contentsOf;

export class Blob {
  #bytes;
  #type;

  /** @param {Iterable<unknown>} [parts] @param {{ type?: string }} [options] */
  constructor(parts = [], options = {}) {
    if (typeof parts !== "object") throw new TypeError("a Blob is made from a list of parts");
    this.#bytes = concatBytes(
      Array.from(parts, (part) => {
        if (part instanceof Blob) return part.#bytes;
        return ArrayBuffer.isView(part) || part instanceof ArrayBuffer ? bytesOf(part) : encodeUTF8(`${part}`);
      }),
    );
    const type = `${options?.type ?? ""}`;
    this.#type = /[^ -~]/.test(type) ? "" : type.toLowerCase();
  }

  static {
    contentsOf = (blob) => blob.#bytes;
  }

  get size() {
    return this.#bytes.length;
  }

  get type() {
    return this.#type;
  }

  slice(start = 0, end = this.size, type = "") {
    return new Blob([this.#bytes.subarray(start, end)], { type });
  }

  async bytes() {
    return this.#bytes.slice();
  }

  async arrayBuffer() {
    return this.#bytes.slice().buffer;
  }

  async text() {
    return host.decodeText("utf-8", this.#bytes)[0].replace(/^\uFEFF/, "");
  }

  stream() {
    return host.load("web/streams.js").ReadableStream.from(this.size > 0 ? [this.#bytes.slice()] : []);
  }

  [INSPECT]() {
    return { size: this.size, type: this.type };
  }
}

export class File extends Blob {
  #name;
  #lastModified;

  /** @param {Iterable<unknown>} parts @param {string} name @param {{ type?: string, lastModified?: number }} [options] */
  constructor(parts, name, options) {
    super(parts, options);
    this.#name = `${name}`.toWellFormed();
    this.#lastModified = Number(options?.lastModified ?? Date.now());
  }

  get name() {
    return this.#name;
  }

  get lastModified() {
    return this.#lastModified;
  }

  /** @override */
  [INSPECT]() {
    return { ...super[INSPECT](), name: this.name };
  }
}

for (const type of [Blob, File]) define(type.prototype, Symbol.toStringTag, type.name);
