// The calls that are made again on each new link: live provisions, tails and subscriptions to a state.

import { hasCode } from "./errors.js";
import { DISPOSE, disposers, handlerOf, Pending, Remote } from "./handles.js";
import { functionsOf } from "./members.js";
import { serve } from "./serve.js";
import { isPlainObject, lend, lower } from "./values.js";

/** @typedef {import("./connection.js").Connection} Connection */
/** @typedef {import("./handles.js").Barrier} Barrier */
/** @typedef {import("./link.js").Link} Link */

/** A call that stands until it is ended here, or the server lets go of the function in it. */
class Standing {
  /**
   * What the latest call returned.
   * @type {any}
   */
  result;
  dropped = false;
  #connection;
  #call;

  /**
   * @param {Connection} connection
   * @param {(link: Link, released: () => void) => Promise<unknown>} call
   */
  constructor(connection, call) {
    this.#connection = connection;
    this.#call = call;
  }

  /** @param {Link} link */
  #renew = async (link) => {
    let state = "calling";
    // A link that ends releases everything, and a call that fails releases what it was given.
    this.result = await this.#call(link, () => {
      if (link.error) return;
      if (state === "standing") this.drop();
      state = "released";
    });
    if (state === "released") this.drop();
    else state = "standing";
  };

  /** @param {Barrier} barrier */
  async start(barrier) {
    const link = await this.#connection.ready(barrier);
    await this.#renew(link);
    if (!this.dropped) this.#connection.standing.add(this.#renew);
  }

  drop() {
    this.dropped = true;
    this.#connection.standing.delete(this.#renew);
  }

  /**
   * Returns the object that ends the call, by its method or by disposal.
   * @param {"revoke" | "dispose"} method
   * @param {() => void} [ending]
   */
  ender(method, ending) {
    const end = async (/** @type {Barrier} */ barrier) => {
      this.drop();
      ending?.();
      // A tail ends with its link, and an entry stays.
      if (method === "dispose" && this.#connection.link?.error) {
        this.#connection
          .ready()
          .then(() => this.result.dispose())
          .catch(() => {}); // It may be under way again.
        return;
      }
      const link = await this.#connection.ready(barrier);
      await /** @type {Remote} */ (handlerOf(this.result)).at([method]).callOn(link, []);
    };
    return { [method]: () => end(this.#connection.barrier), [DISPOSE]: end, ...disposers(this.#connection, end) };
  }
}

/**
 * @param {Remote} remote
 * @param {any[]} args
 * @param {Barrier} barrier
 * @returns {Promise<unknown>}
 */
export async function provide(remote, [provision, ...rest], barrier) {
  const { connection } = remote;
  let { capability, ...options } = provision ?? {};
  if (capability instanceof Promise || handlerOf(capability) instanceof Pending) capability = await capability;
  const isAddress = isPlainObject(capability) && typeof capability.type === "string";
  if (Object(capability) !== capability || handlerOf(capability) || isAddress) {
    return remote.call([{ ...options, capability }, ...rest], barrier);
  }
  const declared = options.members ? [] : functionsOf(capability);
  if (declared.length > 0) options.members = declared.map((name) => ({ name }));
  // The server gives a member's dotted name as one segment.
  const split = (/** @type {string[]} */ path) =>
    declared.length > 0 ? path.flatMap((name) => name.split(".")) : path;
  const standing = new Standing(connection, async (link, released) => {
    const call = lend(connection, ({ path, args }) => serve(capability, split(path), args), released);
    const made = { ...lower(connection, options), capability: { call } };
    try {
      const provision = await remote.callOn(link, [made, ...lower(connection, rest)]);
      // The provision's handle has its id. With that, the entry is made again only if it is still this one.
      options.resumes ??= /** @type {Remote} */ (handlerOf(provision)).path[1];
      return provision;
    } catch (error) {
      if (!options.resumes || !hasCode(error, "CONFLICT")) throw error;
      standing.drop();
      return standing.result;
    }
  });
  await standing.start(barrier);
  return standing.ender("revoke");
}

/**
 * Makes a call whose last argument is called back. A tail goes on after the last event that it was given.
 * @param {Remote} remote
 * @param {any[]} args
 * @param {Barrier} barrier
 * @returns {Promise<unknown>}
 */
export async function feed(remote, args, barrier) {
  const { connection } = remote;
  const callback = args.at(-1);
  let before = args.slice(0, -1);
  if (remote.path.at(-1) === "tail" && before[0]?.fromNow) {
    // Now is fixed here, so that a new link misses nothing. A provider's own `tail` may have no head.
    const head = new Remote(connection, { context: remote.name.context, path: remote.path.with(-1, "headOffset") });
    const isStream = remote.path.includes("streams") || remote.path.at(-2) === "stream";
    if (isStream) before = [{ ...before[0], afterOffset: await head.call([], barrier), fromNow: undefined }];
  }
  /** @type {Promise<unknown>} */
  let turn = Promise.resolve();
  let disposed = false;
  const deliver = (/** @type {any[]} */ ...given) => {
    const afterOffset = remote.path.at(-1) === "tail" ? given[0]?.at?.(-1)?.offset : undefined;
    if (afterOffset) before = [{ ...before[0], afterOffset, fromNow: undefined }];
    // A call from a link that has ended may still be running.
    const delivered = turn.then(() => (disposed ? undefined : callback(...given)));
    turn = delivered.catch(() => standing.drop());
    return delivered;
  };
  const standing = new Standing(connection, (link, released) =>
    remote.callOn(link, [...lower(connection, before), lend(connection, deliver, released)]),
  );
  await standing.start(barrier);
  const result = handlerOf(standing.result);
  if (result instanceof Remote && result.name.live && result.name.disposable) {
    return standing.ender("dispose", () => {
      disposed = true;
    });
  }
  // It is a provider's method of the same name, and calls are never made twice.
  standing.drop();
  return standing.result;
}
