// The connection that a client's handles share: one link after another, and what must be done again on each.

import { hasCode, isTransient, itxError } from "./errors.js";
import { Link } from "./link.js";
import { sleep } from "./sleep.js";

/** @typedef {import("../itx.js").ItxError} ItxError */
/** @typedef {(link: Link) => Promise<unknown>} Renew */

const FIRST_DELAY_MS = 50;
const LONGEST_DELAY_MS = 2000;
/** The longest that a disposal holds up what follows it. */
const DISPOSE_MS = 5000;

export class Connection {
  /**
   * The link that calls can use now.
   * @type {Link | undefined}
   */
  link;
  /**
   * Settles when the disposals so far are done, so that the call after a `using` block finds its provision gone.
   * @type {Promise<unknown> | undefined}
   */
  barrier;
  /**
   * What is done again on each new link, in the order in which it was first done.
   * @type {Set<Renew>}
   */
  standing = new Set();

  /** @type {Set<(outcome: Link | ItxError) => void>} */
  #waiting = new Set();
  #closing = new AbortController();
  #running = false;
  #url;
  #token;
  #options;

  /**
   * @param {string} url
   * @param {string | (() => string | Promise<string>)} token
   * @param {import("../index.js").ConnectOptions} options
   */
  constructor(url, token, options) {
    this.#url = url;
    this.#token = token;
    this.#options = options;
    this.#run();
  }

  /** Returns the socket's URL and a token, for a request to another door of the same server. */
  async credentials() {
    this.#closing.signal.throwIfAborted();
    return { url: this.#url, token: typeof this.#token === "function" ? await this.#token() : this.#token };
  }

  /**
   * Returns the link, once there is one.
   * @param {Promise<unknown>} [barrier] What to wait for first.
   * @returns {Promise<Link>}
   */
  async ready(barrier) {
    await barrier;
    this.#closing.signal.throwIfAborted();
    if (this.link && !this.link.error) return this.link;
    if (!this.#running) this.#run();
    return new Promise((resolve, reject) => {
      const offline = () =>
        wake(itxError("UNAVAILABLE", "the connection has not come back, and the call was not sent"));
      // The first attempt ends by itself.
      const timer = this.link && setTimeout(offline, this.#options.offlineMs ?? 15_000);
      const wake = (/** @type {Link | ItxError} */ outcome) => {
        clearTimeout(timer);
        this.#waiting.delete(wake);
        if (outcome instanceof Link) resolve(outcome);
        else reject(outcome);
      };
      this.#waiting.add(wake);
    });
  }

  /**
   * Makes later calls wait for a disposal, whose failure no one could catch.
   * @param {Promise<unknown>} disposal
   */
  holdCallsFor(disposal) {
    const done = new Promise((resolve) => {
      const timer = setTimeout(resolve, DISPOSE_MS);
      disposal.catch(() => {}).then(() => resolve(clearTimeout(timer)));
    });
    const barrier = Promise.all([this.barrier, done]).then(() => {
      if (this.barrier === barrier) this.barrier = undefined;
    });
    this.barrier = barrier;
  }

  async close() {
    await this.barrier;
    this.#end(itxError("UNAVAILABLE", "the connection was closed by disposing of its handle"), false);
  }

  /**
   * @param {ItxError} error
   * @param {boolean} byServer
   */
  #end(error, byServer) {
    if (this.#closing.signal.aborted) return;
    this.#closing.abort(error);
    this.#wake(error);
    this.#notify("closed", byServer ? error : undefined);
    if (byServer && this.standing.size > 0 && !this.#options.onState) this.#report(error);
  }

  /** @param {Link | ItxError} outcome */
  #wake(outcome) {
    for (const wake of this.#waiting) wake(outcome);
  }

  /**
   * @param {"connected" | "reconnecting" | "closed"} state
   * @param {ItxError} [error]
   */
  #notify(state, error) {
    queueMicrotask(() => this.#options.onState?.(state, error));
  }

  /** @param {ItxError} error */
  #report(error) {
    queueMicrotask(() => (this.#options.onError ?? console.error)(error));
  }

  /** Keeps the connection up. If the first attempt fails, it stops, and the next call starts it again. */
  async #run() {
    const { signal } = this.#closing;
    this.#running = true;
    for (let delay = FIRST_DELAY_MS; !signal.aborted; delay = Math.min(2 * delay, LONGEST_DELAY_MS)) {
      try {
        const token = typeof this.#token === "function" ? await this.#token() : this.#token;
        const link = await Link.open(this.#url, token.trim(), signal);
        await this.#renew(link);
        this.link = link;
        this.#wake(link);
        this.#notify("connected");
        const error = await link.ended;
        if (!signal.aborted) this.#notify("reconnecting", error);
        delay = FIRST_DELAY_MS;
      } catch (/** @type {any} */ error) {
        // Trying again would not help after these.
        if (hasCode(error, "UNAUTHENTICATED", "NOT_FOUND", "FORBIDDEN", "BAD_REQUEST")) this.#end(error, true);
        if (!this.link) {
          this.#running = false;
          return this.#wake(error);
        }
      }
      if (!signal.aborted) await sleep(delay * (0.5 + Math.random()), signal);
    }
  }

  /** @param {Link} link */
  async #renew(link) {
    for (const renew of this.standing) {
      try {
        await renew(link);
      } catch (/** @type {any} */ error) {
        if (link.error || isTransient(error)) {
          link.close(error);
          throw itxError("UNAVAILABLE", error?.message);
        }
        this.standing.delete(renew);
        this.#report(error);
      }
    }
  }
}
