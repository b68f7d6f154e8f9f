// One loaded instance of stored code: a stateless worker, or a stateful object.

import { codedError, describe } from "../errors.js";
import { Remote } from "../handles.js";
import { define, host } from "../host.js";
import { replay } from "../live.js";
import { fail } from "../main.js";
import { env, waitUntil } from "./workers.js";

/** @typedef {{ export: string, props?: string, object?: string }} Config The Worker of the frame package. */
/** @typedef {(path: string[], args: unknown[]) => unknown} Answer */

/** The names by which the parent calls the instance itself. */
const MAIN = "";
const ALARM = "alarm";

const BOOKMARKS = "getCurrentBookmark getBookmarkForTime onNextSessionRestoreBookmark";
const SOCKETS = "acceptWebSocket getWebSockets setWebSocketAutoResponse getWebSocketAutoResponse getTags";

/** @type {Set<Promise<unknown>>} Calls wait until there are none. */
const blocks = new Set();

/** Holds calls back until the callback has finished. If it fails, the instance ends. */
const block = (/** @type {() => unknown} */ callback) => {
  const done = (async () => callback())();
  /** @type {Promise<unknown>} */
  const over = done.then(
    () => blocks.delete(over),
    (error) => {
      fail(describe(error));
      return new Promise(() => {});
    },
  );
  blocks.add(over);
  return done;
};

/** @type {(answer: () => unknown) => unknown} */
const unblocked = (answer) => (blocks.size === 0 ? answer() : Promise.all(blocks).then(() => unblocked(answer)));

/**
 * Starts to evaluate the code, and returns what answers the parent's calls.
 * @param {string} home The context that the code was provided in.
 * @param {Config} config
 * @returns {Map<string, Answer>}
 */
export function load(home, config) {
  const handle = new Remote(home, "", [], false).proxy();
  // A real promise is the quickest to await. What it lacks, it takes from the handle.
  const chained = new Proxy(Promise.prototype, { get: (own, key) => Reflect.get(key in own ? own : handle, key) });
  const promised = Object.setPrototypeOf(Promise.resolve(handle), chained);
  define(promised, "constructor", Promise); // Each await asks for it.
  env.ITX = { get: () => promised };

  /** @type {{ call: Answer, alarm?: Answer }} */
  let entry;
  block(async () => {
    host.compile();
    await host.evaluate();
    const exported = host.exports()[config.export];
    entry = config.object ? objectOf(exported, config.object) : { call: workerOf(exported, config.props) };
  }).catch(() => {}); // It has ended the instance.
  return new Map([
    [MAIN, (path, args) => (blocks.size === 0 ? entry.call(path, args) : unblocked(() => entry.call(path, args)))],
    [ALARM, (path, args) => unblocked(() => entry.alarm?.(path, args))],
  ]);
}

function passThroughOnException() {}

/** @param {unknown} exported */
function isClass(exported) {
  return typeof exported === "function" && Object.getOwnPropertyDescriptor(exported, "prototype")?.writable === false;
}

/**
 * @param {any} exported
 * @param {string} [props]
 * @returns {Answer}
 */
function workerOf(exported, props = "{}") {
  const context = () => ({ props: host.parseExact(props), waitUntil, passThroughOnException });
  if (isClass(exported)) return (path, args) => replay(new exported(context(), env), undefined, path, args, true);
  if (Object(exported) !== exported) {
    throw codedError({ code: "BAD_REQUEST", message: "a worker's export must be a class, an object or a function" });
  }
  // As on workerd, a plain object's method gets the bindings after its one argument.
  return (path, args) => {
    const bound = path.length === 1 && args.length <= 1 && !exported.call;
    return replay(exported, undefined, path, bound ? [args[0], env, context()] : args, false);
  };
}

/**
 * @param {any} exported
 * @param {string} id
 * @returns {{ call: Answer, alarm: Answer }}
 */
function objectOf(exported, id) {
  if (!isClass(exported))
    throw codedError({ code: "BAD_REQUEST", message: "a stateful object's export must be a class" });
  const { storage, ring, transact } = host.load("stored/storage.js");
  const { unsupported } = host.load("web/unsupported.js");
  /** @param {(transaction: object) => unknown} callback Other calls wait for it, and its failure does not end the instance. */
  const transaction = (callback) => {
    const done = transact(callback);
    block(() => done.catch(() => {}));
    return done;
  };
  const ctx = {
    id: { name: id, toString: () => id, equals: (/** @type {unknown} */ other) => String(other) === id },
    storage: Object.assign(storage, { transaction }, unsupported("ctx.storage", BOOKMARKS)),
    ...unsupported("ctx", SOCKETS),
    waitUntil,
    blockConcurrencyWhile: block,
    abort(reason = "the object was aborted") {
      const error = new Error(reason);
      fail(describe(error));
      throw error;
    },
  };
  const object = new exported(ctx, env);
  return {
    call(path, args) {
      if (path[0] === "alarm")
        throw codedError({ code: "NOT_FOUND", message: "only the host calls an object's alarm" });
      return replay(object, undefined, path, args, true);
    },
    alarm: (_, [at, retryCount]) => ring(Number(at), () => object.alarm?.({ retryCount, isRetry: retryCount !== 0 })),
  };
}
