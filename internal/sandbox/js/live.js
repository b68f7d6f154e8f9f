// The functions and objects that the script has handed out, and the calls that come to them.

import { beginServing, endServing } from "./calls.js";
import { encode, revive } from "./codec.js";
import { checkSize, codedError, describe } from "./errors.js";
import { Remote, remoteOf } from "./handles.js";
import { host } from "./host.js";

/** @typedef {{ id: string, target: any, holder: unknown }} Live */

/** @type {Map<string, Live>} */
export const lives = new Map();
/**
 * The latest export of each target, so that passing one function many times makes one live value.
 * @type {WeakMap<object, Live>}
 */
const latest = new WeakMap();

let session = "";

/** @param {string} id */
export function setSession(id) {
  session = id;
}

/**
 * What answers the calls to stored code itself.
 * @type {Map<string, (path: string[], args: unknown[]) => unknown> | undefined}
 */
let entries;

/** @param {NonNullable<typeof entries>} loaded */
export function setEntries(loaded) {
  entries = loaded;
}

/** Stored code has no end to free its live values, so it keeps this many of those that were last used. */
const MAX_STORED_LIVES = 4096;

/** @param {Live} live */
function use(live) {
  if (entries) lives.delete(live.id);
  lives.set(live.id, live);
  if (entries && lives.size > MAX_STORED_LIVES) lives.delete(lives.keys().next().value ?? "");
}

/** An object of this class shows callers its class's methods, and none of its own members. */
export class Guarded {}

/**
 * Returns the id by which others can call `target` until the script ends.
 * @param {object} target
 * @param {unknown} holder
 */
export function exportLive(target, holder) {
  let live = latest.get(target);
  if (!live || live.holder !== holder) {
    live = { id: `${session}.${host.liveId()}`, target, holder };
    latest.set(target, live);
  }
  use(live);
  return live.id;
}

/** @param {object} target */
export function withdrawLive(target) {
  lives.delete(latest.get(target)?.id ?? "");
  latest.delete(target);
}

/**
 * @param {string} id
 * @param {boolean} disposable
 */
export function importLive(id, disposable) {
  return lives.get(id)?.target ?? new Remote("", id, [], disposable).proxy();
}

/**
 * Answers an inbound call. Its frame has the path and the arguments.
 * @param {number} id
 * @param {string} liveId
 */
export function serve(id, liveId) {
  const cause = beginServing(id);
  try {
    const result = call(liveId, host.received(1), host.received(2, revive));
    // An await costs as much as the rest of a short call.
    if (typeof result?.then === "function" || !answerPlain(id, result)) return serveLater(cause, result);
  } catch (error) {
    refuse(id, error);
  }
  return endServing(cause);
}

/**
 * @param {import("./calls.js").Cause} cause
 * @param {unknown} result
 */
async function serveLater(cause, result) {
  try {
    const sending = answer(cause.id, await result);
    if (sending) await sending;
  } catch (error) {
    refuse(cause.id, error);
  }
  endServing(cause);
}

/**
 * @param {number} id
 * @param {unknown} error
 */
function refuse(id, error) {
  host.sendThrow(id, 0, JSON.stringify(describe(error)));
}

/**
 * Sends a result if it is undefined or plain data, and says whether it did.
 * @param {number} id
 * @param {unknown} result
 */
function answerPlain(id, result) {
  if (result !== undefined) return host.returnPlain(id, result);
  host.sendReturn(id, 0, "");
  return true;
}

/**
 * Sends the result of an inbound call, or with the id 0 that of the script.
 * @param {number} id
 * @param {unknown} result
 * @returns {Promise<void> | void} A promise if the result holds any.
 */
export function answer(id, result) {
  if (answerPlain(id, result)) return;
  const texts = encode([result], id === 0);
  return Array.isArray(texts) ? sendAnswer(id, texts) : texts.then((settled) => sendAnswer(id, settled));
}

/**
 * @param {number} id
 * @param {import("./host.js").Encoded[]} texts
 */
function sendAnswer(id, texts) {
  checkSize("the result is", texts, 0);
  host.sendReturn(id, 0, texts[0]);
}

/**
 * @param {string} id
 * @param {string[]} path
 * @param {unknown[]} args
 * @returns {any}
 */
function call(id, path, args) {
  const entry = entries?.get(id);
  if (entry) return entry(path, args);
  const live = lives.get(id);
  if (!live) throw notFound("the script has no such live value");
  use(live);
  return replay(live.target, live.holder, path, args, false);
}

/**
 * Calls what a path leads to.
 * @param {any} target
 * @param {unknown} holder
 * @param {string[]} path
 * @param {unknown[]} args
 * @param {boolean} guarded Treats the target as {@link Guarded}.
 * @returns {unknown}
 */
export function replay(target, holder, path, args, guarded) {
  if (typeof target === "object" && typeof target?.call === "function" && hasMember(target, "call")) {
    return target.call({ path, args });
  }
  for (let i = 0; i < path.length; i++) {
    const remote = remoteOf(target);
    if (remote) return remote.at(path.slice(i)).proxy()(...args);
    const shown = (guarded && i === 0) || target instanceof Guarded ? Object.getPrototypeOf(target) : target;
    if (!hasMember(shown, path[i])) {
      throw notFound(`${nameOf(path.slice(0, i))} has no member ${JSON.stringify(path[i])}; ${listMembers(shown)}`);
    }
    holder = target;
    target = target[path[i]];
  }
  if (typeof target === "function") return Reflect.apply(target, holder, args);
  throw notFound(`${nameOf(path)} is not a function; ${listMembers(target)}`);
}

/** @param {string} message */
function notFound(message) {
  return codedError({ code: "NOT_FOUND", message });
}

/** @param {string[]} path */
function nameOf(path) {
  return path.length === 0 ? "the provided value" : JSON.stringify(path.join("."));
}

/**
 * Returns an object and the prototypes of its own classes.
 * @param {any} value
 * @returns {object[]}
 */
function classChain(value) {
  const chain = [];
  for (let link = value; Object(link) === link; link = Object.getPrototypeOf(link)) {
    // Async functions and generators have prototypes of their own on the way to Function.prototype.
    const ofFunctions = typeof value === "function" && typeof link !== "function";
    if (link === Object.prototype || link === Function.prototype || ofFunctions) break;
    chain.push(link);
  }
  return chain;
}

/**
 * @param {unknown} value
 * @param {string} name
 */
function hasMember(value, name) {
  if (name === "constructor" || name === "__proto__") return false;
  if (typeof value === "function" && ["prototype", "name", "length"].includes(name)) {
    return Object.prototype.propertyIsEnumerable.call(value, name);
  }
  if (Object(value) === value && value !== Object.prototype && Object.hasOwn(/** @type {object} */ (value), name)) {
    return value !== Function.prototype;
  }
  const chain = classChain(value);
  for (let i = 0; i < chain.length; i++) if (Object.hasOwn(chain[i], name)) return true;
  return false;
}

/** @param {unknown} value */
function listMembers(value) {
  const SHOWN = 50;
  const all = new Set(classChain(value).flatMap((link) => Object.getOwnPropertyNames(link)));
  const names = [...all].filter((name) => hasMember(value, name));
  if (names.length === 0) return "it has no members";
  return `it has ${names.slice(0, SHOWN).join(", ")}${names.length > SHOWN ? ", …" : ""}`;
}
