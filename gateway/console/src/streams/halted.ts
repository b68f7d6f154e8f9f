import { poll } from "../api/live.ts";
import { list } from "../api/rest.ts";
import { Store } from "../ui/store.ts";
import type { StreamInfo } from "./tree.ts";

/** A project's streams that have halted subscriptions. */
export class Halted {
  readonly streams = new Store<(StreamInfo & { halted: number })[]>([]);
  /** Reads them again at once. */
  refresh = () => {};
  readonly #url: string;

  constructor(project: string) {
    this.#url = `/v1/streams/${project}`;
  }

  follow(signal: AbortSignal) {
    this.refresh = poll<typeof this.streams.value>(signal, {
      read: () => list(this.#url, "streams", { halted: true }),
      show: (all) => {
        this.streams.value = all;
      },
      fail() {}, // The list of streams fails too, and says why.
      everyMs: 10_000,
    });
  }

  /** Counts the halted subscriptions of one stream. */
  at(path: string) {
    return this.streams.value.find((stream) => stream.path === path)?.halted ?? 0;
  }

  /** Counts those of all the streams below a path. */
  under(path: string) {
    return this.streams.value.reduce(
      (sum, stream) => sum + (stream.path.startsWith(`${path}/`) ? stream.halted : 0),
      0,
    );
  }
}
