// Request, Response, and what fetch does around its call.

import { define, host, INSPECT, TO_WIRE } from "../host.js";
import { Body, Content, contentOf } from "./body.js";
import { Headers, reviveHeaders } from "./headers.js";

/** @typedef {import("./abort.js").AbortSignal} Signal */
/** @typedef {import("../codec.js").Encoder} Encoder */

/** As a constructor's first argument, says that the second has the finished parts. */
const PARTS = Symbol("parts");

const STANDARD_METHODS = ["DELETE", "GET", "HEAD", "OPTIONS", "POST", "PUT"];
const NO_BODY_STATUSES = [204, 205, 304];
const REDIRECT_STATUSES = [301, 302, 303, 307, 308];

/** @param {unknown} url */
function absoluteURL(url) {
  const href = host.parseURL(`${url}`, "", "", "")?.[0];
  if (href === undefined) throw new TypeError(`Failed to parse URL from ${url}`);
  return href;
}

/** @param {unknown} method */
function methodName(method) {
  const name = `${method}`;
  const upper = name.toUpperCase();
  if (STANDARD_METHODS.includes(upper)) return upper;
  if (/^[\w!#$%&'*+.^`|~-]+$/.test(name) && !["CONNECT", "TRACE", "TRACK"].includes(upper)) return name;
  throw new TypeError(`'${name}' is not a valid HTTP method`);
}

/**
 * @typedef {object} RequestParts
 * @property {string} method
 * @property {string} url
 * @property {string} redirect
 * @property {Signal} [signal]
 * @property {Headers} headers
 * @property {Content} content
 */

/** @type {(request: Request) => RequestParts} */
let partsOf;

/**
 * @param {unknown} input
 * @param {{ method?: string, headers?: unknown, body?: unknown, redirect?: string, signal?: Signal | null }} init
 * @returns {RequestParts}
 */
function requestParts(input, init) {
  const base = input instanceof Request ? partsOf(input) : undefined;
  const url = base?.url ?? absoluteURL(input);
  const method = methodName(init.method ?? base?.method ?? "GET");
  const redirect = init.redirect ?? base?.redirect ?? "follow";
  if (!["follow", "manual", "error"].includes(redirect)) {
    throw new TypeError('redirect must be "follow", "manual" or "error"');
  }
  const signal = init.signal === undefined ? base?.signal : (init.signal ?? undefined);
  if (signal && !(signal instanceof host.load("web/abort.js").AbortSignal)) {
    throw new TypeError("signal must be an AbortSignal");
  }
  const headers = new Headers(init.headers ?? base?.headers);
  const given = Content.of(init.body);
  // The body of a request that opens a WebSocket is its messages.
  const bodiless = (method === "GET" && !headers.has("upgrade")) || method === "HEAD";
  if (bodiless && (given.data ?? base?.content.data ?? null) !== null) {
    throw new TypeError("Request with GET/HEAD method cannot have body.");
  }
  return { method, url, redirect, signal, headers, content: base && given.data === null ? base.content.move() : given };
}

export class Request extends Body {
  #parts;

  /**
   * @param {unknown} input
   * @param {any} [init]
   */
  constructor(input, init) {
    /** @type {RequestParts} */
    const parts = input === PARTS ? init : requestParts(input, init ?? {});
    super(parts.content, parts.headers);
    this.#parts = parts;
  }

  static {
    partsOf = (request) => request.#parts;
  }

  get method() {
    return this.#parts.method;
  }

  get url() {
    return this.#parts.url;
  }

  get redirect() {
    return this.#parts.redirect;
  }

  get signal() {
    this.#parts.signal ??= new (host.load("web/abort.js").AbortController)().signal;
    return this.#parts.signal;
  }

  clone() {
    return new Request(PARTS, { ...this.#parts, headers: new Headers(this.headers), content: contentOf(this).clone() });
  }

  /** @param {Encoder} encoder */
  [TO_WIRE](encoder) {
    const { method, url, redirect, headers, content } = this.#parts;
    return { $itx: "request", method, url, headers: [...headers], redirect, body: content.toWire(encoder) };
  }

  [INSPECT]() {
    const { method, url, headers, redirect, bodyUsed } = this;
    return { method, url, headers, redirect, bodyUsed };
  }
}

/**
 * @typedef {object} ResponseParts
 * @property {number} status
 * @property {string} statusText
 * @property {string} [url]
 * @property {boolean} [redirected]
 * @property {Headers} headers
 * @property {Content} content
 */

/** @typedef {{ status?: number, statusText?: string, headers?: unknown }} ResponseInit */

/**
 * @param {Content} content
 * @param {ResponseInit | undefined} init
 * @returns {ResponseParts}
 */
function responseParts(content, init) {
  const status = Math.trunc(Number(init?.status ?? 200));
  if (!(status >= 200 && status <= 599)) throw new RangeError("status must be in the range of 200 to 599");
  if (content.data !== null && NO_BODY_STATUSES.includes(status)) {
    throw new TypeError(`a response with the status ${status} cannot have a body`);
  }
  const statusText = `${init?.statusText ?? ""}`;
  if (/[^\t -~\x80-\xff]/.test(statusText)) throw new TypeError("Invalid statusText");
  return { status, statusText, headers: new Headers(init?.headers), content };
}

export class Response extends Body {
  #parts;

  /**
   * @param {unknown} [body]
   * @param {any} [init]
   */
  constructor(body, init) {
    /** @type {ResponseParts} */
    const parts = body === PARTS ? init : responseParts(Content.of(body), init);
    super(parts.content, parts.headers);
    this.#parts = parts;
  }

  /**
   * @param {unknown} data
   * @param {ResponseInit} [init]
   */
  static json(data, init) {
    const text = JSON.stringify(data);
    if (text === undefined) throw new TypeError("Value is not JSON serializable");
    return new Response(PARTS, responseParts(new Content(text, "application/json"), init));
  }

  /** @param {unknown} url */
  static redirect(url, status = 302) {
    if (!REDIRECT_STATUSES.includes(status)) throw new RangeError(`Invalid status code ${status}`);
    return new Response(null, { status, headers: { location: absoluteURL(url) } });
  }

  static error() {
    return new Response(PARTS, { status: 0, statusText: "", headers: new Headers(), content: new Content(null) });
  }

  get status() {
    return this.#parts.status;
  }

  get statusText() {
    return this.#parts.statusText;
  }

  get ok() {
    return this.status >= 200 && this.status <= 299;
  }

  get url() {
    return this.#parts.url ?? "";
  }

  get redirected() {
    return this.#parts.redirected ?? false;
  }

  get type() {
    return this.status === 0 ? "error" : this.url ? "basic" : "default";
  }

  clone() {
    const content = contentOf(this).clone();
    return new Response(PARTS, { ...this.#parts, headers: new Headers(this.headers), content });
  }

  /** @param {Encoder} encoder */
  [TO_WIRE](encoder) {
    const { status, statusText, url, redirected, headers, content } = this.#parts;
    const body = content.toWire(encoder);
    return { $itx: "response", status, statusText, url, redirected, headers: [...headers], body };
  }

  [INSPECT]() {
    const { status, statusText, headers, bodyUsed, ok, redirected, url } = this;
    return { status, statusText, headers, bodyUsed, ok, redirected, url };
  }
}

for (const type of [Request, Response]) define(type.prototype, Symbol.toStringTag, type.name);

/**
 * @param {{ method?: string, url: string, redirect?: string, headers?: [string, string][] }} tag
 * @param {unknown} body
 */
export function reviveRequest({ method, url, redirect, headers }, body) {
  const parts = { method: method || "GET", url, redirect: redirect || "follow" };
  return new Request(PARTS, { ...parts, headers: reviveHeaders(headers), content: Content.revive(body) });
}

/**
 * @param {{ status?: number, statusText?: string, url?: string, redirected?: boolean, headers?: [string, string][] }} tag
 * @param {unknown} body
 */
export function reviveResponse({ status = 200, statusText = "", url, redirected, headers }, body) {
  if (!Number.isInteger(status)) throw new TypeError("a response's status must be an integer");
  const parts = { status, statusText, url, redirected };
  return new Response(PARTS, { ...parts, headers: reviveHeaders(headers), content: Content.revive(body) });
}

/**
 * Makes one Request of fetch's arguments, and sends it.
 * @param {unknown[]} args
 * @param {(request: Request, signal: Signal | undefined) => Promise<unknown>} send
 * @returns {Promise<unknown>}
 */
export function fetchThrough([input, init], send) {
  if (input instanceof Promise || init instanceof Promise) {
    return Promise.all([input, init]).then((settled) => fetchThrough(settled, send));
  }
  const request = new Request(input, init);
  const { signal } = partsOf(request);
  if (!signal) return send(request, undefined);
  return send(request, signal).then((response) => {
    if (response instanceof Response) contentOf(response).abortOn(signal);
    return response;
  });
}
