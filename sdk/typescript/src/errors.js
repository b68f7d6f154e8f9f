// The errors that itx's clients throw. The web console uses this file too, so it imports nothing.

/** @typedef {import("../itx.js").ItxError} ItxError */

/**
 * @param {ItxError["code"]} code
 * @param {string} message
 * @param {ItxError["details"]} [details]
 * @returns {ItxError}
 */
export const itxError = (code, message, details) => Object.assign(new Error(message), { code }, details && { details });

/**
 * Reports whether an error has one of some codes.
 * @param {any} error
 * @param {ItxError["code"][]} codes
 */
export const hasCode = (error, ...codes) => codes.includes(error?.code);

/**
 * Reports whether what failed may work if it is tried again.
 * @param {unknown} error
 */
export const isTransient = (error) => hasCode(error, "UNAVAILABLE", "TIMEOUT");
