// The script that a REPL is. Each entry is evaluated inside the one before, which is how it sees the
// declarations of all that came before it, and may repeat them.

/** @typedef {(code: string) => any} Scope */

const AsyncFunction = (async () => {}).constructor;

/**
 * Makes the last statement return its value, if it is an expression.
 * @param {string} code
 */
function returningLast(code) {
  const lines = code.trimEnd().split("\n");
  for (let i = lines.length - 1; i >= 0; i--) {
    if (/^[\s})\]]/.test(lines[i])) continue;
    if (/^((async )?function|class)\b/.test(lines[i])) break;
    const last = lines.slice(i).join("\n").replace(/;$/, "");
    const candidate = `${lines.slice(0, i).join("\n")}\nreturn (${last}\n);`;
    try {
      AsyncFunction(candidate);
      return candidate;
    } catch {
      // It is no expression, or only the end of one.
    }
  }
  return code;
}

/** @param {any} error */
function explain(error) {
  if (!(error instanceof Error)) return error;
  return `${"code" in error ? error.code : error.name}: ${error.message}`;
}

/** @param {any} itx */
export default async (itx) => {
  const globals = /** @type {any} */ (globalThis);
  const { console } = globals;
  globals.itx = itx;
  // What a timer throws ends a script, and must not end a REPL.
  for (const name of ["setTimeout", "setInterval", "queueMicrotask"]) {
    const schedule = globals[name];
    globals[name] = (/** @type {Function} */ callback, /** @type {unknown[]} */ ...rest) =>
      schedule(async (/** @type {unknown[]} */ ...args) => callback(...args), ...rest);
  }
  /** @type {Scope} */
  let scope = globals.eval;
  let failures = 0;
  for (;;) {
    const code = await itx["repl read"]();
    if (code === null) return failures;
    try {
      let inner = scope;
      const entry = scope(`(async (keep$) => { keep$((code$) => eval(code$));\n${returningLast(code)}\n})`);
      const result = await entry((/** @type {Scope} */ kept) => {
        inner = kept;
      });
      scope = inner;
      globals._ = result;
      if (typeof result === "string") console.log(JSON.stringify(result));
      else if (result !== undefined) console.dir(result, { depth: 6 });
    } catch (error) {
      failures++;
      console.error("Uncaught", explain(error));
    }
  }
};
