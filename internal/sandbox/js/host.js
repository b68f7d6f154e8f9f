// The Go functions of the runner package. A script cannot reach them.

/**
 * @typedef {object} Host
 * @property {(id: number, cause: number, context: string, live: string, ...pathAndArgs: Encoded[]) => void} sendCall
 * @property {(id: number) => void} sendAbort
 * @property {(id: number, ref: 0, value: Encoded) => void} sendReturn Answers a call, or with id 0 settles the script.
 * @property {(id: number, ref: 0, failure: string) => void} sendThrow
 * @property {(level: string, message: string) => void} log
 * @property {() => [value: number, valueText: string, calls: number, nestedCalls: number]} limits
 * @property {() => number} now Milliseconds on a monotonic clock.
 * @property {(field: number, revive?: (value: any) => unknown) => any} received Parses a field of the frame that this
 *   turn is for, and gives it to `revive` if it may have a key "$itx". An empty field is undefined.
 * @property {(text: Encoded) => any} parse Is JSON.parse with no reviver.
 * @property {(value: unknown, exact?: boolean) => string | undefined} stringify The value's JSON, if it is plain data.
 *   With `exact`, it also has no -0 and no member that is undefined.
 * @property {(value: unknown) => Encoded | undefined} encodePlain The same, if it has no key "$itx".
 * @property {(id: number, value: unknown) => boolean} returnPlain Is sendReturn of encodePlain, if that gives anything.
 * @property {(text: Encoded) => number} byteLength In UTF-8.
 * @property {<F extends keyof Lazy>(file: F) => Lazy[F]} load Imports a module, synchronously.
 * @property {() => "script" | "module" | "neither"} compile Parses the run's code, and says which form it has.
 * @property {() => unknown} evaluate Runs it, and gives a promise of its end: for a script, of `{ value }`.
 * @property {() => Record<string, unknown>} exports
 * @property {() => number} date What a durable script's Date.now gives.
 * @property {() => number} random What its Math.random gives.
 * @property {() => string} randomId 128 random bits, in hex.
 * @property {() => string} liveId The same, from a sequence that the script cannot draw on.
 * @property {(bytes: ArrayBufferView) => void} randomFill
 * @property {(hash: string, data: Uint8Array, hmacKey?: Uint8Array) => ArrayBuffer} digest
 * @property {(text: string) => ArrayBuffer} encodeText
 * @property {(encoding: string, data: Uint8Array, more?: boolean, fatal?: boolean) => [text: string, read: number]} decodeText
 * @property {(label: string) => string | undefined} encodingName
 * @property {(text: string) => ArrayBuffer | undefined} encodeLatin1 Gives nothing if a character is above U+00FF.
 * @property {(data: Uint8Array) => string} decodeLatin1
 * @property {(url: string, base: string, part: string, value: string) => string[] | undefined} parseURL
 *   Parses a URL, sets one part of it if `part` is not empty, and returns its parts.
 * @property {(trusted: boolean, query: string, ...parameters: unknown[]) => [columns: string[], rows: Cell[][], written: number]} sql
 * @property {(at?: number) => number} alarm Sets a stateful object's alarm, or with 0 deletes it, and returns it.
 * @property {() => void} clearStorage
 */

/** @typedef {string | ArrayBuffer} Encoded JSON text. If it is long, it may be in UTF-8. */
/** @typedef {null | number | string | ArrayBuffer} Cell */

/** @typedef {import("./globals.js").Lazy} Lazy */

/** @type {Host & import("./globals.js").Natives} */
export const host = Reflect.get(globalThis, "host");
Reflect.deleteProperty(globalThis, "host");

const { load } = host;
/** @type {Map<string, any>} */
const loaded = new Map();
host.load = (file) => loaded.get(file) ?? loaded.set(file, load(file)).get(file);

const [value, valueText, calls, nestedCalls] = host.limits();
export const limits = { value, valueText, calls, nestedCalls };

/** The method by which an object gives its form on the wire: `(encoder) => unknown`. */
export const TO_WIRE = Symbol("toWire");

/** The method that gives what the console shows for an object: its text, or members to show after its name. */
export const INSPECT = Symbol("inspect");

/**
 * Gives an object a member as the built-ins have them: writable, and not enumerable.
 * @param {object} object
 * @param {PropertyKey} key
 * @param {unknown} value
 */
export function define(object, key, value) {
  Object.defineProperty(object, key, { value, writable: true, enumerable: false, configurable: true });
}

for (const name of ["dispose", "asyncDispose"]) {
  if (!(name in Symbol)) Object.defineProperty(Symbol, name, { value: Symbol(`Symbol.${name}`) });
}
