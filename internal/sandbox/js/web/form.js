// FormData, and its forms as a body.

import { define, host, INSPECT } from "../host.js";
import { Blob, contentsOf, File } from "./blob.js";
import { Pairs } from "./pairs.js";

/** @typedef {[name: string, value: any]} Entry A value is a string or a File. */

/** @type {(name: unknown, value: unknown, filename?: string) => Entry} */
function entryOf(name, value, filename) {
  const key = `${name}`.toWellFormed();
  if (!(value instanceof Blob)) return [key, `${value}`.toWellFormed()];
  if (value instanceof File && filename === undefined) return [key, value];
  return [key, new File([value], filename ?? "blob", value)];
}

export class FormData extends Pairs {
  /** @type {Entry[]} */
  #entries = [];

  /** @type {(...entry: Parameters<typeof entryOf>) => void} */
  append(...entry) {
    this.#entries.push(entryOf(...entry));
  }

  /** @type {(...entry: Parameters<typeof entryOf>) => void} */
  set(...given) {
    const entry = entryOf(...given);
    const first = this.#entries.findIndex(([key]) => key === entry[0]);
    this.delete(entry[0]);
    this.#entries.splice(first < 0 ? this.#entries.length : first, 0, entry);
  }

  /** @param {string} name */
  delete(name) {
    this.#entries = this.#entries.filter(([key]) => key !== `${name}`);
  }

  /** @param {string} name */
  get(name) {
    return this.#entries.find(([key]) => key === `${name}`)?.[1] ?? null;
  }

  /** @param {string} name */
  getAll(name) {
    return this.#entries.filter(([key]) => key === `${name}`).map(([, value]) => value);
  }

  /** @param {string} name */
  has(name) {
    return this.get(name) !== null;
  }

  /**
   * @override
   * @returns {Generator<Entry>}
   */
  *entries() {
    for (let i = 0; i < this.#entries.length; i++) yield [...this.#entries[i]];
  }

  [INSPECT]() {
    return Object.fromEntries(this);
  }
}
define(FormData.prototype, Symbol.toStringTag, "FormData");

/** @param {string} text */
const withCRLF = (text) => text.replace(/\r\n?|\n/g, "\r\n");
/** @param {string} name */
const quoted = (name) => `"${name.replace(/["\r\n]/g, encodeURIComponent)}"`;

/** @param {FormData} form Returns it as multipart/form-data. */
export function encodeForm(form) {
  const boundary = `----formdata-${host.randomId()}`;
  const parts = [...form.entries()].flatMap(([name, value]) => {
    const head = `--${boundary}\r\nContent-Disposition: form-data; name=${quoted(withCRLF(name))}`;
    if (typeof value === "string") return `${head}\r\n\r\n${withCRLF(value)}\r\n`;
    const type = value.type || "application/octet-stream";
    return [`${head}; filename=${quoted(value.name)}\r\nContent-Type: ${type}\r\n\r\n`, value, "\r\n"];
  });
  const bytes = contentsOf(new Blob([...parts, `--${boundary}--\r\n`]));
  return { bytes, type: `multipart/form-data; boundary=${boundary}` };
}

/** @param {string} header Returns its parameters, by their names in lower case. */
function parametersOf(header) {
  const found = header.matchAll(/;\s*([\w*-]+)\s*=\s*(?:"((?:\\"(?!\s*(?:;|$))|[^"])*)"|([^;\s]*))/g);
  return new Map(
    Array.from(found, ([, name, text, word]) => [name.toLowerCase(), text?.replaceAll('\\"', '"') ?? word]),
  );
}

/** @param {Uint8Array} bytes */
const textOf = (bytes) => host.decodeText("utf-8", bytes)[0];
const malformed = () => new TypeError("Failed to parse body as FormData: it is not valid multipart/form-data");

/** @type {(form: FormData, head: string, body: Uint8Array) => void} */
function addPart(form, head, body) {
  const parameters = parametersOf(/^content-disposition:(.*)$/im.exec(head)?.[1] ?? "");
  const [name, filename] = ["name", "filename"].map((key) => {
    const encoded = /^utf-8'[^']*'(.*)/i.exec(parameters.get(`${key}*`) ?? "");
    return encoded ? decodeURIComponent(encoded[1]) : parameters.get(key)?.replace(/%(22|0A|0D)/gi, decodeURIComponent);
  });
  if (name === undefined) throw malformed();
  const type = /^content-type:(.*)$/im.exec(head)?.[1].trim() ?? "text/plain";
  form.append(name, filename === undefined ? textOf(body) : new File([body], filename, { type }));
}

/** @type {(bytes: Uint8Array, type: string) => FormData} */
export function decodeForm(bytes, type) {
  const form = new FormData();
  if (/^\s*application\/x-www-form-urlencoded/i.test(type)) {
    for (const [name, value] of new (host.load("web/url.js").URLSearchParams)(textOf(bytes))) form.append(name, value);
    return form;
  }
  const boundary = parametersOf(type).get("boundary");
  if (!/^\s*multipart\/form-data/i.test(type) || !boundary) {
    throw new TypeError("a form's Content-Type must be multipart/form-data or application/x-www-form-urlencoded");
  }
  const text = host.decodeLatin1(bytes); // It has a character for each byte.
  const delimiter = `--${boundary}`;
  for (let at = text.indexOf(delimiter); at < 0 || !text.startsWith("--", at + delimiter.length); ) {
    const end = at < 0 ? -1 : text.indexOf(`\r\n${delimiter}`, at);
    const headEnd = text.indexOf("\r\n\r\n", at);
    if (end < 0 || headEnd < 0 || headEnd > end) throw malformed();
    addPart(form, textOf(bytes.subarray(at + delimiter.length, headEnd)), bytes.subarray(headEnd + 4, end));
    at = end + 2;
  }
  return form;
}
