// A stream as a list of any length, of which only some rows are in memory.

import type { Event } from "itx";
import { sleep } from "itx/src/sleep.js";
import { compact, membersOf, stringify } from "../api/json.ts";
import { keep, readEvents } from "../api/live.ts";
import { get, MOST, withQuery } from "../api/rest.ts";
import { clip } from "../ui/format.ts";
import { finder } from "./search.ts";

interface Filter {
  eventTypes: string[];
  text: string;
}

export interface Row {
  /** Absent if the event has been erased. */
  createdAt?: string;
  type: string;
  gist: string;
}

const KEPT = 20_000;
const PAGE = 200;
const ERASED: Row = { type: "", gist: "This event has been erased." };

export class Log {
  /** Called when it has grown, or has more of its rows. */
  onchange = () => {};
  /** Whether it has read up to the end, so that its length is right. */
  ready = false;
  /** The offsets that a filter matches. Without a filter, each offset has a row and needs no list. */
  readonly #matches?: number[];
  readonly #rows = new Map<number, Row>();
  readonly #url: string;
  readonly #eventTypes: string[];
  readonly #finds?: ReturnType<typeof finder>;
  readonly #signal: AbortSignal;
  /** The events up to this offset had been erased when the log was opened. */
  #erased?: number;
  #cursor = 0;
  #head = 0;
  #loading = false;

  constructor(url: string, { eventTypes, text }: Filter, signal: AbortSignal, failed: (error: unknown) => void) {
    [this.#url, this.#eventTypes, this.#signal] = [url, eventTypes, signal];
    if (text) this.#finds = finder(text);
    if (text || eventTypes.length > 0) this.#matches = [];
    keep(signal, this.#follow.bind(this), failed);
  }

  get filtered() {
    return this.#matches !== undefined;
  }

  get length() {
    return this.#matches?.length ?? this.#cursor - (this.#erased ?? 0);
  }

  /** How much of the stream a filter has read, from 0 to 1. */
  get progress() {
    return this.#head && this.#cursor / this.#head;
  }

  offsetAt(index: number) {
    return this.#matches ? this.#matches[index] : index + 1 + (this.#erased ?? 0);
  }

  /** Returns the index of the first row at or after an offset, or else of the last. */
  indexOf(offset: number) {
    const index = this.#matches?.findIndex((match) => match >= offset) ?? Math.max(offset - this.offsetAt(0), 0);
    return index < 0 || index >= this.length ? this.length - 1 : index;
  }

  /** Returns a row if it is in memory, and otherwise starts to load it. */
  at(index: number) {
    const offset = this.offsetAt(index);
    const row = this.#rows.get(offset);
    if (!row && !this.#loading) this.#load(offset);
    return row;
  }

  #read(afterOffset: number, limit: number) {
    const query = { afterOffset, limit, eventTypes: this.#eventTypes };
    return get<{ events: Event[]; headOffset: number }>(this.#url, query);
  }

  /** A filter reads all of the stream. Without one, only what is new is followed. */
  async #follow(signal: AbortSignal, reached: () => void) {
    if (this.#matches) await this.#search(signal, reached);
    else {
      const { events, headOffset } = await this.#read(0, 1);
      this.#erased ??= events.length > 0 ? events[0].offset - 1 : headOffset;
      this.#cursor = headOffset;
    }
    const url = withQuery(this.#url, { afterOffset: this.#cursor, eventTypes: this.#eventTypes });
    await readEvents(url, signal, (messages) => {
      reached();
      for (const { name, data } of messages) if (!name) this.#add(JSON.parse(data), data);
      this.ready = true;
      this.#changed();
    });
  }

  /** Reads up to the end by pages, since a tail does not say when it has caught up. */
  async #search(signal: AbortSignal, reached: () => void) {
    this.ready = false;
    do {
      const { events, headOffset } = await this.#read(this.#cursor, MOST);
      signal.throwIfAborted();
      reached();
      for (const event of events) this.#add(event, stringify(event) as string);
      if (events.length === 0) this.#cursor = headOffset;
      this.#head = headOffset;
      this.#changed();
    } while (this.#cursor < this.#head);
  }

  #add(event: Event, json: string) {
    this.#cursor = event.offset;
    if (this.#keep(event, json)) this.#matches?.push(event.offset);
  }

  async #load(offset: number) {
    this.#loading = true;
    try {
      // The page starts a little earlier, for a reader who is going up, unless events are so large that it would end early.
      for (const before of this.#matches ? [0] : [PAGE / 2, 0]) {
        if (this.#rows.has(offset)) break;
        const { events } = await this.#read(Math.max(0, offset - 1 - before), PAGE);
        for (const event of events) this.#keep(event, stringify(event) as string);
        const passed = Math.min(events.at(-1)?.offset ?? this.#cursor, offset + PAGE);
        for (let at = offset; at <= passed; at++)
          if (!this.#rows.has(at) && this.#lists(at)) this.#rows.set(at, ERASED);
      }
    } catch {
      // The tail says why.
    }
    if (!this.#rows.has(offset)) await sleep(1000, this.#signal);
    this.#loading = false;
    if (!this.#signal.aborted) this.#changed();
  }

  #lists(offset: number) {
    return this.#matches?.includes(offset) ?? true;
  }

  /** Keeps an event's row if it matches, and reports whether it does. */
  #keep({ offset, createdAt, type }: Event, json: string) {
    const members = membersOf(json);
    if (this.#finds && !this.#finds(json, members)) return false;
    // A slice of a long string would keep all of it in memory.
    const data = compact(members.get("payload") ?? "");
    const gist = data.length > 2000 ? structuredClone(clip(data, 300)) : clip(data, 300);
    this.#rows.set(offset, { createdAt, type, gist });
    return true;
  }

  #changed() {
    if (this.#rows.size > KEPT)
      for (const offset of [...this.#rows.keys()].slice(0, -KEPT / 2)) this.#rows.delete(offset);
    this.onchange();
  }
}
