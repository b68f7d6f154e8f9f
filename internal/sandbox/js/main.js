// What the runner calls. Each turn is one of start, load, reply, serve and tick, then the promise jobs, then idle.

import "./globals.js";
import "./json.js";
import { flush, unsettled } from "./calls.js";
import { console, log } from "./console.js";
import { makeDurable } from "./durable.js";
import { describe } from "./errors.js";
import { Remote } from "./handles.js";
import { define, host } from "./host.js";
import { answer, lives, setEntries, setSession } from "./live.js";
import { runScript } from "./script.js";
import { clearTimer, dropTimers, nextDelay, runTimer, setTimer } from "./timers.js";

export { reply } from "./calls.js";
export { serve } from "./live.js";

const NO_TIMER = -1;
const FINISHED = -2;
/** The field of the first frame that has a script's vars, or the config of stored code. */
const SETTINGS = 3;

/**
 * The rejections of this turn that have no handler.
 * @type {Map<unknown, unknown>}
 */
const unhandled = new Map();
/** @type {any} */
let itx;
let startTime = 0;
let timeOrigin = 0;
let settled = false;
/** The code is stored code, which answers calls until it is stopped. */
let stored = false;

/**
 * @param {string} context That of the global fetch.
 * @param {string} session
 */
function begin(context, session) {
  startTime = host.now();
  timeOrigin = Date.now();
  setSession(session);
  itx = new Remote(context, "", [], false).proxy();
}

/**
 * @param {string} home
 * @param {string} session
 */
export function load(home, session) {
  stored = true;
  begin("@caller", session);
  setEntries(host.load("stored/instance.js").load(home, host.received(SETTINGS)));
}

/**
 * @param {string} context
 * @param {string} session
 * @param {boolean} durable
 */
export async function start(context, session, durable) {
  if (durable) makeDurable();
  begin(context, session);
  let form;
  try {
    form = host.compile();
  } catch (error) {
    const failure = describe(error);
    if (failure.code !== "LIMIT_EXCEEDED") failure.code = "BAD_REQUEST";
    return fail({ ...failure, unparsed: true });
  }
  try {
    define(globalThis, "vars", host.received(SETTINGS) ?? {});
    await answer(0, await runScript(form, itx));
    settle();
  } catch (error) {
    fail(describe(error));
  }
}

/** @param {ReturnType<typeof describe> & { unparsed?: boolean }} failure Ends the script, or the stored code. */
export function fail(failure) {
  if (settled) return;
  host.sendThrow(0, 0, JSON.stringify(failure));
  settle();
}

function settle() {
  settled = true;
  dropTimers();
}

/**
 * Runs a callback that has no caller to throw to. As in Node, what it throws ends a script. Stored code goes on.
 * @param {() => unknown} callback
 */
export function guarded(callback) {
  try {
    callback();
  } catch (error) {
    if (settled || stored) log("error", ["Uncaught", error]);
    if (!stored) fail(describe(error));
  }
}

/** @param {boolean} durable The tick is the parent's, and may be for a timer that has been cleared since. */
export function tick(durable) {
  if (!durable || nextDelay() === 0) guarded(runTimer);
}

/**
 * @param {unknown} promise
 * @param {unknown} reason
 * @param {boolean} handled
 */
export function rejected(promise, reason, handled) {
  if (handled) unhandled.delete(promise);
  else unhandled.set(promise, reason);
}

/** Ends a turn. It returns the milliseconds until the next timer, or NO_TIMER, or FINISHED. */
export function idle() {
  if (unhandled.size > 0) {
    const reasons = [...unhandled.values()];
    unhandled.clear();
    for (const reason of reasons) guarded(() => log("error", ["Unhandled rejection:", reason]));
  }
  flush();
  const delay = nextDelay();
  if (!settled && !stored && unsettled === 0 && delay === undefined && lives.size === 0) {
    const message = "the script waits for a promise that can never settle: it has no call in flight and no timer";
    fail({ code: "CAPABILITY_ERROR", message });
  }
  return settled && unsettled === 0 ? FINISHED : (delay ?? NO_TIMER);
}

/** @typedef {(callback: unknown, delay?: unknown, ...args: unknown[]) => number} SetTimer */

const globals = {
  self: globalThis,
  console,
  /** @type {SetTimer} */
  setTimeout: (callback, delay, ...args) => setTimer(callback, delay, args, false),
  /** @type {SetTimer} */
  setInterval: (callback, delay, ...args) => setTimer(callback, delay, args, true),
  clearTimeout: clearTimer,
  clearInterval: clearTimer,
  /** @param {() => unknown} callback */
  queueMicrotask(callback) {
    if (typeof callback !== "function") throw new TypeError("a microtask must be a function");
    Promise.resolve().then(() => guarded(callback));
  },
  /** @param {unknown[]} args */
  fetch: (...args) => itx.fetch(...args),
  performance: {
    now: () => host.now() - startTime,
    get timeOrigin() {
      return timeOrigin;
    },
  },
};
for (const [name, value] of Object.entries(globals)) define(globalThis, name, value);
