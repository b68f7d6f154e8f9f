// Errors that have one of itx's codes, and the form in which any thrown value leaves the VM.

import { define, host, limits } from "./host.js";

/**
 * `details.thrown` is the error as other code in the sandbox threw it. `message` also has its name and its place.
 * @typedef {{ code: string, message: string, details?: { thrown?: { name: string, message: string } } }} Coded
 */

/**
 * The errors whose code is kept if they are not caught. A script's own `code` property is not.
 * @type {WeakMap<object, Coded>}
 */
const coded = new WeakMap();

const MAX_TEXT = 16_000;

/**
 * Makes `error` the one that `failure` describes.
 * @param {Coded} failure
 * @param {Error} error
 */
export function codedError(failure, error = new Error()) {
  const thrown = failure.details?.thrown;
  if (thrown) define(error, "name", thrown.name);
  define(error, "message", thrown?.message ?? failure.message);
  define(error, "stack", ownFrames(error));
  Object.assign(error, { code: failure.code }, failure.details !== undefined && { details: failure.details });
  coded.set(error, failure);
  return error;
}

/**
 * Returns the lines of an error's stack that are in the script, less the constructors of the error's class.
 * @param {Error} error
 */
export function ownFrames(error) {
  if (typeof error.stack !== "string") return "";
  const frames = error.stack.split("\n").filter((line) => line.includes("<script>:"));
  const classes = [];
  for (let type = error.constructor; typeof type === "function" && type.name; type = Object.getPrototypeOf(type)) {
    classes.push(`    at ${type.name} (`);
  }
  for (const start of classes.reverse()) {
    if (frames.length > 1 && frames[0].startsWith(start)) frames.shift();
  }
  return frames.join("\n");
}

/**
 * Gives an error that arose outside the script's frames the stack of the call that led to it.
 * @param {unknown} error
 * @param {Error} call
 */
export function blame(error, call) {
  if (error instanceof Error && Object.isExtensible(error) && !ownFrames(error)) define(error, "stack", call.stack);
  return error;
}

/**
 * Throws LIMIT_EXCEEDED if the texts together are over the limit on a value.
 * @param {string} what
 * @param {import("./host.js").Encoded[]} texts
 * @param {number} more The bytes that go with them.
 */
export function checkSize(what, texts, more) {
  let size = more;
  for (let i = 0; i < texts.length; i++) {
    const text = texts[i];
    size += typeof text === "string" ? text.length : text.byteLength;
  }
  if (size * 3 <= limits.value) return;
  if (size <= limits.value) size = texts.reduce((sum, text) => sum + host.byteLength(text), more);
  if (size > limits.value) {
    throw codedError({ code: "LIMIT_EXCEEDED", message: `${what} over the limit of ${limits.valueText}` });
  }
}

/**
 * Returns what was thrown as the fields of a Failure in the frame package.
 * @param {unknown} thrown
 * @returns {Coded & { stack?: string }}
 */
export function describe(thrown) {
  try {
    const failure = describeUnbounded(thrown);
    const fits = (JSON.stringify(failure.details)?.length ?? 0) * 3 <= limits.value;
    return {
      code: failure.code,
      message: failure.message.slice(0, MAX_TEXT).toWellFormed(),
      details: fits ? failure.details : undefined,
      stack: failure.stack?.slice(0, MAX_TEXT).toWellFormed(),
    };
  } catch {
    return { code: "CAPABILITY_ERROR", message: "the script threw a value that cannot be shown" };
  }
}

/**
 * Returns an error's message, with what the engine leaves out. The parent adds the expression that was not a function.
 * @param {Error} error
 */
function explained(error) {
  const message = String(error.message);
  if (error instanceof ReferenceError) return message + host.load("web/unsupported.js").adviceFor(message);
  if (message !== "not a function") return message;
  const builtIn = /^ +at (.+) \(native\)/.exec(String(error.stack))?.[1];
  if (builtIn) return `${builtIn} was given something that is not a function`;
  const called = host.uncallable();
  if (called.length === 0) return message;
  const shown = host.load("web/inspect.js").inspect(called[0], 0).replace(/\s+/g, " ");
  const kind = typeof called[0] === "object" || called[0] === undefined ? "" : `the ${typeof called[0]} `;
  define(error, "message", `${message}: it is ${kind}${shown.length > 100 ? `${shown.slice(0, 100)}…` : shown}`);
  return error.message;
}

/**
 * @param {unknown} thrown
 * @returns {Coded & { stack?: string }}
 */
function describeUnbounded(thrown) {
  if (!(thrown instanceof Error)) {
    return { code: "CAPABILITY_ERROR", message: `Uncaught ${host.load("web/inspect.js").inspect(thrown)}` };
  }
  const { name } = thrown;
  const message = explained(thrown);
  const stack = ownFrames(thrown);
  const failure = coded.get(thrown);
  if (failure) return { ...failure, ...(message !== failure.details?.thrown?.message && { message }), stack };
  if (name === "SuppressedError" && "suppressed" in thrown && "error" in thrown) {
    const first = describeUnbounded(thrown.suppressed);
    return { ...first, message: `${first.message}; disposing then failed too: ${describe(thrown.error).message}` };
  }
  if (message === "stack overflow" && (name === "InternalError" || name === "SyntaxError")) {
    return { code: "LIMIT_EXCEEDED", message: "stack overflow: calls or data are nested too deeply", stack };
  }
  const code = name === "InternalError" && message === "string too long" ? "LIMIT_EXCEEDED" : "CAPABILITY_ERROR";
  const details = { thrown: { name: String(name), message: message.slice(0, MAX_TEXT).toWellFormed() } };
  return { code, message: message ? `${name}: ${message}` : String(name), details, stack };
}
