// Runs a script in any of its forms.

import { codedError } from "./errors.js";
import { pendingOf, remoteOf } from "./handles.js";
import { define, host } from "./host.js";

const FORM = "a script must be a function, statements, or a module whose default export is a function";

/** @param {unknown} value */
const isOwnFunction = (value) => typeof value === "function" && !remoteOf(value) && !pendingOf(value);

/**
 * Evaluates the compiled code, and returns the script's result. That of statements is the value of the last, and if
 * that is a function, what it returns.
 * @param {ReturnType<typeof host.compile>} form
 * @param {unknown} itx
 */
export async function runScript(form, itx) {
  define(globalThis, "itx", itx);
  if (form === "script") {
    const { value } = /** @type {{ value: any }} */ (await host.evaluate());
    return await (isOwnFunction(value) ? value(itx) : value);
  }
  if (form === "module") await host.evaluate();
  const script = /** @type {any} */ (form === "module" ? host.exports().default : undefined);
  if (!isOwnFunction(script)) throw codedError({ code: "BAD_REQUEST", message: FORM });
  return await script(itx);
}
