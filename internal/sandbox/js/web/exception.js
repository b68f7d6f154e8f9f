import { define } from "../host.js";

/** @type {Record<string, number>} */
const LEGACY_CODES = {
  IndexSizeError: 1,
  InvalidCharacterError: 5,
  NotFoundError: 8,
  NotSupportedError: 9,
  InvalidStateError: 11,
  SyntaxError: 12,
  InvalidAccessError: 15,
  TypeMismatchError: 17,
  SecurityError: 18,
  NetworkError: 19,
  AbortError: 20,
  QuotaExceededError: 22,
  TimeoutError: 23,
  DataCloneError: 25,
};

export class DOMException extends Error {
  /** @param {string | { name?: string, cause?: unknown }} [options] */
  constructor(message = "", options = "Error") {
    super(message, typeof options === "object" ? options : undefined);
    define(this, "name", String(typeof options === "object" ? (options.name ?? "Error") : options));
  }

  get code() {
    return Object.hasOwn(LEGACY_CODES, this.name) ? LEGACY_CODES[this.name] : 0;
  }
}
define(DOMException.prototype, Symbol.toStringTag, "DOMException");
