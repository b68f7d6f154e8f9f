// TransformStream, and the built-in transforms for text and compression.

import { bytesOf } from "../codec.js";
import { define, host } from "../host.js";
import { concatBytes, encodeUTF8, TextDecoder } from "./encoding.js";
import { resultOf } from "./outcome.js";
import { queueOf, ReadableStream } from "./streams.js";
import { outletOf, WritableStream } from "./writable.js";

/** @typedef {{ enqueue(chunk: unknown): void }} Controller */
/**
 * @typedef {object} Transformer
 * @property {(controller: Controller) => unknown} [start]
 * @property {(chunk: any, controller: Controller) => unknown} [transform]
 * @property {(controller: Controller) => unknown} [flush]
 * @property {(reason: unknown) => unknown} [cancel]
 */
/** @typedef {import("./streams.js").Strategy} Strategy */

export class TransformStream {
  /** @param {Transformer} [transformer] @param {Strategy} [writing] @param {Strategy} [reading] */
  constructor(transformer = {}, writing = {}, reading = {}) {
    /** @type {PromiseWithResolvers<void> | undefined} Is there while the reader wants nothing. */
    let pressure = Promise.withResolvers();
    const relieve = () => {
      pressure?.resolve();
      pressure = undefined;
    };
    const stopWriting = (/** @type {unknown} */ reason) => {
      outlet.fail(reason);
      relieve();
    };
    /** @param {() => unknown} step */
    const failing = async (step) => {
      try {
        await step();
      } catch (reason) {
        controller.error(reason);
        throw reason;
      }
    };
    const started = Promise.withResolvers();
    const start = () => started.promise;
    /** @param {unknown} reason */
    const cancel = async (reason) => {
      stopWriting(reason);
      await transformer.cancel?.(reason);
    };
    this.readable = new ReadableStream({ start, pull: relieve, cancel }, { highWaterMark: 0, ...reading });
    /** @type {import("./writable.js").Sink} */
    const sink = {
      start,
      async write(chunk) {
        await pressure?.promise;
        if (outlet.state === "errored") throw outlet.reason;
        await failing(() =>
          transformer.transform ? transformer.transform(chunk, controller) : controller.enqueue(chunk),
        );
      },
      async close() {
        await failing(() => transformer.flush?.(controller));
        if (queue.state === "errored") throw queue.reason;
        queue.end();
      },
      async abort(reason) {
        await failing(() => transformer.cancel?.(reason));
        queue.fail(reason);
      },
    };
    this.writable = new WritableStream(sink, writing);
    const queue = queueOf(this.readable);
    const outlet = outletOf(this.writable);
    outlet.controller.signal.addEventListener("abort", relieve);
    const controller = {
      get desiredSize() {
        return queue.controller.desiredSize;
      },
      /** @param {unknown} chunk */
      enqueue(chunk) {
        queue.controller.enqueue(chunk);
        if (queue.reads.length === 0 && Number(queue.controller.desiredSize) <= 0) pressure ??= Promise.withResolvers();
      },
      /** @param {unknown} reason */
      error(reason) {
        queue.fail(reason);
        stopWriting(reason);
      },
      terminate() {
        queue.end();
        stopWriting(new TypeError("Invalid state: TransformStream has been terminated"));
      },
    };
    started.resolve(transformer.start?.(controller));
  }
}

export class TextEncoderStream extends TransformStream {
  encoding = "utf-8";

  constructor() {
    let half = ""; // of a surrogate pair that the last chunk cut
    super({
      transform(chunk, controller) {
        const text = `${half}${chunk}`;
        half = /[\ud800-\udbff]/.test(text.slice(-1)) ? text.slice(-1) : "";
        if (text !== half) controller.enqueue(encodeUTF8(text.slice(0, text.length - half.length)));
      },
      flush: (controller) => half && controller.enqueue(encodeUTF8(half)),
    });
  }
}

export class TextDecoderStream extends TransformStream {
  /** @param {{ fatal?: boolean, ignoreBOM?: boolean }} [options] */
  constructor(label = "utf-8", options = {}) {
    const decoder = new TextDecoder(label, options);
    /** @type {(text: string, controller: Controller) => unknown} */
    const pass = (text, controller) => text && controller.enqueue(text);
    super({
      transform: (chunk, controller) => pass(decoder.decode(bytesOf(chunk), { stream: true }), controller),
      flush: (controller) => pass(decoder.decode(), controller),
    });
    Object.assign(this, { encoding: decoder.encoding, fatal: decoder.fatal, ignoreBOM: decoder.ignoreBOM });
  }
}

/**
 * Returns a transformer that gives its output when its input ends. So all that it holds counts against the VM's memory.
 * @type {(direction: "compress" | "decompress", format: string) => Transformer}
 */
function whole(direction, format) {
  if (!["gzip", "deflate", "deflate-raw"].includes(format)) {
    throw new TypeError(`the format must be gzip, deflate or deflate-raw, not ${format}`);
  }
  /** @type {Uint8Array[]} */
  const chunks = [];
  return {
    transform: (chunk) => chunks.push(bytesOf(chunk).slice()),
    flush(controller) {
      const output = new Uint8Array(resultOf(host[direction](format, concatBytes(chunks.splice(0)))));
      if (output.length > 0) controller.enqueue(output);
    },
  };
}

export class CompressionStream extends TransformStream {
  /** @param {string} format */
  constructor(format) {
    super(whole("compress", format), {}, { highWaterMark: 1 });
  }
}

export class DecompressionStream extends TransformStream {
  /** @param {string} format */
  constructor(format) {
    super(whole("decompress", format), {}, { highWaterMark: 1 });
  }
}

export class CountQueuingStrategy {
  size = (/** @type {any} */ _) => 1;

  /** @param {{ highWaterMark: number }} init */
  constructor({ highWaterMark }) {
    this.highWaterMark = Number(highWaterMark);
  }
}

export class ByteLengthQueuingStrategy extends CountQueuingStrategy {
  /** @override */
  size = (/** @type {any} */ chunk) => chunk.byteLength;
}

for (const type of [TransformStream, TextEncoderStream, TextDecoderStream, CompressionStream, DecompressionStream]) {
  define(type.prototype, Symbol.toStringTag, type.name);
}
