// The few members of Node's `process` that packages read, and the other globals that they look for.
// There is no `versions.node`, so a package that asks takes its path for the web.

import { console } from "../console.js";
import { host } from "../host.js";

const { queueMicrotask, setTimeout, clearTimeout } = /** @type {any} */ (globalThis);

const MODULES = ["buffer", "crypto", "events", "path", "process", "util"];

export const env = {};

/** @type {(callback: (...args: unknown[]) => void, ...args: unknown[]) => void} */
export const nextTick = (callback, ...args) => queueMicrotask(() => callback(...args));

export const cwd = () => "/";

export const process = {
  env,
  nextTick,
  cwd,
  argv: [],
  version: "",
  versions: {},
  emitWarning: console.warn,
  /** @param {string} specifier */
  getBuiltinModule(specifier) {
    const name = specifier.replace(/^node:/, "");
    return MODULES.includes(name)
      ? Reflect.get(host.load(/** @type {any} */ (`node/${name}.js`)), "default")
      : undefined;
  },
};
export default process;

export const global = globalThis;
export const navigator = { userAgent: "itx", language: "en-US" };

/** @type {(callback: (...args: unknown[]) => void, ...args: unknown[]) => unknown} */
export const setImmediate = (callback, ...args) => setTimeout(callback, 0, ...args);
export const clearImmediate = clearTimeout;

/** @param {unknown} error */
export const reportError = (error) => console.error("Uncaught", error);
