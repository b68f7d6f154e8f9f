// The script's calls: which may go now, which wait, and which inbound call each is nested in.

import { decode } from "./codec.js";
import { blame, checkSize, codedError } from "./errors.js";
import { host, limits } from "./host.js";

/** An inbound call, as the cause of the calls that are made to answer it. */
export class Cause {
  answered = false;
  inFlight = 0;
  /** @type {Set<Call>} */
  queue = new Set();

  /** @param {number} id */
  constructor(id) {
    this.id = id;
  }
}

/**
 * Where and when the script made a call, which may be sent much later.
 * @typedef {object} Site
 * @property {Error} error Has the stack, and becomes the call's error if it fails.
 * @property {Cause | undefined} cause
 * @property {Promise<unknown> | undefined} barrier The disposals that the call must follow.
 */

/**
 * @typedef {object} Call
 * @property {string[]} fields The context, the live id, the path and the arguments.
 * @property {Site} site
 * @property {Lane} lane
 * @property {number} id 0 until it is sent.
 * @property {boolean} settled
 * @property {(value: unknown) => void} resolve
 * @property {(error: unknown) => void} reject
 * @property {(() => void) | undefined} unlisten
 */

/** @typedef {{ inFlight: number, queue: Set<Call> }} Lane */

// The calls that fill the outer lane may all be waiting for the script to answer, so those made while it
// has something to answer take the other. Even when both are full, each cause may have one call in flight.
/** @type {Lane} */
const outer = { inFlight: 0, queue: new Set() };
/** @type {Lane} */
const nested = { inFlight: 0, queue: new Set() };
/** @type {Set<Cause>} */
const starved = new Set();

/** @type {Map<number, Call>} */
const inFlight = new Map();
/** @type {Set<{ promise: Promise<unknown>, after: number }>} */
const disposals = new Set();

const MAX_ARGUMENTS = 60_000;

let lastCall = 0;
let lastCause = 0;
let unanswered = 0;

/** How many calls the script could still be waiting for. */
export let unsettled = 0;

/**
 * The inbound call that this turn serves.
 * @type {Cause | undefined}
 */
export let cause;

/** @param {Cause | undefined} next */
export function resume(next) {
  cause = next;
}

/** @param {number} id */
export function beginServing(id) {
  lastCause = Math.max(lastCause, id);
  unanswered++;
  cause = new Cause(id);
  return cause;
}

/** @param {Cause} served */
export function endServing(served) {
  served.answered = true;
  unanswered--;
}

/** @returns {Site} */
export function here() {
  return { error: new Error(), cause, barrier: disposals.size === 0 ? undefined : barrier() };
}

function barrier() {
  // A disposal may itself be waiting for an inbound call that came after it.
  const earlier = [...disposals].filter(({ after }) => !cause || cause.answered || cause.id <= after);
  return earlier.length > 1 ? Promise.all(earlier.map(({ promise }) => promise)) : earlier[0]?.promise;
}

/**
 * Makes later calls wait for a disposal. Its failure is left unhandled, and so is logged.
 * @param {Promise<unknown>} disposal
 */
export function holdCallsFor(disposal) {
  const { promise, resolve } = Promise.withResolvers();
  const entry = { promise, after: lastCause };
  disposals.add(entry);
  disposal.finally(() => {
    disposals.delete(entry);
    resolve(undefined);
  });
}

/**
 * Queues a call for the end of the turn.
 * @param {{ context: string, live: string, path: string[] }} target
 * @param {string[]} args Encoded.
 * @param {Site} site
 * @param {import("./web/abort.js").AbortSignal} [signal]
 * @returns {Promise<unknown>}
 */
export function enqueue({ context, live, path }, args, site, signal) {
  signal?.throwIfAborted();
  if (args.length > MAX_ARGUMENTS) {
    throw codedError({ code: "LIMIT_EXCEEDED", message: `a call may have at most ${MAX_ARGUMENTS} arguments` });
  }
  const fields = [context, live, JSON.stringify(path)].concat(args);
  checkSize("the call's arguments are", fields);
  return new Promise((resolve, reject) => {
    const lane = unanswered > 0 ? nested : outer;
    /** @type {Call} */
    const call = { fields, site, lane, id: 0, settled: false, resolve, reject, unlisten: undefined };
    unsettled++;
    lane.queue.add(call);
    if (site.cause) {
      site.cause.queue.add(call);
      starved.add(site.cause);
    }
    if (signal) {
      const abort = () => {
        if (call.id !== 0) host.sendAbort(call.id);
        fail(call, signal.reason);
      };
      signal.addEventListener("abort", abort);
      call.unlisten = () => signal.removeEventListener("abort", abort);
    }
  });
}

/** @param {Call} call */
function dequeue(call) {
  call.lane.queue.delete(call);
  call.site.cause?.queue.delete(call);
}

/** @param {Call} call */
function settle(call) {
  call.settled = true;
  call.unlisten?.();
  unsettled--;
}

/**
 * @param {Call} call
 * @param {unknown} error
 */
function fail(call, error) {
  dequeue(call);
  settle(call);
  call.reject(blame(error, call.site.error));
}

/**
 * Sends the calls that may go. It runs when the turn's answers have been sent, so the parent knows whether
 * a call's cause is still waiting.
 */
export function flush() {
  if (outer.queue.size > 0) flushLane(outer);
  if (nested.queue.size > 0) flushLane(nested);
  if (starved.size === 0) return;
  for (const waiting of starved) {
    if (waiting.answered) continue;
    for (const call of waiting.queue) {
      if (waiting.inFlight > 0) break;
      if (inFlight.size < limits.nestedCalls) {
        send(call);
      } else {
        const message = `${inFlight.size} nested calls are in flight, which is the limit; look for a recursion`;
        fail(call, codedError({ code: "LIMIT_EXCEEDED", message }, call.site.error));
      }
    }
  }
  starved.clear();
}

/** @param {Lane} lane */
function flushLane(lane) {
  for (const call of lane.queue) {
    if (lane.inFlight >= limits.calls || inFlight.size >= limits.nestedCalls) return;
    send(call);
  }
}

/** @param {Call} call */
function send(call) {
  const { cause } = call.site;
  dequeue(call);
  call.id = ++lastCall;
  inFlight.set(call.id, call);
  call.lane.inFlight++;
  if (cause) cause.inFlight++;
  host.sendCall(call.id, cause?.id ?? 0, .../** @type {[string, string, string]} */ (call.fields));
  call.fields = [];
}

/**
 * Takes the host's reply to a call.
 * @param {number} id
 * @param {boolean} ok
 * @param {string} text A value, or else an error.
 */
export function reply(id, ok, text) {
  const call = inFlight.get(id);
  if (!call) return;
  inFlight.delete(id);
  call.lane.inFlight--;
  cause = call.site.cause;
  if (cause && --cause.inFlight === 0) starved.add(cause);
  if (call.settled) return;
  try {
    if (!ok) throw codedError(JSON.parse(text), call.site.error);
    call.resolve(decode(text));
    settle(call);
  } catch (error) {
    fail(call, error);
  }
}
