// The two proxies that a client calls through: a handle or a live value, and the promise of a call.

import { fetchThrough } from "./fetch.js";
import { fits } from "./link.js";
import { feed, provide } from "./standing.js";
import { isPlain, lower, receive } from "./values.js";

/** @typedef {import("./connection.js").Connection} Connection */
/** @typedef {import("./link.js").Link} Link */
/** @typedef {Promise<unknown> | undefined} Barrier */
/** @typedef {{ link: Link, promise: any }} Sent A call on the wire. */

const HANDLER = Symbol("handler");
const INSPECT = Symbol.for("nodejs.util.inspect.custom");

/** Calls that the SDK has a part in, and names that a stub keeps for itself. Neither can be pipelined. */
const NOT_PIPELINED = new Set(["fetch", "provideCapability", "tail", "subscribe", "map", "dup", "onRpcBroken"]);

/**
 * @param {any} value
 * @returns {Remote | Pending | undefined}
 */
export function handlerOf(value) {
  return typeof value === "function" ? value[HANDLER] : undefined;
}

/** What the two proxies share. */
class Chain {
  /**
   * @param {Connection} connection
   * @param {((barrier: Barrier) => Promise<unknown>) | undefined} dispose
   */
  constructor(connection, dispose) {
    this.connection = connection;
    this.dispose = dispose;
  }

  /**
   * @this {Remote | Pending}
   * @returns {any}
   */
  proxy() {
    const show = () => this.toString();
    // Node.js inspects the target of a proxy, and not the proxy.
    const target = Object.assign(() => {}, { [INSPECT]: show });
    return new Proxy(target, {
      apply: (_, _this, args) => this.invoke(args, this.connection.barrier).proxy(),
      get: (_, key) => {
        if (key === HANDLER) return this;
        if (key === Symbol.toPrimitive || key === "toString" || key === "valueOf" || key === "toJSON") return show;
        if (typeof key === "symbol") return this.dispose && disposers(this.connection, this.dispose)[key];
        return key in Object.prototype ? undefined : this.member(key);
      },
      has: (_, key) => Boolean(this.dispose) && (key === Symbol.dispose || key === Symbol.asyncDispose),
      set: (_, key) => {
        throw new TypeError(`cannot set ${String(key)} on ${this}`);
      },
    });
  }
}

/**
 * Returns the methods that `using` calls.
 * @param {Connection} connection
 * @param {(barrier: Barrier) => Promise<unknown>} dispose
 * @returns {Record<symbol, () => unknown>}
 */
export function disposers(connection, dispose) {
  return {
    [Symbol.dispose]: () => connection.holdCallsFor(dispose(connection.barrier)),
    [Symbol.asyncDispose]: async () => void (await dispose(connection.barrier)),
  };
}

/** A path under a context or under a live value. */
export class Remote extends Chain {
  /**
   * @param {Connection} connection
   * @param {import("./link.js").Name} name
   * @param {(barrier: Barrier) => Promise<unknown>} [dispose]
   */
  constructor(connection, name, dispose) {
    super(connection, dispose);
    this.name = name;
    this.path = name.path ?? [];
    if (name.disposable)
      this.dispose = (/** @type {Barrier} */ barrier) => this.at(["dispose"]).invoke([], barrier).promise;
  }

  /**
   * @param {string[]} rest
   * @returns {Remote}
   */
  at(rest) {
    const { context, live } = this.name;
    return rest.length === 0 ? this : new Remote(this.connection, { context, live, path: [...this.path, ...rest] });
  }

  /** @param {string} key */
  member(key) {
    return key === "then" ? undefined : this.at([key]).proxy();
  }

  /**
   * @param {any[]} args
   * @param {Barrier} barrier
   * @returns {Pending}
   */
  invoke(args, barrier) {
    const { connection, path } = this;
    const verb = this.name.live ? undefined : path.at(-1);
    try {
      if (verb === "provideCapability") return new Pending(connection, provide(this, args, barrier));
      if (verb === "fetch" && path.slice(0, -1).every((segment) => segment === "parent")) {
        return new Pending(connection, fetchThrough(this, args, barrier));
      }
      if ((verb === "tail" || verb === "subscribe") && typeof args.at(-1) === "function") {
        return new Pending(connection, feed(this, args, barrier));
      }
      const { link } = connection;
      if (!link || link.error || barrier) return new Pending(connection, this.call(args, barrier));
      return Pending.of(connection, { link, promise: link.send(this.name, lower(connection, args)) });
    } catch (error) {
      return new Pending(connection, Promise.reject(error));
    }
  }

  /**
   * Makes a call once there is a link.
   * @param {unknown[]} args
   * @param {Barrier} barrier
   */
  async call(args, barrier) {
    const lowered = lower(this.connection, args);
    return this.callOn(await this.connection.ready(barrier), lowered);
  }

  /**
   * @param {Link} link
   * @param {unknown[]} lowered
   */
  async callOn(link, lowered) {
    return receive(this.connection, link.settle(link.send(this.name, lowered)));
  }

  /** @override */
  toString() {
    return `[${this.name.live ? "Live value" : "Handle"} ${["itx", ...this.path].join(".")}]`;
  }
}

/** A path under the result of a call. */
export class Pending extends Chain {
  /**
   * @param {Connection} connection
   * @param {Promise<any>} promise
   * @param {string[]} [path]
   * @param {{ sent?: Sent }} [wire] Has the call for as long as its answer cannot have come.
   */
  constructor(connection, promise, path = [], wire = {}) {
    super(connection, async (barrier) => {
      // A failed call made nothing to dispose of, and its error belongs to whoever awaits it.
      const result = await this.settled().catch(() => {});
      await (handlerOf(result)?.dispose ?? result?.[DISPOSE])?.(barrier);
    });
    this.promise = promise;
    this.path = path;
    this.wire = wire;
  }

  /**
   * @param {Connection} connection
   * @param {Sent} sent
   * @param {Promise<unknown>} [promise] The call's result, if that is not just its answer.
   */
  static of(connection, sent, promise = receive(connection, sent.link.settle(sent.promise))) {
    /** @type {{ sent?: Sent }} */
    const wire = { sent };
    queueMicrotask(() => delete wire.sent);
    return new Pending(connection, promise, [], wire);
  }

  /** @returns {Promise<any>} */
  settled() {
    return this.path.length === 0 ? this.promise : this.promise.then((result) => follow(result, this.path));
  }

  /**
   * @param {string} key
   * @returns {unknown}
   */
  member(key) {
    if (key === "then" || key === "catch" || key === "finally") {
      return (/** @type {any} */ first, /** @type {any} */ second) =>
        /** @type {any} */ (this.settled())[key](first, second);
    }
    return new Pending(this.connection, this.promise, [...this.path, key], this.wire).proxy();
  }

  /**
   * Sends the call at once if it can. Should the path lead to a method of data, such as a Response's `json`,
   * the door has nothing to call, and the method runs here.
   * @param {any[]} args
   * @param {Barrier} barrier
   * @returns {Pending}
   */
  invoke(args, barrier) {
    const { connection, path } = this;
    const plain = isPlain(args) && fits(args);
    const copy = plain ? structuredClone(args) : args;
    const first = plain && !barrier && !path.some((key) => NOT_PIPELINED.has(key)) ? this.wire.sent : undefined;
    const sent = first && { link: first.link, promise: follow(first.promise, path)(...lower(connection, args)) };
    const answer = sent && receive(connection, sent.link.settle(sent.promise));
    answer?.catch(() => {});

    const result = this.promise.then((value) => {
      let holder;
      for (let i = 0; ; i++) {
        const remote = handlerOf(value);
        if (remote instanceof Remote) return answer ?? remote.at(path.slice(i)).invoke(copy, barrier).promise;
        if (i === path.length) break;
        [holder, value] = [value, value[path[i]]];
      }
      if (typeof value === "function") return Reflect.apply(value, holder, copy);
      throw new TypeError(`${["the call's result", ...path].join(".")} is not a function`);
    });
    return sent ? Pending.of(connection, sent, result) : new Pending(connection, result);
  }

  /** @override */
  toString() {
    return "[Promise of a call: await it]";
  }
}

/** The method by which a provision or a feed of the SDK's own is disposed of, after a given barrier. */
export const DISPOSE = Symbol("dispose");

/**
 * @param {any} value
 * @param {string[]} path
 */
function follow(value, path) {
  return path.reduce((holder, key) => holder[key], value);
}
