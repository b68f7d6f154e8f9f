// setTimeout and setInterval. The runner keeps one Go timer for the earliest.

import { cause, resume } from "./calls.js";
import { host } from "./host.js";

/**
 * @typedef {object} Timer
 * @property {number} id
 * @property {number} due
 * @property {number} index In the heap.
 * @property {number} delay
 * @property {boolean} repeats
 * @property {() => unknown} run
 * @property {import("./calls.js").Cause | undefined} cause
 */

const MAX_DELAY = 2 ** 31 - 1;

/** @type {Map<number, Timer>} */
const timers = new Map();
/**
 * A binary heap, by due time and then by id.
 * @type {Timer[]}
 */
const heap = [];
let lastId = 0;

/**
 * @param {unknown} callback
 * @param {unknown} delay
 * @param {unknown[]} args
 * @param {boolean} repeats
 */
export function setTimer(callback, delay, args, repeats) {
  if (typeof callback !== "function") throw new TypeError("a timer's callback must be a function");
  const ms = Number(delay) >= 1 && Number(delay) <= MAX_DELAY ? Number(delay) : 1;
  const timer = { id: ++lastId, due: 0, index: 0, delay: ms, repeats, run: () => callback(...args), cause };
  timers.set(timer.id, timer);
  schedule(timer);
  return timer.id;
}

/** @param {unknown} id */
export function clearTimer(id) {
  const timer = timers.get(Number(id));
  if (!timer) return;
  timers.delete(timer.id);
  remove(timer);
}

export function dropTimers() {
  timers.clear();
  heap.length = 0;
}

/** Returns the milliseconds until the next timer, if there is one. */
export function nextDelay() {
  return heap.length === 0 ? undefined : Math.max(0, Math.ceil(heap[0].due - host.now()));
}

/** Runs the earliest timer. */
export function runTimer() {
  const timer = heap[0];
  if (!timer) return;
  remove(timer);
  if (timer.repeats) schedule(timer);
  else timers.delete(timer.id);
  resume(timer.cause);
  timer.run();
}

/** @param {Timer} timer */
function schedule(timer) {
  timer.due = host.now() + timer.delay;
  timer.index = heap.push(timer) - 1;
  sift(timer);
}

/** @param {Timer} timer */
function remove(timer) {
  const last = /** @type {Timer} */ (heap.pop());
  if (last === timer) return;
  last.index = timer.index;
  heap[last.index] = last;
  sift(last);
}

/**
 * @param {Timer | undefined} a
 * @param {Timer} b
 */
function before(a, b) {
  return a !== undefined && (a.due < b.due || (a.due === b.due && a.id < b.id));
}

/**
 * Moves a timer up or down to its place.
 * @param {Timer} timer
 */
function sift(timer) {
  for (;;) {
    const { index } = timer;
    const left = heap[2 * index + 1];
    const right = heap[2 * index + 2];
    const child = left && before(right, left) ? right : left;
    const parent = index > 0 ? heap[(index - 1) >> 1] : undefined;
    const other = parent && before(timer, parent) ? parent : before(child, timer) ? child : undefined;
    if (!other) return;
    timer.index = other.index;
    other.index = index;
    heap[timer.index] = timer;
    heap[index] = other;
  }
}
