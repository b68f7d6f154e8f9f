// The built-ins of a durable script, which must do the same when it is run again with the same inputs.

import { define, host } from "./host.js";

const EngineDate = Date;

/** @param {unknown[]} args */
function ClockedDate(...args) {
  if (!new.target) return new EngineDate(host.date()).toString();
  return Reflect.construct(EngineDate, args.length === 0 ? [host.date()] : args, new.target);
}
Object.defineProperties(ClockedDate, Object.getOwnPropertyDescriptors(EngineDate));
define(ClockedDate, "now", () => host.date());

/** When a target is collected depends on the heap, so this one never lets go of it. */
class StrongRef {
  #target;

  /** @param {unknown} target */
  constructor(target) {
    if (Object(target) !== target && typeof target !== "symbol") throw new TypeError("invalid target");
    this.#target = target;
  }

  deref() {
    return this.#target;
  }
}

class IdleRegistry {
  register() {}

  unregister() {
    return false;
  }
}

const random = () => host.random();

/** Puts these in place of the engine's own. */
export function makeDurable() {
  /** @type {any} */
  const global = globalThis;
  global.Date = EngineDate.prototype.constructor = ClockedDate;
  global.WeakRef = StrongRef;
  global.FinalizationRegistry = IdleRegistry;
  Math.random = random;
}
