// What Headers, URLSearchParams and FormData share.

/** @template R @typedef {(name: unknown, value?: unknown) => R} ByPair A method that takes a name and a value. */

/**
 * Reads what Headers and URLSearchParams are made from: pairs, or a record.
 * @param {any} init
 * @returns {unknown[][]}
 */
export function pairsOf(init) {
  if (!(Symbol.iterator in init)) return Object.entries(init);
  return Array.from(init, (/** @type {any} */ pair) => {
    const items = typeof pair === "object" ? [...pair] : [];
    if (items.length !== 2) throw new TypeError("each pair must have a name and a value");
    return items;
  });
}

/** The ways to iterate over names and values, given `entries`. */
export class Pairs {
  /** @returns {Generator<[string, string]>} */
  *entries() {}

  *keys() {
    for (const [name] of this) yield name;
  }

  *values() {
    for (const [, value] of this) yield value;
  }

  [Symbol.iterator]() {
    return this.entries();
  }

  /**
   * @param {(value: string, name: string, pairs: this) => void} callback
   * @param {unknown} [self]
   */
  forEach(callback, self) {
    for (const [name, value] of this) callback.call(self, value, name, this);
  }
}
