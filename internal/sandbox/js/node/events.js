// node:events.

/** @typedef {import("../web/abort.js").AbortSignal} AbortSignal */
/** @typedef {((...args: any[]) => unknown) & { listener?: Listener }} Listener */

/** @type {WeakMap<object, Map<unknown, Listener[]>>} A list is replaced, never changed, so an emit can go through it. */
const tables = new WeakMap();

/** @param {object} emitter */
function tableOf(emitter) {
  const table = tables.get(emitter) ?? new Map();
  tables.set(emitter, table);
  return table;
}

/** @type {any} It is not a class, since old code inherits with `EventEmitter.call(this)`. */
export const EventEmitter = function EventEmitter() {};

/** @type {(emitter: any, type: unknown, listener: Listener, how: { first?: boolean, once?: boolean }) => unknown} */
function add(emitter, type, listener, { first, once }) {
  if (typeof listener !== "function") throw new TypeError('The "listener" argument must be of type function');
  if (once) {
    let called = false;
    /** @type {Listener} */
    const wrapper = (...args) => {
      if (called) return;
      called = true;
      emitter.removeListener(type, wrapper);
      return listener.apply(emitter, args);
    };
    return emitter[first ? "prependListener" : "on"](type, Object.assign(wrapper, { listener }));
  }
  if (tableOf(emitter).has("newListener")) emitter.emit("newListener", type, listener.listener ?? listener);
  const others = tableOf(emitter).get(type) ?? [];
  tableOf(emitter).set(type, first ? [listener, ...others] : [...others, listener]);
  return emitter;
}

/** @type {Record<string, (this: any, ...args: any[]) => any>} */
const methods = {
  emit(type, ...args) {
    const listeners = tableOf(this).get(type) ?? [];
    if (type === "error" && listeners.length === 0) {
      throw args[0] instanceof Error ? args[0] : new Error(`Unhandled error. (${String(args[0])})`);
    }
    for (const listener of listeners) listener.apply(this, args);
    return listeners.length > 0;
  },
  removeListener(type, listener) {
    /** @type {Listener[]} */
    const listeners = tableOf(this).get(type) ?? [];
    const at = listeners.findLastIndex((added) => added === listener || added.listener === listener);
    if (at < 0) return this;
    if (listeners.length === 1) tableOf(this).delete(type);
    else tableOf(this).set(type, listeners.toSpliced(at, 1));
    if (tableOf(this).has("removeListener")) this.emit("removeListener", type, listener.listener ?? listener);
    return this;
  },
  removeAllListeners(type) {
    for (const name of type === undefined ? this.eventNames() : [type]) {
      for (const listener of this.rawListeners(name).reverse()) this.removeListener(name, listener);
    }
    return this;
  },
  rawListeners(type) {
    return [...(tableOf(this).get(type) ?? [])];
  },
  listeners(type) {
    return this.rawListeners(type).map((/** @type {Listener} */ added) => added.listener ?? added);
  },
  listenerCount(type) {
    return tableOf(this).get(type)?.length ?? 0;
  },
  eventNames() {
    return [...tableOf(this).keys()];
  },
  setMaxListeners(count) {
    this._maxListeners = count;
    return this;
  },
  getMaxListeners() {
    return this._maxListeners ?? EventEmitter.defaultMaxListeners;
  },
};
const ADDERS = {
  on: {},
  once: { once: true },
  prependListener: { first: true },
  prependOnceListener: { first: true, once: true },
};
for (const [name, how] of Object.entries(ADDERS)) {
  methods[name] = function (type, listener) {
    return add(this, type, listener, how);
  };
}
Object.assign(EventEmitter.prototype, methods, { addListener: methods.on, off: methods.removeListener });

/**
 * Listens to an emitter or an EventTarget until it fails, the signal aborts, or the returned function is called.
 * @type {(source: any, type: string, signal: AbortSignal | undefined, next: Listener, fail: Listener) => () => void}
 */
function listen(source, type, signal, next, fail) {
  signal?.throwIfAborted();
  const abort = () => fail(signal?.reason);
  /** @param {boolean} on */
  const set = (on) => {
    const ofTarget = on ? "addEventListener" : "removeEventListener";
    const method = source.on ? (on ? "on" : "removeListener") : ofTarget;
    source[method](type, next);
    if (source.on && type !== "error") source[method]("error", fail);
    signal?.[ofTarget]("abort", abort);
  };
  set(true);
  return () => set(false);
}

/** @type {(source: unknown, type: string, options?: { signal?: AbortSignal }) => Promise<unknown>} */
export async function once(source, type, options) {
  const { promise, resolve, reject } = Promise.withResolvers();
  /** @type {(settle: Listener) => Listener} */
  const last =
    (settle) =>
    (...args) => {
      stop();
      settle(args);
    };
  const stop = listen(
    source,
    type,
    options?.signal,
    last(resolve),
    last(([error]) => reject(error)),
  );
  return promise;
}

/** @type {(source: unknown, type: string, options?: { signal?: AbortSignal }) => AsyncIterable<unknown>} */
export function on(source, type, options) {
  /** @type {(() => unknown)[]} */
  const queue = [];
  let arrival = Promise.withResolvers();
  /** @param {() => unknown} item */
  const push = (item) => {
    queue.push(item);
    arrival.resolve(undefined);
  };
  const stop = listen(
    source,
    type,
    options?.signal,
    (...args) => push(() => args),
    (error) => push(() => Promise.reject(error)),
  );
  return (async function* () {
    try {
      for (;;) {
        if (queue.length === 0) {
          arrival = Promise.withResolvers();
          await arrival.promise;
        }
        yield queue.shift()?.();
      }
    } finally {
      stop();
    }
  })();
}

/** The limit only sets off a warning in Node, and nothing warns here. */
export function setMaxListeners() {}

export default Object.assign(EventEmitter, { EventEmitter, once, on, setMaxListeners, defaultMaxListeners: 10 });
