// capnweb drops the members that are named like those of Object.prototype, and `toJSON`. In an event's payload
// they are data, so for as long as capnweb has them, they have a tilde in front.

const NAMES = new Set([...Object.getOwnPropertyNames(Object.prototype), "toJSON"]);
const ANY = `~*(?:${[...NAMES].join("|")})`;
const KEY = new RegExp(`^${ANY}$`);
const IN_TEXT = new RegExp(`([{,]")(${ANY}":)`, "g");
const MASKED_IN_TEXT = new RegExp(`([{,]")~(${ANY}":)`, "g");

/** @param {string} message */
export const maskKeys = (message) => message.replace(IN_TEXT, "$1~$2");

/** Starts a string that stands for other text in a message. No data can guess it. */
const SPLICE = `~0${crypto.getRandomValues(new Uint32Array(4)).join("")}:`;
const SPLICED = new RegExp(`"${SPLICE}([^"]*)"`, "g");

/** @param {string} text Returns what stands for a part of a message that capnweb cannot write. */
export const splice = (text) => SPLICE + encodeURIComponent(text);

/** @param {string} message */
export const unmaskKeys = (message) =>
  message.includes("~")
    ? message.replace(MASKED_IN_TEXT, "$1$2").replace(SPLICED, (_, text) => decodeURIComponent(text))
    : message;

/** @param {string} key */
const isMasked = (key) => key[0] === "~" && KEY.test(key);

/** @param {string} key */
export const maskKey = (key) => (NAMES.has(key) || isMasked(key) ? `~${key}` : key);

/** @param {string} key */
export const unmaskKey = (key) => (isMasked(key) ? key.slice(1) : key);
