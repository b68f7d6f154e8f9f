// What to say of the APIs of Workers, Node.js and browsers that the sandbox lacks. Their globals are left undefined,
// so that a package which looks for one with typeof takes its other path.

/** @type {Record<string, string>} */
const ADVICE = {
  "WebSocket WebSocketPair EventSource XMLHttpRequest": "use fetch",
  "caches localStorage sessionStorage indexedDB": "keep data in a stream or a stateful object",
  "require module __dirname __filename": "use import, and bundle the file with itx run or itx deploy",
  "window document DOMParser HTMLRewriter": "bundle an HTML parser",
  "WebAssembly Worker MessageChannel BroadcastChannel URLPattern FixedLengthStream IdentityTransformStream scheduler":
    "the manual's page on scripts lists what it has",
};

/** @param {string} message That of a ReferenceError. */
export function adviceFor(message) {
  const name = /^'?(\w+)'? is not defined$/.exec(message)?.[1] ?? "";
  const names = Object.keys(ADVICE).find((list) => list.split(" ").includes(name));
  return names ? `: the sandbox does not support ${name}; ${ADVICE[names]}` : "";
}

/**
 * Returns functions that throw when they are called.
 * @param {string} owner
 * @param {string} names Separated by spaces.
 */
export function unsupported(owner, names) {
  const refuse = (/** @type {string} */ name) =>
    function unsupported() {
      throw new TypeError(`the sandbox does not support ${owner}.${name}`);
    };
  return Object.fromEntries(names.split(" ").map((name) => [name, refuse(name)]));
}
