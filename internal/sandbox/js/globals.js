// The standard library's globals. Each module is loaded when a script first reads one of its names.

import { define, host } from "./host.js";

/**
 * The Go functions that only the standard library calls.
 * @typedef {object} Natives
 * @property {() => [unknown?]} uncallable Takes the value behind the last "not a function", if it is known.
 * @property {(text: import("./host.js").Encoded) => any} parseExact Parses JSON, in which an integer past 2^53 is a bigint.
 * @property {(value: unknown) => string | undefined} stringifyExact Is its inverse, for plain data. It keeps -0.
 */

/**
 * @typedef {{
 *   "stored/instance.js": typeof import("./stored/instance.js"),
 *   "stored/storage.js": typeof import("./stored/storage.js"),
 *   "web/abort.js": typeof import("./web/abort.js"),
 *   "web/clone.js": typeof import("./web/clone.js"),
 *   "web/crypto.js": typeof import("./web/crypto.js"),
 *   "web/encoding.js": typeof import("./web/encoding.js"),
 *   "web/exception.js": typeof import("./web/exception.js"),
 *   "web/headers.js": typeof import("./web/headers.js"),
 *   "web/http.js": typeof import("./web/http.js"),
 *   "web/inspect.js": typeof import("./web/inspect.js"),
 *   "web/streams.js": typeof import("./web/streams.js"),
 *   "web/table.js": typeof import("./web/table.js"),
 *   "web/unsupported.js": typeof import("./web/unsupported.js"),
 *   "web/url.js": typeof import("./web/url.js"),
 * }} Lazy
 */

/** @type {{ [F in keyof Lazy]?: (keyof Lazy[F])[] }} */
const lazyGlobals = {
  "web/abort.js": ["AbortController", "AbortSignal", "Event", "EventTarget"],
  "web/clone.js": ["structuredClone"],
  "web/crypto.js": ["crypto", "CryptoKey"],
  "web/encoding.js": ["TextEncoder", "TextDecoder", "atob", "btoa"],
  "web/exception.js": ["DOMException"],
  "web/headers.js": ["Headers"],
  "web/http.js": ["Request", "Response"],
  "web/streams.js": ["ReadableStream"],
  "web/url.js": ["URL", "URLSearchParams"],
};
for (const [file, names] of Object.entries(lazyGlobals)) {
  for (const name of names) {
    Object.defineProperty(globalThis, name, {
      configurable: true,
      get() {
        const value = Reflect.get(host.load(/** @type {keyof Lazy} */ (file)), name);
        define(globalThis, name, value);
        return value;
      },
      set: (value) => define(globalThis, name, value),
    });
  }
}
