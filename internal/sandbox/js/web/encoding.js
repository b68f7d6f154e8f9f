// Text and base64.

import { bytesOf } from "../codec.js";
import { host } from "../host.js";

/** @param {string} text */
export function encodeUTF8(text) {
  return new Uint8Array(host.encodeText(text));
}

export class TextEncoder {
  get encoding() {
    return "utf-8";
  }

  encode(text = "") {
    return encodeUTF8(`${text}`);
  }

  /**
   * @param {string} text
   * @param {Uint8Array} destination
   */
  encodeInto(text, destination) {
    const bytes = this.encode(text);
    let written = Math.min(bytes.length, destination.length);
    while (written < bytes.length && (bytes[written] & 0xc0) === 0x80) written--;
    destination.set(bytes.subarray(0, written));
    return { read: host.decodeText("utf-8", bytes.subarray(0, written))[0].length, written };
  }
}

/** @param {Uint8Array[]} chunks */
export function concatBytes(chunks) {
  const whole = new Uint8Array(chunks.reduce((size, chunk) => size + chunk.length, 0));
  let offset = 0;
  for (const chunk of chunks) {
    whole.set(chunk, offset);
    offset += chunk.length;
  }
  return whole;
}

export class TextDecoder {
  #encoding;
  #fatal;
  #ignoreBOM;
  /**
   * The start of a character that the last chunk cut.
   * @type {Uint8Array | undefined}
   */
  #rest;
  #begun = false;

  /** @param {{ fatal?: boolean, ignoreBOM?: boolean }} [options] */
  constructor(label = "utf-8", options = {}) {
    const encoding = host.encodingName(`${label}`);
    // The last two keep state between characters, which decodeText does not.
    if (!encoding || encoding === "replacement" || encoding === "iso-2022-jp") {
      throw new RangeError(`The "${label}" encoding is not supported`);
    }
    this.#encoding = encoding;
    this.#fatal = Boolean(options?.fatal);
    this.#ignoreBOM = Boolean(options?.ignoreBOM);
  }

  get encoding() {
    return this.#encoding;
  }

  get fatal() {
    return this.#fatal;
  }

  get ignoreBOM() {
    return this.#ignoreBOM;
  }

  /**
   * @param {ArrayBuffer | ArrayBufferView} [input]
   * @param {{ stream?: boolean }} [options]
   */
  decode(input = new Uint8Array(), options = {}) {
    const more = Boolean(options?.stream);
    const bytes = this.#rest ? concatBytes([this.#rest, bytesOf(input)]) : bytesOf(input);
    const begun = this.#begun;
    this.#rest = undefined;
    this.#begun = false;
    const [text, read] = host.decodeText(this.#encoding, bytes, more, this.#fatal);
    if (read < bytes.length) this.#rest = bytes.slice(read);
    this.#begun = more && (begun || text !== "");
    return !begun && !this.#ignoreBOM && text.startsWith("\uFEFF") ? text.slice(1) : text;
  }
}

/** @param {string} message */
function invalidCharacter(message) {
  return new (host.load("web/exception.js").DOMException)(message, "InvalidCharacterError");
}

/** @param {unknown} data */
export function btoa(data) {
  const bytes = host.encodeLatin1(`${data}`);
  if (!bytes) throw invalidCharacter("Invalid character");
  return new Uint8Array(bytes).toBase64();
}

/** @param {unknown} data */
export function atob(data) {
  const text = `${data}`;
  try {
    return host.decodeLatin1(Uint8Array.fromBase64(text));
  } catch {
    throw invalidCharacter("The string to be decoded is not correctly encoded.");
  }
}
