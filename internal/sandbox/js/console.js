// The captured console.

import { host } from "./host.js";

/** @type {Map<string, number>} */
const counts = new Map();
/** @type {Map<string, number>} */
const starts = new Map();
let indent = "";

/**
 * @param {string} level
 * @param {unknown[]} args
 */
export function log(level, args) {
  const text = args.length === 1 && typeof args[0] === "string" ? args[0] : host.load("web/inspect.js").format(args);
  host.log(level, indent ? indent + text.replaceAll("\n", `\n${indent}`) : text);
}

/** @param {string} level */
function at(level) {
  return (/** @type {unknown[]} */ ...args) => log(level, args);
}

/** @param {unknown[]} label */
function group(...label) {
  if (label.length > 0) log("log", label);
  indent += "  ";
}

/** @param {unknown[]} args */
function timeLog(label = "default", ...args) {
  const start = starts.get(label);
  if (start === undefined) log("warn", [`No such label '${label}' for console.time()`]);
  else log("log", ["%s: %sms", label, (host.now() - start).toFixed(3), ...args]);
}

export const console = {
  log: at("log"),
  info: at("info"),
  warn: at("warn"),
  error: at("error"),
  debug: at("debug"),
  dirxml: at("log"),
  group,
  groupCollapsed: group,
  groupEnd() {
    indent = indent.slice(2);
  },
  /**
   * @param {unknown} value
   * @param {{ depth?: number | null }} [options]
   */
  dir(value, options) {
    log("log", [host.load("web/inspect.js").inspect(value, options?.depth === null ? Infinity : options?.depth)]);
  },
  /**
   * @param {unknown} data
   * @param {string[]} [columns]
   */
  table(data, columns) {
    log("log", [typeof data === "object" && data ? host.load("web/table.js").table(data, columns) : data]);
  },
  /** @param {unknown[]} args */
  trace(...args) {
    log("error", [
      Object.defineProperty(new Error(host.load("web/inspect.js").format(args)), "name", { value: "Trace" }),
    ]);
  },
  /**
   * @param {unknown} condition
   * @param {unknown[]} args
   */
  assert(condition, ...args) {
    if (condition) return;
    log("warn", args.length > 0 ? [`Assertion failed: ${args[0]}`, ...args.slice(1)] : ["Assertion failed"]);
  },
  count(label = "default") {
    counts.set(label, (counts.get(label) ?? 0) + 1);
    log("log", [`${label}: ${counts.get(label)}`]);
  },
  countReset(label = "default") {
    counts.delete(label);
  },
  time(label = "default") {
    starts.set(label, host.now());
  },
  timeLog,
  timeEnd(label = "default") {
    timeLog(label);
    starts.delete(label);
  },
  clear() {},
};
