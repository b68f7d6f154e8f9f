/** A value that parts of the page follow. */
export class Store<T> {
  #value: T;
  #watchers = new Set<() => void>();

  constructor(value: T) {
    this.#value = value;
  }

  get value() {
    return this.#value;
  }

  set value(value: T) {
    if (value === this.#value) return;
    this.#value = value;
    for (const watcher of [...this.#watchers]) if (this.#watchers.has(watcher)) watcher();
  }

  /** Calls back now and at each change, until a signal aborts. The callback's own signal aborts at the next change. */
  watch(signal: AbortSignal, callback: (value: T, signal: AbortSignal) => void) {
    if (signal.aborted) return;
    let turn: AbortController | undefined;
    const watcher = () => {
      turn?.abort();
      turn = new AbortController();
      callback(this.#value, turn.signal);
    };
    this.#watchers.add(watcher);
    signal.addEventListener("abort", () => {
      this.#watchers.delete(watcher);
      turn?.abort();
    });
    watcher();
  }
}
