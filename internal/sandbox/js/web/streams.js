// A ReadableStream with default readers. There are no byte readers.

import { define, host, INSPECT } from "../host.js";

/**
 * @typedef {object} Source
 * @property {(controller: Controller) => unknown} [start]
 * @property {(controller: Controller) => unknown} [pull]
 * @property {(reason: unknown) => unknown} [cancel]
 */
/** @typedef {{ highWaterMark?: number, size?: (chunk: any) => number }} Strategy */
/** @typedef {{ done: boolean, value: any }} Read */
/** @typedef {Queue["controller"]} Controller */

/** The state that a stream, its controller and its reader share. */
class Queue {
  /** @type {"readable" | "closed" | "errored"} */
  state = "readable";
  /** @type {unknown} */
  reason;
  locked = false;
  disturbed = false;
  /** @type {PromiseWithResolvers<void>} */
  closed = Promise.withResolvers();
  /** @type {PromiseWithResolvers<Read>[]} */
  reads = [];
  /** @type {{ chunk: unknown, size: number }[]} */
  #chunks = [];
  #size = 0;
  #closing = false;
  /** The source is starting or pulling, so a pull must wait. */
  #busy = true;
  #pullAgain = true;
  #source;
  #strategy;

  /**
   * @param {Source} source
   * @param {Strategy} strategy
   */
  constructor(source, strategy) {
    this.#source = source;
    this.#strategy = strategy;
    this.closed.promise.catch(() => {});
    const queue = this;
    this.controller = {
      get desiredSize() {
        return queue.state === "readable" ? queue.#room() : queue.state === "closed" ? 0 : null;
      },
      /** @param {unknown} chunk */
      enqueue: (chunk) => this.#enqueue(chunk),
      close: () => this.#close(),
      /** @param {unknown} reason */
      error: (reason) => this.fail(reason),
    };
    this.#after(source.start?.(this.controller));
  }

  #room() {
    return (this.#strategy.highWaterMark ?? 1) - this.#size;
  }

  #checkOpen() {
    if (this.#closing || this.state !== "readable") throw new TypeError("Invalid state: Controller is already closed");
  }

  /** @param {unknown} chunk */
  #enqueue(chunk) {
    this.#checkOpen();
    const read = this.reads.shift();
    if (read) {
      read.resolve({ value: chunk, done: false });
    } else {
      const size = this.#strategy.size?.(chunk) ?? 1;
      this.#chunks.push({ chunk, size });
      this.#size += size;
    }
    this.#pull();
  }

  #close() {
    this.#checkOpen();
    this.#closing = true;
    if (this.#chunks.length === 0) this.#finish();
  }

  /** Closes the stream, unless it is closing or has ended. */
  end() {
    if (!this.#closing && this.state === "readable") this.#close();
  }

  #finish() {
    this.state = "closed";
    this.#chunks = [];
    for (const read of this.reads.splice(0)) read.resolve({ value: undefined, done: true });
    this.closed.resolve();
  }

  /** @param {unknown} reason */
  fail(reason) {
    if (this.state !== "readable") return;
    this.state = "errored";
    this.reason = reason;
    this.#chunks = [];
    for (const read of this.reads.splice(0)) read.reject(reason);
    this.closed.reject(reason);
  }

  #pull() {
    if (this.state !== "readable" || this.#closing || (this.reads.length === 0 && this.#room() <= 0)) return;
    this.#pullAgain = this.#busy;
    if (this.#busy) return;
    this.#busy = true;
    this.#after(new Promise((resolve) => resolve(this.#source.pull?.(this.controller))));
  }

  /** @param {unknown} work */
  #after(work) {
    Promise.resolve(work).then(
      () => {
        this.#busy = false;
        if (this.#pullAgain) this.#pull();
      },
      (reason) => this.fail(reason),
    );
  }

  /** @returns {Promise<Read>} */
  read() {
    this.disturbed = true;
    if (this.state === "errored") return Promise.reject(this.reason);
    if (this.state === "closed") return Promise.resolve({ value: undefined, done: true });
    /** @type {PromiseWithResolvers<Read>} */
    const read = Promise.withResolvers();
    const first = this.#chunks.shift();
    if (first) {
      this.#size -= first.size;
      read.resolve({ value: first.chunk, done: false });
    } else {
      this.reads.push(read);
    }
    if (this.#closing && this.#chunks.length === 0) this.#finish();
    this.#pull();
    return read.promise;
  }

  /** @param {unknown} reason */
  async cancel(reason) {
    this.disturbed = true;
    if (this.state === "errored") throw this.reason;
    if (this.state === "closed") return;
    this.#finish();
    await this.#source.cancel?.(reason);
  }
}

export class ReadableStreamDefaultReader {
  /** @type {Queue | undefined} */
  #queue;

  /** @param {ReadableStream} stream */
  constructor(stream) {
    const queue = queueOf(stream);
    if (queue.locked) throw lockedError();
    queue.locked = true;
    this.#queue = queue;
  }

  get closed() {
    return this.#queue?.closed.promise ?? Promise.reject(releasedError());
  }

  read() {
    return this.#queue?.read() ?? Promise.reject(releasedError());
  }

  /** @param {unknown} [reason] */
  cancel(reason) {
    return this.#queue?.cancel(reason) ?? Promise.reject(releasedError());
  }

  releaseLock() {
    if (!this.#queue) return;
    for (const read of this.#queue.reads.splice(0)) read.reject(releasedError());
    this.#queue.locked = false;
    this.#queue = undefined;
  }
}

function lockedError() {
  return new TypeError("Invalid state: ReadableStream is locked");
}

function releasedError() {
  return new TypeError("Invalid state: The reader is not attached to a stream");
}

/** @type {(stream: ReadableStream) => Queue} */
export let queueOf;

export class ReadableStream {
  #queue;

  /**
   * @param {Source} [source]
   * @param {Strategy} [strategy]
   */
  constructor(source = {}, strategy = {}) {
    this.#queue = new Queue(source, strategy);
  }

  static {
    queueOf = (stream) => stream.#queue;
  }

  /** @param {Iterable<unknown> | AsyncIterable<unknown>} iterable */
  static from(iterable) {
    const iterator = (async function* () {
      yield* iterable;
    })();
    /** @type {Source} */
    const source = {
      async pull(controller) {
        const { done, value } = await iterator.next();
        if (done) controller.close();
        else controller.enqueue(value);
      },
      cancel: () => iterator.return(),
    };
    return new ReadableStream(source, { highWaterMark: 0 });
  }

  get locked() {
    return this.#queue.locked;
  }

  /** @param {{ mode?: string }} [options] */
  getReader(options) {
    if (options?.mode !== undefined) throw new TypeError("the sandbox does not support ReadableStreamBYOBReader");
    return new ReadableStreamDefaultReader(this);
  }

  /** @param {unknown} [reason] */
  cancel(reason) {
    return this.locked ? Promise.reject(lockedError()) : this.#queue.cancel(reason);
  }

  /**
   * @param {import("./writable.js").WritableStream} destination
   * @param {import("./writable.js").PipeOptions} [options]
   */
  async pipeTo(destination, options) {
    await host.load("web/writable.js").pipe(this, destination, options);
  }

  /**
   * @param {{ readable: ReadableStream, writable: import("./writable.js").WritableStream }} transform
   * @param {import("./writable.js").PipeOptions} [options]
   */
  pipeThrough({ readable, writable }, options) {
    const piped = host.load("web/writable.js").pipe(this, writable, options);
    piped.catch(() => {}); // The readable side has the error.
    return readable;
  }

  tee() {
    const reader = this.getReader();
    /** @type {Set<Controller>} */
    const open = new Set();
    let reading = false;
    const readOnce = async () => {
      if (reading) return;
      reading = true;
      try {
        const { done, value } = await reader.read();
        reading = false;
        for (const controller of open) done ? controller.close() : controller.enqueue(value);
      } catch (reason) {
        for (const controller of open) controller.error(reason);
      }
    };
    const branch = () => {
      /** @type {Controller} */
      let own;
      /** @type {Source} */
      const source = {
        start(controller) {
          own = controller;
          open.add(own);
        },
        pull() {
          readOnce(); // Not awaited: a chunk for one branch may set off a pull by the other.
        },
        cancel: (reason) => open.delete(own) && open.size === 0 && reader.cancel(reason),
      };
      return new ReadableStream(source, { highWaterMark: 0 });
    };
    return [branch(), branch()];
  }

  /** @param {{ preventCancel?: boolean }} [options] */
  values(options) {
    const reader = this.getReader();
    return (async function* () {
      try {
        for (let read = await reader.read(); !read.done; read = await reader.read()) yield read.value;
      } finally {
        const cancelled = options?.preventCancel ? undefined : reader.cancel();
        reader.releaseLock();
        await cancelled;
      }
    })();
  }

  [Symbol.asyncIterator]() {
    return this.values();
  }

  [INSPECT]() {
    return { locked: this.locked, state: this.#queue.state };
  }
}
define(ReadableStream.prototype, Symbol.toStringTag, "ReadableStream");
