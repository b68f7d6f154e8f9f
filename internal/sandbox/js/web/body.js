// The body of a Request or a Response, and its forms on the wire.

import { bytesOf } from "../codec.js";
import { blame, codedError } from "../errors.js";
import { host, limits } from "../host.js";
import { withdrawLive } from "../live.js";

/** @typedef {import("./streams.js").ReadableStream} Stream */
/** @typedef {import("./abort.js").AbortSignal} Signal */
/** @typedef {{ read(): PromiseLike<Uint8Array | string | null>, cancel(): PromiseLike<unknown> }} LiveBody */

/** The most bytes in one reply to a read. */
const CHUNK = Math.min(1 << 20, limits.value >> 1);

const streams = () => host.load("web/streams.js");
const encoding = () => host.load("web/encoding.js");

/**
 * The live value behind each stream that came from the host.
 * @type {WeakMap<Stream, LiveBody>}
 */
const origins = new WeakMap();

/** @param {unknown} chunk */
function chunkBytes(chunk) {
  return typeof chunk === "string" ? encoding().encodeUTF8(chunk) : bytesOf(chunk);
}

/** @param {LiveBody} live */
function streamOfLive(live) {
  /** @type {import("./streams.js").Source} */
  const source = {
    async pull(controller) {
      const chunk = await live.read();
      if (chunk === null || chunk === undefined) controller.close();
      else controller.enqueue(chunkBytes(chunk));
    },
    // A body whose provider has gone needs no cancelling.
    cancel: () => live.cancel().then(undefined, () => {}),
  };
  const stream = new (streams().ReadableStream)(source, { highWaterMark: 0 });
  origins.set(stream, live);
  return stream;
}

/**
 * @param {Stream} stream
 * @returns {LiveBody}
 */
function liveOfStream(stream) {
  const reader = stream.getReader();
  streams().queueOf(stream).disturbed = true;
  /** @type {Uint8Array} */
  let rest = new Uint8Array();
  const live = {
    async read() {
      let more = false;
      try {
        while (rest.length === 0) {
          const { done, value } = await reader.read();
          if (done) return null;
          rest = chunkBytes(value);
        }
        more = true;
      } finally {
        if (!more) withdrawLive(live); // Stored code would keep it, and all that its source refers to.
      }
      const chunk = rest.subarray(0, CHUNK);
      rest = rest.subarray(CHUNK);
      return chunk;
    },
    cancel() {
      withdrawLive(live);
      return reader.cancel();
    },
  };
  return live;
}

/**
 * @param {Stream} stream
 * @param {number} limit
 */
async function readAll(stream, limit) {
  const reader = stream.getReader();
  const chunks = [];
  let size = 0;
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const chunk = chunkBytes(read.value);
    chunks.push(chunk);
    size += chunk.length;
    if (size > limit) {
      await reader.cancel();
      throw codedError({ code: "LIMIT_EXCEEDED", message: `the result is over the limit of ${limits.valueText}` });
    }
  }
  return encoding().concatBytes(chunks);
}

/** Text and bytes stay as they are until the script asks for a stream. */
export class Content {
  #used = false;

  /**
   * @param {string | Uint8Array | Stream | null} data
   * @param {string} [type] The Content-Type that it implies.
   */
  constructor(data, type) {
    this.data = data;
    this.type = type;
  }

  /** @param {any} init What a script gave as a body. */
  static of(init) {
    if (init === undefined || init === null) return new Content(null);
    if (ArrayBuffer.isView(init) || init instanceof ArrayBuffer) return new Content(bytesOf(init).slice());
    if (init[Symbol.toStringTag] === "URLSearchParams") {
      return new Content(`${init}`, "application/x-www-form-urlencoded;charset=UTF-8");
    }
    if (init[Symbol.toStringTag] === "Blob" || init[Symbol.toStringTag] === "File") {
      return new Content(host.load("web/blob.js").contentsOf(init).slice(), init.type);
    }
    if (init[Symbol.toStringTag] === "FormData") {
      const { bytes, type } = host.load("web/form.js").encodeForm(init);
      return new Content(bytes, type);
    }
    if (typeof init !== "object" || !(Symbol.asyncIterator in init)) {
      return new Content(`${init}`.toWellFormed(), "text/plain;charset=UTF-8");
    }
    const { ReadableStream } = streams();
    const content = new Content(init instanceof ReadableStream ? init : ReadableStream.from(init));
    content.#checkUsable();
    return content;
  }

  /** @param {any} body A decoded BODY. */
  static revive(body) {
    if (body === undefined || body === null) return new Content(null);
    return new Content(typeof body === "string" || body instanceof Uint8Array ? body : streamOfLive(body));
  }

  get #stream() {
    const { data } = this;
    return data === null || typeof data === "string" || data instanceof Uint8Array ? undefined : data;
  }

  get used() {
    return this.#stream ? streams().queueOf(this.#stream).disturbed : this.#used;
  }

  #checkUsable() {
    if (this.used || this.#stream?.locked) throw new TypeError("Body is unusable: Body has already been read");
  }

  /** Returns the data, which counts as reading it. */
  #take() {
    this.#checkUsable();
    this.#used = this.data !== null;
    return this.data;
  }

  stream() {
    if (this.data === null || this.#stream) return this.#stream ?? null;
    const bytes = chunkBytes(this.data);
    const stream = streams().ReadableStream.from(bytes.length > 0 ? [bytes] : []);
    if (this.#used) stream.getReader().cancel();
    this.data = stream;
    return stream;
  }

  async bytes() {
    const data = this.#take();
    return this.#stream ? readAll(this.#stream, Infinity) : chunkBytes(data ?? "");
  }

  async text() {
    const text = typeof this.data === "string" ? String(this.#take()) : host.decodeText("utf-8", await this.bytes())[0];
    return text.startsWith("\uFEFF") ? text.slice(1) : text;
  }

  clone() {
    this.#checkUsable();
    if (!this.#stream) return new Content(this.data instanceof Uint8Array ? this.data.slice() : this.data);
    const [kept, copy] = this.#stream.tee();
    this.data = kept;
    return new Content(copy);
  }

  /** Hands the data to another Request. */
  move() {
    const data = this.#take();
    if (this.#stream) {
      this.data = "";
      this.#used = true;
    }
    return new Content(data);
  }

  /**
   * Ends a streaming body with the reason of a signal.
   * @param {Signal} signal
   */
  abortOn(signal) {
    const stream = this.#stream;
    if (!stream) return;
    const queue = streams().queueOf(stream);
    const abort = () => {
      queue.fail(signal.reason);
      const origin = origins.get(stream);
      origin?.cancel().then(undefined, () => {});
    };
    const unlisten = () => signal.removeEventListener("abort", abort);
    signal.addEventListener("abort", abort);
    queue.closed.promise.then(unlisten, unlisten);
  }

  /**
   * Returns a BODY. Text and bytes can be sent again; a stream is used up.
   * @param {import("../codec.js").Encoder} encoder
   */
  toWire(encoder) {
    this.#checkUsable();
    const stream = this.#stream;
    if (!stream) return this.data === null ? undefined : encoder.lower(this.data, undefined);
    if (encoder.final) return encoder.later(readAll(stream, limits.value));
    const own = liveOfStream(stream);
    return encoder.live(origins.get(stream) ?? own, undefined);
  }
}

/** @type {(body: Body) => Content} */
export let contentOf;

/** What Request and Response share. */
export class Body {
  #content;
  #headers;

  /**
   * @param {Content} content
   * @param {import("./headers.js").Headers} headers
   */
  constructor(content, headers) {
    if (content.type && !headers.has("content-type")) headers.set("content-type", content.type);
    this.#content = content;
    this.#headers = headers;
  }

  static {
    contentOf = (body) => body.#content;
  }

  get headers() {
    return this.#headers;
  }

  get body() {
    return this.#content.stream();
  }

  get bodyUsed() {
    return this.#content.used;
  }

  bytes() {
    return this.#content.bytes();
  }

  async arrayBuffer() {
    return (await this.#content.bytes()).buffer;
  }

  text() {
    return this.#content.text();
  }

  async blob() {
    const type = this.#headers.get("content-type")?.replace(/; +/g, ";") ?? "";
    return new (host.load("web/blob.js").Blob)([await this.#content.bytes()], { type });
  }

  async formData() {
    return host.load("web/form.js").decodeForm(await this.#content.bytes(), this.#headers.get("content-type") ?? "");
  }

  async json() {
    const call = new Error();
    const text = await this.#content.text();
    try {
      return JSON.parse(text);
    } catch (error) {
      const start = JSON.stringify(text.slice(0, 40));
      throw blame(new SyntaxError(`the body is not JSON: it starts ${start}`, { cause: error }), call);
    }
  }
}
