// AbortController and AbortSignal, and the events that they need.

import { define, INSPECT } from "../host.js";
import { guarded } from "../main.js";
import { setTimer } from "../timers.js";
import { DOMException } from "./exception.js";

export class Event {
  /** @type {EventTarget | null} */
  target = null;
  /** @type {EventTarget | null} */
  currentTarget = null;
  defaultPrevented = false;
  #stopped = false;

  /**
   * @param {string} type
   * @param {{ cancelable?: boolean }} [init]
   */
  constructor(type, init) {
    this.type = String(type);
    this.cancelable = Boolean(init?.cancelable);
  }

  get cancelBubble() {
    return this.#stopped;
  }

  preventDefault() {
    this.defaultPrevented = this.cancelable;
  }

  stopPropagation() {}

  stopImmediatePropagation() {
    this.#stopped = true;
  }
}

export class CustomEvent extends Event {
  /**
   * @param {string} type
   * @param {{ cancelable?: boolean, detail?: unknown }} [init]
   */
  constructor(type, init) {
    super(type, init);
    this.detail = init?.detail ?? null;
  }
}

/** @typedef {((event: Event) => unknown) | { handleEvent(event: Event): unknown }} Listener */

export class EventTarget {
  /**
   * For each type, its listeners and whether each is called only once.
   * @type {Map<string, Map<Listener, boolean>>}
   */
  #listeners = new Map();

  /**
   * @param {string} type
   * @param {Listener | null} listener
   * @param {{ once?: boolean, signal?: AbortSignal }} [options]
   */
  addEventListener(type, listener, options) {
    if (!listener || options?.signal?.aborted) return;
    const listeners = this.#listeners.get(type) ?? new Map();
    this.#listeners.set(type, listeners);
    if (!listeners.has(listener)) listeners.set(listener, Boolean(options?.once));
    options?.signal?.addEventListener("abort", () => listeners.delete(listener));
  }

  /**
   * @param {string} type
   * @param {Listener} listener
   */
  removeEventListener(type, listener) {
    this.#listeners.get(type)?.delete(listener);
  }

  /** @param {Event} event */
  dispatchEvent(event) {
    event.target = event.currentTarget = this;
    const listeners = this.#listeners.get(event.type) ?? new Map();
    for (const [listener, once] of [...listeners]) {
      if (event.cancelBubble || !listeners.has(listener)) continue;
      if (once) listeners.delete(listener);
      guarded(() => (typeof listener === "function" ? listener.call(this, event) : listener.handleEvent(event)));
    }
    event.currentTarget = null;
    return !event.defaultPrevented;
  }
}

const INTERNAL = Symbol("internal");

/** @type {(signal: AbortSignal, reason: unknown) => void} */
let abort;

export class AbortSignal extends EventTarget {
  /** @type {unknown} */
  #reason;
  /** @type {Listener | null} */
  #onabort = null;

  /** @param {symbol} key */
  constructor(key) {
    if (key !== INTERNAL) throw new TypeError("Illegal constructor");
    super();
  }

  static {
    abort = (signal, reason = new DOMException("This operation was aborted", "AbortError")) => {
      if (signal.aborted) return;
      signal.#reason = reason;
      signal.dispatchEvent(new Event("abort"));
    };
  }

  /** @param {unknown} [reason] */
  static abort(reason) {
    const signal = new AbortSignal(INTERNAL);
    abort(signal, reason);
    return signal;
  }

  /** @param {number} delay */
  static timeout(delay) {
    if (typeof delay !== "number" || !(delay >= 0)) throw new TypeError("the delay must be a number of milliseconds");
    const signal = new AbortSignal(INTERNAL);
    const expire = () => abort(signal, new DOMException("The operation was aborted due to timeout", "TimeoutError"));
    setTimer(expire, Math.min(delay, 2 ** 31 - 1), [], false);
    return signal;
  }

  /** @param {Iterable<AbortSignal>} signals */
  static any(signals) {
    const any = new AbortSignal(INTERNAL);
    for (const signal of signals) {
      if (signal.aborted) abort(any, signal.reason);
      signal.addEventListener("abort", () => abort(any, signal.reason), { signal: any });
    }
    return any;
  }

  get aborted() {
    return this.#reason !== undefined;
  }

  get reason() {
    return this.#reason;
  }

  get onabort() {
    return this.#onabort;
  }

  set onabort(listener) {
    if (this.#onabort) this.removeEventListener("abort", this.#onabort);
    this.#onabort = typeof listener === "function" ? listener : null;
    this.addEventListener("abort", this.#onabort);
  }

  throwIfAborted() {
    if (this.aborted) throw this.#reason;
  }

  [INSPECT]() {
    return { aborted: this.aborted };
  }
}

export class AbortController {
  #signal = new AbortSignal(INTERNAL);

  get signal() {
    return this.#signal;
  }

  /** @param {unknown} [reason] */
  abort(reason) {
    abort(this.#signal, reason);
  }

  [INSPECT]() {
    return { signal: this.#signal };
  }
}

for (const type of [Event, EventTarget, AbortSignal, AbortController]) {
  define(type.prototype, Symbol.toStringTag, type.name);
}
