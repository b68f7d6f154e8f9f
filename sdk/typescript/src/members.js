// The members that a provided object is declared with, so that the server can refuse a gate that would guard nothing.

import { RpcStub } from "capnweb";
import { handlerOf } from "./handles.js";
import { answersAll, membersOf } from "./serve.js";

const MAX_MEMBERS = 1000;
const MAX_DEPTH = 6;
// No member can have a name that JavaScript gives a meaning, and a dot would stand for two segments.
const ODD_NAME = /^(|then|catch|finally|toJSON|prototype|.*[.\p{Cc}].*)$/su;

/**
 * Returns the dotted names of all of an object's functions. It returns none if they cannot all be known: the object
 * answers every path, or has a getter, a handle or very many members.
 * @param {any} target
 * @returns {string[]}
 */
export function functionsOf(target) {
  /** @type {string[]} */
  const names = [];
  let visits = 0;
  /**
   * @param {any} value
   * @param {string[]} path
   * @param {unknown[]} above
   * @returns {boolean}
   */
  const add = (value, path, above) => {
    if (Object(value) !== value || above.includes(value)) return true;
    if (handlerOf(value) || value instanceof /** @type {any} */ (RpcStub)) return false;
    if (typeof value === "function") names.push(path.join("."));
    // An array, a Map and their like are data.
    else if (Object.prototype.toString.call(value) !== "[object Object]") return path.length > 0;
    return [...new Set(membersOf(value))].every((key) => {
      if (++visits > MAX_MEMBERS || hasGetter(value, key)) return false;
      if (Object(value[key]) !== value[key] || key in Object.prototype) return true;
      return !ODD_NAME.test(key) && path.length < MAX_DEPTH && add(value[key], [...path, key], [...above, value]);
    });
  };
  return typeof target === "object" && !answersAll(target) && add(target, [], []) ? names : [];
}

/**
 * @param {object} value
 * @param {string} key
 */
function hasGetter(value, key) {
  for (let link = value; link; link = Object.getPrototypeOf(link)) {
    const descriptor = Object.getOwnPropertyDescriptor(link, key);
    if (descriptor) return "get" in descriptor;
  }
  return false;
}
