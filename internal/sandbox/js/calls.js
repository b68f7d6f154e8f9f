// The script's calls: which may go now, which wait, and which inbound call each is nested in.

import { revive } from "./codec.js";
import { blame, checkSize, codedError } from "./errors.js";
import { host, limits } from "./host.js";

/** @typedef {import("./host.js").Encoded} Encoded */
/** @typedef {{ context: string, live: string, path: string[], pathText: string }} Target */

/** An inbound call, as the cause of the calls that are made to answer it. */
export class Cause {
  answered = false;
  inFlight = 0;
  /** @type {Set<Call> | undefined} */
  queue;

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
 * @property {Target} target
 * @property {Encoded[]} args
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

/**
 * The calls that this turn has made. Most are sent at its end, and never join a queue.
 * @type {Call[]}
 */
let made = [];
/** @type {Map<number, Call>} */
const inFlight = new Map();
/** @type {Set<{ promise: Promise<unknown>, after: number }>} */
const disposals = new Set();

const MAX_ARGUMENTS = 60_000;
/** @type {Encoded[]} */
const NONE = [];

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
 * @param {Target} target
 * @param {Encoded[]} args
 * @param {Site} site
 * @param {import("./web/abort.js").AbortSignal} [signal]
 * @returns {Promise<unknown>}
 */
export function enqueue(target, args, site, signal) {
  signal?.throwIfAborted();
  if (args.length > MAX_ARGUMENTS) {
    throw codedError({ code: "LIMIT_EXCEEDED", message: `a call may have at most ${MAX_ARGUMENTS} arguments` });
  }
  target.pathText ||= JSON.stringify(target.path);
  checkSize("the call's arguments are", args, target.pathText.length);
  const { promise, resolve, reject } = Promise.withResolvers();
  const lane = unanswered > 0 ? nested : outer;
  /** @type {Call} */
  const call = { target, args, site, lane, id: 0, settled: false, resolve, reject, unlisten: undefined };
  unsettled++;
  made.push(call);
  if (signal) abortOn(signal, call);
  return promise;
}

/**
 * @param {import("./web/abort.js").AbortSignal} signal
 * @param {Call} call
 */
function abortOn(signal, call) {
  const abort = () => {
    if (call.id !== 0) host.sendAbort(call.id);
    dequeue(call);
    fail(call, signal.reason);
  };
  signal.addEventListener("abort", abort);
  call.unlisten = () => signal.removeEventListener("abort", abort);
}

/** @param {Call} call */
function queue(call) {
  const { cause } = call.site;
  call.lane.queue.add(call);
  if (!cause) return;
  cause.queue ??= new Set();
  cause.queue.add(call);
  starved.add(cause);
}

/** @param {Call} call */
function dequeue(call) {
  call.lane.queue.delete(call);
  call.site.cause?.queue?.delete(call);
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
  if (made.length > 0) flushMade();
  if (starved.size === 0) return;
  for (const waiting of starved) {
    if (waiting.answered || !waiting.queue) continue;
    for (const call of waiting.queue) {
      if (waiting.inFlight > 0) break;
      dequeue(call);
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
function hasRoom(lane) {
  return lane.inFlight < limits.calls && inFlight.size < limits.nestedCalls;
}

/** @param {Lane} lane */
function flushLane(lane) {
  for (const call of lane.queue) {
    if (!hasRoom(lane)) return;
    dequeue(call);
    send(call);
  }
}

/** A lane that has room has no queue by now, so no call overtakes another. */
function flushMade() {
  const calls = made;
  made = [];
  for (let i = 0; i < calls.length; i++) {
    if (calls[i].settled) continue;
    if (hasRoom(calls[i].lane)) send(calls[i]);
    else queue(calls[i]);
  }
}

/** @param {Call} call */
function send(call) {
  const { cause } = call.site;
  call.id = ++lastCall;
  inFlight.set(call.id, call);
  call.lane.inFlight++;
  if (cause) cause.inFlight++;
  const { target, args } = call;
  if (args.length === 1) host.sendCall(call.id, cause?.id ?? 0, target.context, target.live, target.pathText, args[0]);
  else host.sendCall(call.id, cause?.id ?? 0, target.context, target.live, target.pathText, ...args);
  call.args = NONE;
}

/**
 * Takes the host's reply to a call.
 * @param {number} id
 * @param {boolean} ok It has a value, and not an error.
 */
export function reply(id, ok) {
  const call = inFlight.get(id);
  if (!call) return;
  inFlight.delete(id);
  call.lane.inFlight--;
  cause = call.site.cause;
  if (cause && --cause.inFlight === 0 && cause.queue) starved.add(cause);
  if (call.settled) return;
  try {
    if (!ok) throw codedError(host.received(0), call.site.error);
    call.resolve(host.received(0, revive));
    settle(call);
  } catch (error) {
    fail(call, error);
  }
}
