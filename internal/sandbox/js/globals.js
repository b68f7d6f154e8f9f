// The standard library's globals. Each module is loaded when a script first reads one of its names.

import { define, host } from "./host.js";

/**
 * The Go functions that only the standard library calls.
 * @typedef {object} Natives
 * @property {() => [unknown?]} uncallable Takes the value behind the last "not a function", if it is known.
 * @property {(text: import("./host.js").Encoded) => any} parseExact Parses JSON, in which an integer past 2^53 is a bigint.
 * @property {(value: unknown) => string | undefined} stringifyExact Is its inverse, for plain data. It keeps -0.
 * @property {(hold: boolean) => void} holdCommits Stores what has changed, and with true nothing more until false.
 * @property {(config: string, method: string, ...args: string[]) => Outcome<string>} intl See the Go package intl.
 * @property {(operation: string, parameters: string, ...bytes: unknown[]) => Outcome<ArrayBuffer>} subtle See webcrypto.
 * @property {(format: string, data: Uint8Array) => Outcome<ArrayBuffer>} compress
 * @property {(format: string, data: Uint8Array) => Outcome<ArrayBuffer>} decompress
 */

/** @template T @typedef {[error: string, result: T]} Outcome With an error's name, the result is its message. */

/**
 * @typedef {{
 *   "node/buffer.js": typeof import("./node/buffer.js"),
 *   "node/process.js": typeof import("./node/process.js"),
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
 *   "web/blob.js": typeof import("./web/blob.js"),
 *   "web/form.js": typeof import("./web/form.js"),
 *   "web/intl.js": typeof import("./web/intl.js"),
 *   "web/keys.js": typeof import("./web/keys.js"),
 *   "web/subtle.js": typeof import("./web/subtle.js"),
 *   "web/transform.js": typeof import("./web/transform.js"),
 *   "web/writable.js": typeof import("./web/writable.js"),
 * }} Lazy
 */

/** @type {{ [F in keyof Lazy]?: (keyof Lazy[F])[] }} */
const lazyGlobals = {
  "node/buffer.js": ["Buffer"],
  "node/process.js": ["process", "global", "navigator", "reportError", "setImmediate", "clearImmediate"],
  "web/blob.js": ["Blob", "File"],
  "web/form.js": ["FormData"],
  "web/intl.js": ["Intl"],
  "web/keys.js": ["CryptoKey"],
  "web/transform.js": [
    "TransformStream",
    "TextEncoderStream",
    "TextDecoderStream",
    "CompressionStream",
    "DecompressionStream",
    "CountQueuingStrategy",
    "ByteLengthQueuingStrategy",
  ],
  "web/writable.js": ["WritableStream", "WritableStreamDefaultWriter"],
  "web/abort.js": ["AbortController", "AbortSignal", "Event", "CustomEvent", "EventTarget"],
  "web/clone.js": ["structuredClone"],
  "web/crypto.js": ["crypto"],
  "web/encoding.js": ["TextEncoder", "TextDecoder", "atob", "btoa"],
  "web/exception.js": ["DOMException"],
  "web/headers.js": ["Headers"],
  "web/http.js": ["Request", "Response"],
  "web/streams.js": ["ReadableStream", "ReadableStreamDefaultReader"],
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

/** @type {[object, Record<string, string>][]} The built-ins' methods that Intl answers, with their names there. */
const localeMethods = [
  [Array.prototype, { toLocaleString: "list" }],
  [BigInt.prototype, { toLocaleString: "number" }],
  [Date.prototype, { toLocaleString: "all", toLocaleDateString: "date", toLocaleTimeString: "time" }],
  [Number.prototype, { toLocaleString: "number" }],
  [String.prototype, { localeCompare: "compare", toLocaleUpperCase: "upper", toLocaleLowerCase: "lower" }],
  [Object.getPrototypeOf(Uint8Array.prototype), { toLocaleString: "list" }],
];
for (const [prototype, names] of localeMethods) {
  for (const [name, method] of Object.entries(names)) {
    /** @type {(this: unknown, a: unknown, b: unknown, c: unknown) => unknown} */
    const forward = function (a, b, c) {
      return host.load("web/intl.js").methods[method](this, a, b, c);
    };
    define(prototype, name, forward);
  }
}
