import { namedError } from "../codec.js";
import { host } from "../host.js";

/**
 * Returns the result of the host's work, or throws its error.
 * @template T
 * @param {import("../globals.js").Outcome<T>} outcome
 */
export function resultOf([name, result]) {
  if (name === "") return result;
  if (name === "TypeError" || name === "RangeError") throw namedError(name, String(result));
  throw new (host.load("web/exception.js").DOMException)(String(result), name);
}
