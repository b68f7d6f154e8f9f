// JSON.parse and JSON.stringify. The host does the usual cases, several times quicker than the engine.

import { define, host } from "./host.js";

const { parse, stringify } = JSON;

/** @type {Pick<JSON, "parse" | "stringify">} */
const quicker = {
  parse: (text, reviver) =>
    typeof text === "string" && reviver === undefined ? host.parse(text) : parse(text, reviver),
  stringify(value, /** @type {any} */ replacer, space) {
    // Plain data has no toJSON of its own, but a script may have given one to every array or object.
    const usual = replacer === undefined && space === undefined && !("toJSON" in Array.prototype);
    return (usual ? host.stringify(value) : undefined) ?? stringify(value, replacer, space);
  },
};
define(JSON, "parse", quicker.parse);
define(JSON, "stringify", quicker.stringify);
