// capnweb drops the members that are named like those of Object.prototype, and `toJSON`. In an event's payload
// they are data, so for as long as capnweb has them, they have a tilde in front.

const NAMES = [...Object.getOwnPropertyNames(Object.prototype), "toJSON"].join("|");
const KEY = new RegExp(`^~*(?:${NAMES})$`);
const IN_TEXT = new RegExp(`(?<=[{,]")(?=~*(?:${NAMES})":)`, "g");
const MASKED_IN_TEXT = new RegExp(`(?<=[{,]")~(?=~*(?:${NAMES})":)`, "g");

/** @param {string} message */
export const maskKeys = (message) => message.replace(IN_TEXT, "~");

/** @param {string} message */
export const unmaskKeys = (message) => message.replace(MASKED_IN_TEXT, "");

/** @param {string} key */
export const maskKey = (key) => (KEY.test(key) ? `~${key}` : key);

/** @param {string} key */
export const unmaskKey = (key) => (KEY.test(key) ? key.replace(/^~/, "") : key);
