// The calls that come to a provided function or object.

import { RpcStub } from "capnweb";
import { itxError } from "./errors.js";
import { handlerOf } from "./handles.js";

const SHOWN = 50;

/**
 * @param {any} target
 * @param {string[]} path
 * @param {unknown[]} args
 * @returns {unknown}
 */
export function serve(target, path, args) {
  if (answersAll(target)) return target.call({ path, args });
  let holder;
  for (const [i, key] of path.entries()) {
    const isProxy = handlerOf(target) || target instanceof /** @type {any} */ (RpcStub);
    if (!isProxy && !membersOf(target).includes(key)) throw miss(target, path.slice(0, i), `has no member "${key}"`);
    [holder, target] = [target, target[key]];
  }
  if (typeof target !== "function") throw miss(target, path, "is not a function");
  return Reflect.apply(target, holder, args);
}

/**
 * Reports whether a target is an object with a `call` method, which gets every path.
 * @param {any} target
 */
export function answersAll(target) {
  return typeof target === "object" && membersOf(target).includes("call") && typeof target.call === "function";
}

/**
 * Returns the names of an object's members and those of its own classes, and none that all objects have.
 * @param {unknown} value
 */
export function membersOf(value) {
  if (typeof value === "function") return Object.keys(value);
  /** @type {string[]} */
  const names = [];
  for (let link = value; Object(link) === link && link !== Object.prototype; link = Object.getPrototypeOf(link)) {
    names.push(...Object.getOwnPropertyNames(link).filter((name) => name !== "constructor" && name !== "__proto__"));
  }
  return names;
}

/**
 * @param {unknown} value
 * @param {string[]} path
 * @param {string} fault
 */
function miss(value, path, fault) {
  const names = [...new Set(membersOf(value))];
  const has =
    names.length === 0 ? "no members" : names.slice(0, SHOWN).join(", ") + (names.length > SHOWN ? ", …" : "");
  return itxError(
    "NOT_FOUND",
    `${path.length === 0 ? "the provided value" : `"${path.join(".")}"`} ${fault}; it has ${has}`,
  );
}
