// capnweb drops the members that are named like those of Object.prototype, and `toJSON`. In an event's payload
// they are data, so for as long as capnweb has them, they have a tilde in front.

const NAMES = new Set([...Object.getOwnPropertyNames(Object.prototype), "toJSON"]);
const ANY = `~*(?:${[...NAMES].join("|")})`;
const KEY = new RegExp(`^${ANY}$`);
const IN_TEXT = new RegExp(`([{,]")(${ANY}":)`, "g");
const MASKED_IN_TEXT = new RegExp(`([{,]")~(${ANY}":)`, "g");

/** @param {string} message */
export const maskKeys = (message) => message.replace(IN_TEXT, "$1~$2");

/** Stands for -0, which capnweb would write as 0. No data can guess it. */
export const NEGATIVE_ZERO = `~0${crypto.getRandomValues(new Uint32Array(4)).join("")}`;

/** @param {string} message */
export const unmaskKeys = (message) =>
  message.includes("~") ? message.replace(MASKED_IN_TEXT, "$1$2").replaceAll(`"${NEGATIVE_ZERO}"`, "-0") : message;

/** @param {string} key */
const isMasked = (key) => key[0] === "~" && KEY.test(key);

/** @param {string} key */
export const maskKey = (key) => (NAMES.has(key) || isMasked(key) ? `~${key}` : key);

/** @param {string} key */
export const unmaskKey = (key) => (isMasked(key) ? key.slice(1) : key);
