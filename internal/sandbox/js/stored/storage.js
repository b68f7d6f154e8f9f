// A stateful object's `ctx.storage`. Every operation is synchronous underneath, so no other call can come
// between a read and the write that follows its await.

import { cause } from "../calls.js";
import { bytesOf } from "../codec.js";
import { log } from "../console.js";
import { host } from "../host.js";
import { setTimer } from "../timers.js";
import { deserialize, serialize } from "./serial.js";

/** @typedef {import("../host.js").Cell} Cell */
/** @typedef {{ start?: string, startAfter?: string, end?: string, prefix?: string, reverse?: boolean, limit?: number }} Range */
/** @template R @typedef {(query: string, ...parameters: (string | number)[]) => R} Query */
/** @typedef {ReturnType<typeof host.sql>} Result */

/** @type {{ cause: unknown } | undefined} The call whose asynchronous transaction is open. */
let holder;

const isHeld = () => holder !== undefined && holder.cause !== cause;

/** Keeps another call's changes out of a transaction, which may yet be undone. */
function checkFree() {
  if (isHeld())
    throw new Error("another call's transaction is open; use transaction() or an asynchronous method, which wait");
}

/** @type {Query<Result>} Runs SQL that may use savepoints and the key-value table. */
function own(query, ...parameters) {
  checkFree();
  return host.sql(true, query, ...parameters);
}

class Cursor {
  #rows;
  #next = 0;

  /** @param {Result} result */
  constructor([columns, rows, written]) {
    this.#rows = rows;
    this.columnNames = columns;
    this.rowsRead = rows.length;
    this.rowsWritten = written;
  }

  /** @returns {IteratorResult<Record<string, Cell>>} */
  next() {
    return this.#next < this.#rows.length ? { done: false, value: this.#take() } : { done: true, value: undefined };
  }

  #take() {
    const row = this.#rows[this.#next++];
    const names = this.columnNames;
    /** @type {Record<string, Cell>} */
    let record = {};
    for (let i = 0; i < names.length; i++) {
      if (names[i] === "__proto__") record = { ...record, [names[i]]: row[i] };
      else record[names[i]] = row[i];
    }
    return record;
  }

  [Symbol.iterator]() {
    return this;
  }

  toArray() {
    const records = [];
    while (this.#next < this.#rows.length) records.push(this.#take());
    return records;
  }

  one() {
    const left = this.#rows.length - this.#next;
    if (left === 1) return this.#take();
    throw new Error(`Expected exactly one result from SQL query, but got ${left ? "multiple" : "no"} results.`);
  }

  *raw() {
    while (this.#next < this.#rows.length) yield this.#rows[this.#next++];
  }
}

/** @param {unknown} binding */
function parameterOf(binding) {
  if (binding === null || binding === undefined || typeof binding === "number") return binding;
  return binding instanceof ArrayBuffer || ArrayBuffer.isView(binding)
    ? bytesOf(binding)
    : String(binding).toWellFormed();
}

const sql = {
  /**
   * @param {string} query
   * @param {unknown[]} bindings
   */
  exec(query, ...bindings) {
    checkFree();
    for (let i = 0; i < bindings.length; i++) bindings[i] = parameterOf(bindings[i]);
    return new Cursor(host.sql(false, String(query), ...bindings));
  },
  get databaseSize() {
    return own("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[1][0][0];
  },
};

let hasTable = false;

/** @type {Query<Result>} */
function onTable(query, ...parameters) {
  if (!hasTable) own("CREATE TABLE IF NOT EXISTS _cf_KV (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID");
  hasTable = true;
  return own(query, ...parameters);
}

/** @param {unknown} key */
const keyOf = (key) => String(key).toWellFormed();

/** @type {Query<[string, unknown][]>} */
function entries(query, ...parameters) {
  const [, rows] = onTable(`SELECT key, value FROM _cf_KV WHERE ${query}`, ...parameters);
  return rows.map(([key, text]) => [String(key), deserialize(String(text))]);
}

const kv = {
  /** @param {string} key */
  get: (key) => entries("key = ?", keyOf(key))[0]?.[1],
  /**
   * @param {string} key
   * @param {unknown} value
   */
  put(key, value) {
    if (value === undefined) throw new TypeError("put() called with undefined value.");
    onTable("INSERT OR REPLACE INTO _cf_KV VALUES (?, ?)", keyOf(key), serialize(value));
  },
  /** @param {string} key */
  delete: (key) => onTable("DELETE FROM _cf_KV WHERE key = ?", keyOf(key))[2] > 0,
  /** @param {Range} [range] */
  list({ start, startAfter, end, prefix, reverse, limit } = {}) {
    if (limit !== undefined && !(limit > 0)) throw new TypeError("List limit must be positive.");
    // No text has the byte FF, so that comes after every key with the prefix.
    const bounds = Object.entries({
      "key >= ?": start,
      "key > ?": startAfter,
      "key < ?": end,
      "? <= key": prefix,
      "key < ? || CAST(x'ff' AS TEXT)": prefix,
    }).filter(([, key]) => key !== undefined);
    const where = bounds.map(([test]) => test).join(" AND ") || "TRUE";
    const keys = bounds.map(([, key]) => keyOf(key));
    const order = reverse ? "DESC" : "ASC";
    return entries(`${where} ORDER BY key ${order} LIMIT ?`, ...keys, Math.trunc(limit ?? -1)).values();
  },
};

let savepoints = 0;

/** Starts a transaction, and returns the function that ends it. */
function begin() {
  const alarm = host.alarm();
  own("SAVEPOINT s");
  savepoints++;
  return (/** @type {boolean} */ keep) => {
    savepoints--;
    if (!keep) {
      host.sql(true, "ROLLBACK TO s");
      host.alarm(alarm);
      hasTable = false;
    }
    host.sql(true, "RELEASE s");
  };
}

/**
 * @template T
 * @param {() => T} callback
 */
function transactionSync(callback) {
  const end = begin();
  let keep = false;
  try {
    const result = callback();
    keep = true;
    return result;
  } finally {
    end(keep);
  }
}

/**
 * Returns a function that first waits for another call's transaction. A timer wakes it, so that it goes on as its own call.
 * @template {unknown[]} A
 * @template R
 * @param {(...args: A) => R} operation
 */
const whenFree =
  (operation) =>
  async (/** @type {A} */ ...args) => {
    while (isHeld()) await new Promise((resolve) => setTimer(resolve, 2, [], false));
    return operation(...args);
  };

/** Runs a callback that may await. Nothing is stored until it ends, and nothing of it if it throws or rolls back. */
export const transact = whenFree(async (/** @type {(transaction: object) => unknown} */ callback) => {
  const outer = holder;
  if (!outer) host.holdCommits(true);
  holder = { cause };
  const end = begin();
  let keep = true;
  const rollback = () => {
    keep = false;
  };
  try {
    return await callback({ ...operations, rollback });
  } catch (error) {
    rollback();
    throw error;
  } finally {
    end(keep);
    holder = outer;
    if (!outer) host.holdCommits(false);
  }
});

/** The alarm's handler is running, and has not set or deleted the alarm. */
let ringing = false;

/** @param {number} at 0 for none. */
function changeAlarm(at) {
  ringing = false;
  host.alarm(at);
}

/**
 * Runs the alarm's handler, if the alarm is still set for that time, and then deletes the alarm.
 * @param {number} at
 * @param {() => unknown} handler
 */
export async function ring(at, handler) {
  if (host.alarm() !== at) return;
  ringing = true;
  try {
    await handler();
    if (ringing) host.alarm(0);
  } catch (error) {
    log("error", ["The alarm failed:", error]); // It has no caller to see that.
    throw error;
  } finally {
    ringing = false;
  }
}

const operations = {
  get: whenFree((/** @type {string | string[]} */ keys) => {
    if (!Array.isArray(keys)) return kv.get(keys);
    return new Map(entries("key IN (SELECT value FROM json_each(?)) ORDER BY key", JSON.stringify(keys.map(keyOf))));
  }),
  put: whenFree((/** @type {string | Record<string, unknown>} */ key, /** @type {unknown} */ value) => {
    if (typeof key !== "object") return kv.put(key, value);
    transactionSync(() => {
      for (const entry of Object.entries(key)) if (entry[1] !== undefined) kv.put(...entry);
    });
  }),
  delete: whenFree((/** @type {string | string[]} */ keys) =>
    Array.isArray(keys) ? keys.filter((key) => kv.delete(key)).length : kv.delete(keys),
  ),
  list: whenFree((/** @type {Range | undefined} */ range) => new Map(kv.list(range))),
  deleteAll: whenFree(() => {
    if (savepoints > 0) throw new Error("deleteAll cannot be called within a transaction");
    host.clearStorage();
    hasTable = false;
    changeAlarm(0);
  }),
  getAlarm: whenFree(() => (ringing ? null : host.alarm() || null)),
  setAlarm: whenFree((/** @type {number | Date} */ when) => {
    if (!(Number(when) > 0)) throw new TypeError("an alarm's time must be a Date, or milliseconds since 1970");
    const at = Math.max(Math.trunc(Number(when)), Date.now());
    // The host tells alarms apart by their times.
    changeAlarm(ringing && at === host.alarm() ? at + 1 : at);
  }),
  deleteAlarm: whenFree(() => changeAlarm(0)),
};

export const storage = {
  ...operations,
  sql,
  kv,
  transactionSync,
  /** No reply or call leaves before the writes that came before it are stored, so there is nothing to wait for. */
  async sync() {},
};
