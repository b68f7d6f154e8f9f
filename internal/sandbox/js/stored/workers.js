// What stored code imports as "cloudflare:workers".

import { log } from "../console.js";
import { TO_WIRE } from "../host.js";
import { Guarded } from "../live.js";

/**
 * The bindings, which stored code also gets as `this.env`.
 * @type {{ ITX?: { get(): unknown } }}
 */
export const env = {};

/**
 * An instance stays while it is warm, so this only reports a failure.
 * @param {unknown} promise
 */
export function waitUntil(promise) {
  Promise.resolve(promise).catch((error) => log("error", ["A promise of waitUntil failed:", error]));
}

class Entrypoint extends Guarded {
  /**
   * @param {unknown} ctx
   * @param {unknown} env
   */
  constructor(ctx, env) {
    super();
    this.ctx = ctx;
    this.env = env;
  }
}

export class WorkerEntrypoint extends Entrypoint {}

export class DurableObject extends Entrypoint {}

/** An object that is passed by reference. Only its class's methods can be called. */
export class RpcTarget extends Guarded {
  /** @param {import("../codec.js").Encoder} encoder */
  [TO_WIRE](encoder) {
    return encoder.live(this, undefined);
  }
}
