// A stream as a list of any length, of which only some rows are in memory.

import type { Event } from "itx";
import { sleep } from "itx/src/sleep.js";
import { keep, readEvents } from "../api/live.ts";
import { get, parse, withQuery } from "../api/rest.ts";
import { clip } from "../ui/format.ts";

export interface Filter {
  eventTypes: string[];
  /** In lower case. */
  text: string;
}

export interface Row {
  createdAt: string;
  type: string;
  gist: string;
}

const KEPT = 20_000;
const PAGE = 200;

export class Log {
  /** Called when it has grown, or has more of its rows. */
  onchange = () => {};
  /** Whether the server has answered yet. */
  ready = false;
  /** The offsets that a filter matches. Without a filter, offsets have no gaps and need no list. */
  readonly #matches?: number[];
  readonly #rows = new Map<number, Row>();
  readonly #url: string;
  readonly #filter: Filter;
  readonly #signal: AbortSignal;
  #cursor = 0;
  #loading = false;

  constructor(url: string, filter: Filter, signal: AbortSignal, failed: (error: unknown) => void) {
    [this.#url, this.#filter, this.#signal] = [url, filter, signal];
    if (filter.text || filter.eventTypes.length > 0) this.#matches = [];
    keep(signal, this.#follow.bind(this), failed);
  }

  get filtered() {
    return this.#matches !== undefined;
  }

  get length() {
    return this.#matches?.length ?? this.#cursor;
  }

  offsetAt(index: number) {
    return this.#matches ? this.#matches[index] : index + 1;
  }

  /** Returns the index of the first row at or after an offset, or else of the last. */
  indexOf(offset: number) {
    const index = this.#matches ? this.#matches.findIndex((match) => match >= offset) : Math.max(offset - 1, 0);
    return index < 0 || index >= this.length ? this.length - 1 : index;
  }

  /** Returns a row if it is in memory, and otherwise starts to load it. */
  at(index: number) {
    const offset = this.offsetAt(index);
    const row = this.#rows.get(offset);
    if (!row && !this.#loading) this.#load(offset);
    return row;
  }

  /** A filter reads all of the stream. Without one, only what is new is followed. */
  async #follow(signal: AbortSignal, reached: () => void) {
    if (!this.#matches) this.#cursor = (await get<{ headOffset: number }>(this.#url, { beforeOffset: 1 })).headOffset;
    const url = withQuery(this.#url, { afterOffset: this.#cursor, eventTypes: this.#filter.eventTypes });
    await readEvents(url, signal, (messages) => {
      reached();
      for (const { name, data } of messages) {
        if (name) continue;
        const event: Event = parse(data);
        this.#cursor = event.offset;
        if (this.#keep(event)) this.#matches?.push(event.offset);
      }
      this.ready = true;
      this.#changed();
    });
  }

  async #load(offset: number) {
    this.#loading = true;
    try {
      // The page starts a little earlier, for a reader who is going up, unless events are so large that it would end early.
      for (const before of this.#matches ? [0] : [PAGE / 2, 0]) {
        if (this.#rows.has(offset)) break;
        const query = {
          afterOffset: Math.max(0, offset - 1 - before),
          limit: PAGE,
          eventTypes: this.#filter.eventTypes,
        };
        for (const event of (await get<{ events: Event[] }>(this.#url, query)).events) this.#keep(event);
      }
    } catch {
      // The tail says why.
    }
    if (!this.#rows.has(offset)) await sleep(1000, this.#signal);
    this.#loading = false;
    if (!this.#signal.aborted) this.#changed();
  }

  /** Keeps an event's row if it matches, and reports whether it does. */
  #keep({ offset, createdAt, type, payload, metadata }: Event) {
    const [{ text }, data] = [this.#filter, JSON.stringify(payload) ?? ""];
    if (text && !`${type} ${data} ${JSON.stringify(metadata) ?? ""}`.toLowerCase().includes(text)) return false;
    // A slice of a long string would keep all of it in memory.
    this.#rows.set(offset, {
      createdAt,
      type,
      gist: data.length > 2000 ? structuredClone(clip(data, 300)) : clip(data, 300),
    });
    return true;
  }

  #changed() {
    if (this.#rows.size > KEPT)
      for (const offset of [...this.#rows.keys()].slice(0, -KEPT / 2)) this.#rows.delete(offset);
    this.onchange();
  }
}
