// The two proxies that a script calls through: a handle or another session's live value, and the promise
// of a call, on which further calls can be made before it has settled.

import { enqueue, here, holdCallsFor } from "./calls.js";
import { encode, encodePlain, isPlainObject } from "./codec.js";
import { blame } from "./errors.js";
import { define, host, INSPECT, TO_WIRE } from "./host.js";

/** @typedef {import("./calls.js").Site} Site */
/** @typedef {import("./host.js").Encoded} Encoded */
/** @template R @typedef {(target: unknown, key: string | symbol) => R} KeyTrap */
/** @typedef {(target: unknown, self: unknown, args: unknown[]) => unknown} ApplyTrap */

const HANDLER = Symbol("handler");
const target = () => {};
const KEPT_MEMBERS = 12;
const KEPT_DEPTH = 3;
/** @type {string[]} */
const NO_PATH = [];

/** @param {any} value */
export function remoteOf(value) {
  const handler = typeof value === "function" ? value[HANDLER] : undefined;
  return handler instanceof Remote ? handler : undefined;
}

/** @param {any} value */
export function pendingOf(value) {
  const handler = typeof value === "function" ? value[HANDLER] : undefined;
  return handler instanceof Pending ? handler : undefined;
}

// Promise.all and its like pass each item through this. Left as a proxy, each call would cost them a promise and a job more.
const { resolve } = Promise;
define(
  Promise,
  "resolve",
  {
    /** @param {unknown} value */
    resolve(value) {
      return resolve.call(this, pendingOf(value)?.settled() ?? value);
    },
  }.resolve,
);

/** What the two proxies share. Its methods get, set, apply and getPrototypeOf are traps. */
class Chain {
  /** @returns {any} */
  proxy() {
    return new Proxy(target, this);
  }

  /** @type {KeyTrap<unknown>} */
  get(_, key) {
    switch (key) {
      case HANDLER:
        return this;
      case INSPECT:
      case Symbol.toPrimitive:
      case "toString":
      case "toLocaleString":
      case "valueOf":
      case "toJSON":
        return () => String(this);
    }
    return undefined;
  }

  /** @type {KeyTrap<boolean>} */
  set(_, key) {
    throw new TypeError(`cannot set ${String(key)} on ${this}`);
  }

  /**
   * Returns the method that a `using` block calls.
   * @param {symbol} key
   * @param {(site: Site) => Promise<unknown>} dispose
   */
  disposer(key, dispose) {
    if (key === Symbol.dispose) return () => holdCallsFor(dispose(here()));
    if (key === Symbol.asyncDispose) return () => dispose(here()).then(() => {});
    return undefined;
  }
}

/** A path under a context or under a live value. */
export class Remote extends Chain {
  /**
   * The first members that were asked for. Loops and stored code ask for the same ones again and again.
   * @type {Map<string, unknown> | undefined}
   */
  #members;

  /**
   * @param {string} context Empty for a live value.
   * @param {string} live Empty for a handle.
   * @param {string[]} path
   * @param {boolean} disposable
   */
  constructor(context, live, path, disposable) {
    super();
    this.context = context;
    this.live = live;
    this.path = path;
    this.disposable = disposable;
    /** The path as JSON, once it has been called. */
    this.pathText = "";
  }

  /** @param {string[]} rest */
  at(rest) {
    return rest.length === 0 ? this : new Remote(this.context, this.live, this.path.concat(rest), false);
  }

  /**
   * @override
   * @type {KeyTrap<unknown>}
   */
  get(_, key) {
    const own = this.#members?.get(/** @type {string} */ (key)) ?? super.get(_, key);
    if (own) return own;
    if (typeof key === "symbol") {
      return this.disposable ? this.disposer(key, (site) => this.dispose(site)) : undefined;
    }
    if (key === "then" || key === "constructor" || key === "__proto__") return undefined;
    const member = this.at([key]).proxy();
    this.#members ??= new Map();
    if (this.#members.size < KEPT_MEMBERS && this.path.length < KEPT_DEPTH) this.#members.set(key, member);
    return member;
  }

  /** @type {ApplyTrap} */
  apply(_, _this, args) {
    return new Proxy(target, new Pending(this.invoke(args, here()), NO_PATH));
  }

  /** @param {Site} site */
  dispose(site) {
    return this.at(["dispose"]).invoke([], site);
  }

  /**
   * @param {unknown[]} args
   * @param {Site} site
   * @param {Encoded[]} [snapshot] The encoding that the arguments had when the call was made.
   * @returns {Promise<unknown>}
   */
  invoke(args, site, snapshot) {
    try {
      const last = this.path[this.path.length - 1];
      if (last === "fetch" && this.context && this.path.slice(0, -1).every((segment) => segment === "parent")) {
        return host.load("web/http.js").fetchThrough(args, (request, signal) => {
          return this.#send(encode([request], false), site, signal);
        });
      }
      if (last === "provideCapability" && isPlainObject(args[0])) {
        const provision = { ...args[0], capability: asCapability(args[0].capability) };
        return this.#send(encode([provision, ...args.slice(1)], false), site);
      }
      const plain = snapshot ?? encodePlain(args);
      return plain && !site.barrier ? enqueue(this, plain, site) : this.#send(plain ?? encode(args, false), site);
    } catch (error) {
      return Promise.reject(blame(error, site.error));
    }
  }

  /**
   * @param {Encoded[] | Promise<Encoded[]>} encoded
   * @param {Site} site
   * @param {import("./web/abort.js").AbortSignal} [signal]
   */
  #send(encoded, site, signal) {
    if (Array.isArray(encoded) && !site.barrier) return enqueue(this, encoded, site, signal);
    return Promise.all([encoded, site.barrier])
      .then(([texts]) => enqueue(this, texts, site, signal))
      .catch((error) => Promise.reject(blame(error, site.error)));
  }

  /** @override */
  toString() {
    const path = this.path.map((name) => (/^[A-Za-z_$][\w$]*$/.test(name) ? `.${name}` : `[${JSON.stringify(name)}]`));
    return this.context ? `[Handle itx${path.join("")} of ${this.context}]` : `[Live value${path.join("")}]`;
  }
}

/**
 * Returns what to send for a capability that is being provided: one live value, unless it is a handle
 * or an address.
 * @param {any} capability
 * @returns {unknown}
 */
function asCapability(capability) {
  if (capability instanceof Promise) return capability.then(asCapability);
  if (typeof capability !== "object" || capability === null) return capability;
  if (isPlainObject(capability) && typeof capability.type === "string") return capability;
  return new OneLiveValue(capability);
}

class OneLiveValue {
  /** @param {object} target */
  constructor(target) {
    this.target = target;
  }

  /** @param {import("./codec.js").Encoder} encoder */
  [TO_WIRE](encoder) {
    return encoder.live(this.target, undefined);
  }
}

/** @type {Record<"then" | "catch" | "finally", (this: any, first: unknown, second: unknown) => unknown>} */
const promiseMethods = {
  // biome-ignore lint/suspicious/noThenProperty: a call is awaited through it.
  then(fulfilled, rejected) {
    return this[HANDLER].settled().then(fulfilled, rejected);
  },
  catch(rejected) {
    return this[HANDLER].settled().catch(rejected);
  },
  finally(either) {
    return this[HANDLER].settled().finally(either);
  },
};

/** A path under the result of a call. */
class Pending extends Chain {
  /**
   * @param {Promise<unknown>} promise
   * @param {string[]} path
   */
  constructor(promise, path) {
    super();
    this.promise = promise;
    this.path = path;
  }

  settled() {
    if (this.path.length === 0) return this.promise;
    const call = new Error();
    return this.promise.then((result) => follow(result, this.path, call));
  }

  /**
   * @override
   * @type {KeyTrap<unknown>}
   */
  get(_, key) {
    if (key === HANDLER) return this;
    if (key === "then" || key === "catch" || key === "finally") return promiseMethods[key];
    if (key === "constructor") return Promise;
    const own = super.get(_, key);
    if (own) return own;
    if (typeof key === "string") return new Pending(this.promise, this.path.concat([key])).proxy();
    return this.disposer(key, async (site) => {
      // A failed call made nothing to dispose of, and its error belongs to whoever awaits it.
      const remote = remoteOf(await this.settled().catch(() => {}));
      if (remote?.disposable) await remote.dispose(site);
    });
  }

  getPrototypeOf() {
    return Promise.prototype;
  }

  /** @type {ApplyTrap} */
  apply(_, _this, args) {
    const { path } = this;
    const site = here();
    const snapshot = encodePlain(args);
    const result = this.promise.then((first) => {
      const whole = remoteOf(first);
      if (whole) return whole.at(path).invoke(args, site, snapshot);
      const method = follow(first, path, site.error);
      const remote = remoteOf(method);
      if (remote) return remote.invoke(args, site, snapshot);
      if (typeof method === "function")
        return Reflect.apply(method, follow(first, path.slice(0, -1), site.error), args);
      throw blame(new TypeError(`${["the call's result", ...path].join(".")} is not a function`), site.error);
    });
    return new Pending(result, NO_PATH).proxy();
  }

  /** @override */
  toString() {
    return "[Promise of a call: await it]";
  }
}

/**
 * @param {any} value
 * @param {string[]} path
 * @param {Error} call
 */
function follow(value, path, call) {
  try {
    return path.reduce((holder, key) => holder[key], value);
  } catch (error) {
    throw blame(error, call);
  }
}
