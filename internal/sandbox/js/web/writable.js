// WritableStream, and piping into one.

import { define } from "../host.js";
import { AbortController } from "./abort.js";

/**
 * @typedef {object} Sink
 * @property {(controller: object) => unknown} [start]
 * @property {(chunk: any, controller: object) => unknown} [write]
 * @property {() => unknown} [close]
 * @property {(reason: unknown) => unknown} [abort]
 */

const ignore = () => {};

/** Returns a promise's resolvers. Nobody need wait for it. */
function deferred() {
  /** @type {PromiseWithResolvers<void>} */
  const resolvers = Promise.withResolvers();
  resolvers.promise.catch(ignore);
  return resolvers;
}

/** The state that a stream, its controller and its writer share. */
class Outlet {
  /** @type {"writable" | "closing" | "closed" | "errored"} */
  state = "writable";
  /** @type {unknown} */
  reason;
  locked = false;
  closed = deferred();
  ready = deferred();
  #size = 0;
  #aborter = new AbortController();
  #sink;
  #strategy;
  /** @type {Promise<unknown>} The sink does one thing at a time. This ends with the last. */
  #last;

  /** @param {Sink} sink @param {import("./streams.js").Strategy} strategy */
  constructor(sink, strategy) {
    this.#sink = sink;
    this.#strategy = strategy;
    this.controller = { signal: this.#aborter.signal, error: (/** @type {unknown} */ reason) => this.fail(reason) };
    if (this.room > 0) this.ready.resolve();
    this.#last = Promise.resolve(sink.start?.(this.controller)).catch((reason) => this.fail(reason));
  }

  get room() {
    return (this.#strategy.highWaterMark ?? 1) - this.#size;
  }

  /** @param {unknown} reason */
  fail(reason) {
    if (this.state === "closed" || this.state === "errored") return;
    this.state = "errored";
    this.reason = reason;
    this.closed.reject(reason);
    this.ready.reject(reason);
    this.ready = deferred();
    this.ready.reject(reason);
  }

  /** @param {() => unknown} step */
  #next(step) {
    const done = this.#last.then(async () => {
      if (this.state === "errored") throw this.reason;
      await step();
    });
    this.#last = done.catch((reason) => this.fail(reason));
    return done;
  }

  #refusal() {
    return Promise.reject(
      this.state === "errored" ? this.reason : new TypeError("Invalid state: WritableStream is closed"),
    );
  }

  /** @param {unknown} chunk */
  write(chunk) {
    if (this.state !== "writable") return this.#refusal();
    const size = this.#strategy.size?.(chunk) ?? 1;
    if (this.room > 0 && this.room <= size) this.ready = deferred();
    this.#size += size;
    return this.#next(async () => {
      await this.#sink.write?.(chunk, this.controller);
      this.#size -= size;
      if (this.room > 0) this.ready.resolve();
    });
  }

  close() {
    if (this.state !== "writable") return this.#refusal();
    this.state = "closing";
    this.ready.resolve();
    return this.#next(async () => {
      await this.#sink.close?.();
      this.state = "closed";
      this.closed.resolve();
    });
  }

  /** @param {unknown} reason */
  async abort(reason) {
    if (this.state === "closed" || this.state === "errored") return;
    this.#aborter.abort(reason);
    this.fail(reason);
    await this.#last;
    await this.#sink.abort?.(reason);
  }
}

/** @type {(stream: WritableStream) => Outlet} */
export let outletOf;

const locked = () => new TypeError("Invalid state: WritableStream is locked");
const released = () => Promise.reject(new TypeError("Invalid state: Writer has been released"));

export class WritableStreamDefaultWriter {
  /** @type {Outlet | undefined} */
  #outlet;

  /** @param {WritableStream} stream */
  constructor(stream) {
    if (stream.locked) throw locked();
    this.#outlet = outletOf(stream);
    this.#outlet.locked = true;
  }

  get closed() {
    return this.#outlet?.closed.promise ?? released();
  }

  get ready() {
    return this.#outlet?.ready.promise ?? released();
  }

  get desiredSize() {
    const outlet = this.#outlet;
    return !outlet || outlet.state === "errored" ? null : outlet.state === "closed" ? 0 : outlet.room;
  }

  /** @param {unknown} chunk */
  write(chunk) {
    return this.#outlet?.write(chunk) ?? released();
  }

  close() {
    return this.#outlet?.close() ?? released();
  }

  /** @param {unknown} [reason] */
  abort(reason) {
    return this.#outlet?.abort(reason) ?? released();
  }

  releaseLock() {
    if (this.#outlet) this.#outlet.locked = false;
    this.#outlet = undefined;
  }
}

export class WritableStream {
  #outlet;

  /** @param {Sink} [sink] @param {import("./streams.js").Strategy} [strategy] */
  constructor(sink = {}, strategy = {}) {
    this.#outlet = new Outlet(sink, strategy);
  }

  static {
    outletOf = (stream) => stream.#outlet;
  }

  get locked() {
    return this.#outlet.locked;
  }

  getWriter() {
    return new WritableStreamDefaultWriter(this);
  }

  close() {
    return this.locked ? Promise.reject(locked()) : this.#outlet.close();
  }

  /** @param {unknown} [reason] */
  abort(reason) {
    return this.locked ? Promise.reject(locked()) : this.#outlet.abort(reason);
  }
}
define(WritableStream.prototype, Symbol.toStringTag, "WritableStream");

/** @typedef {{ preventClose?: boolean, preventAbort?: boolean, preventCancel?: boolean, signal?: import("./abort.js").AbortSignal }} PipeOptions */

/**
 * Locks both streams, or throws, and returns a promise of the pipe's end.
 * @param {import("./streams.js").ReadableStream} source
 * @param {WritableStream} destination
 * @param {PipeOptions} options
 */
export function pipe(source, destination, { preventClose, preventAbort, preventCancel, signal } = {}) {
  if (destination.locked) throw locked();
  const reader = source.getReader();
  const writer = destination.getWriter();
  const end = deferred();
  let ending = false;
  /** @type {Promise<unknown>} */
  let written = Promise.resolve();

  /** @type {(action: () => unknown, ...failure: unknown[]) => Promise<void>} Only the first call counts. */
  async function finish(action, ...failure) {
    if (ending) return;
    ending = true;
    signal?.removeEventListener("abort", abort);
    try {
      await action();
    } catch (reason) {
      failure = [reason];
    }
    reader.releaseLock();
    writer.releaseLock();
    if (failure.length > 0) end.reject(failure[0]);
    else end.resolve();
  }
  const cancel = (/** @type {unknown} */ reason) => preventCancel || reader.cancel(reason);
  /** @type {(reason: unknown) => any} */
  const stop = (reason) => preventAbort || writer.abort(reason);
  const abort = () => finish(() => Promise.all([stop(signal?.reason), cancel(signal?.reason)]), signal?.reason);

  async function copy() {
    for (await writer.ready; !ending; await writer.ready) {
      const { done, value } = await reader.read();
      if (done) return finish(() => (preventClose ? written : writer.close()));
      written = writer.write(value);
      written.catch(ignore);
    }
  }
  signal?.addEventListener("abort", abort);
  if (signal?.aborted) abort();
  reader.closed.catch((reason) => finish(() => written.catch(ignore).then(() => stop(reason)), reason));
  writer.closed
    .then(() => Promise.reject(new TypeError("the pipe's destination is closed")))
    .catch((reason) => finish(() => cancel(reason), reason));
  copy().catch(ignore); // The stream that failed has rejected its `closed` too.
  return end.promise.then();
}
