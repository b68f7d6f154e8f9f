// Intl and the toLocale methods. The Go package intl checks the options and does the work.

import { define, host } from "../host.js";
import { resultOf } from "./outcome.js";

const DIGITS = `minimumIntegerDigits minimumFractionDigits maximumFractionDigits minimumSignificantDigits
  maximumSignificantDigits roundingIncrement roundingMode roundingPriority trailingZeroDisplay`;
const FLAGS = ["hour12", "ignorePunctuation"];

/** @type {Record<string, string[]>} The options that each constructor reads. */
const OPTIONS = Object.fromEntries(
  Object.entries({
    Collator: "usage sensitivity ignorePunctuation collation numeric caseFirst",
    DateTimeFormat: `calendar numberingSystem timeZone hour12 hourCycle formatMatcher weekday era year month day dayPeriod
      hour minute second fractionalSecondDigits timeZoneName dateStyle timeStyle`,
    ListFormat: "type style",
    Locale: "language script region calendar collation hourCycle caseFirst numeric numberingSystem",
    NumberFormat: `numberingSystem style currency currencyDisplay currencySign unit unitDisplay notation compactDisplay
      useGrouping signDisplay ${DIGITS}`,
    PluralRules: `type ${DIGITS}`,
    RelativeTimeFormat: "numberingSystem style numeric",
  }).map(([service, names]) => [service, `localeMatcher ${names}`.split(/\s+/)]),
);

/** @param {any} locales */
function listOf(locales) {
  if (locales === undefined) return [];
  if (typeof locales === "string" || locales instanceof Locale) return [`${locales}`];
  return Array.from(locales, (locale) => `${locale}`);
}

/** @type {(service: string, locales: unknown, given: any, defaults?: string) => string} */
function configOf(service, locales, given, defaults) {
  /** @type {Record<string, string | undefined>} */
  const options = { defaults };
  for (const name of given === undefined ? [] : OPTIONS[service]) {
    let value = given[name];
    if (value === undefined) continue;
    if (FLAGS.includes(name) || (name === "numeric" && service !== "RelativeTimeFormat")) value = Boolean(value);
    if (name === "useGrouping") value = value === true ? "always" : value || false;
    options[name] = `${value}`;
  }
  return JSON.stringify({ service, locales: listOf(locales), options });
}

/** @type {(config: string, method: string, ...args: string[]) => any} */
const call = (config, method, ...args) => host.parse(resultOf(host.intl(config, method, ...args)));

/** @param {any} value */
function decimal(value) {
  if (typeof value === "string" && /^-?\d+(\.\d+)?$/.test(value)) return value;
  return typeof value === "bigint" ? `${value}` : Object.is(Number(value), -0) ? "-0" : `${Number(value)}`;
}

/** @param {unknown} date */
const instant = (date) => `${date === undefined ? Date.now() : new Date(Number(date)).getTime()}`;

const MAX_KEYS = 50_000;
/** @type {Map<string, Map<string, string>>} Sort keys by config, so that a sort asks the host once for each text. */
const sortKeys = new Map();
let keyCount = 0;

/** @type {(config: string, text: string) => string} */
function sortKey(config, text) {
  let key = sortKeys.get(config)?.get(text);
  if (key !== undefined) return key;
  key = String(call(config, "key", text));
  if (++keyCount % MAX_KEYS === 0) sortKeys.clear();
  sortKeys.set(config, (sortKeys.get(config) ?? new Map()).set(text, key));
  return key;
}

/** @type {(config: string, a: unknown, b: unknown) => number} */
function compare(config, a, b) {
  const first = sortKey(config, `${a}`);
  const second = sortKey(config, `${b}`);
  return first < second ? -1 : Number(first > second);
}

/** @type {WeakMap<object, { config: string, resolved: [string, unknown][] }>} */
const states = new WeakMap();

/** @param {object} formatter */
function stateOf(formatter) {
  const state = states.get(formatter);
  if (!state) throw new TypeError("the method was called on something that is not its Intl object");
  return state;
}

/**
 * Makes a constructor, which may be called without new. A method gets the object's config before its arguments.
 * @param {string} name
 * @param {Record<string, (config: string, ...args: any[]) => unknown>} methods
 */
function service(name, methods) {
  /** @type {(this: any, locales?: unknown, options?: unknown) => object} */
  const type = function (locales, options) {
    const formatter = new.target ? this : Object.create(type.prototype);
    const config = configOf(name, locales, options);
    states.set(formatter, { config, resolved: call(config, "resolvedOptions") });
    return formatter;
  };
  define(type, "name", name);
  define(type, "supportedLocalesOf", (/** @type {unknown} */ locales) =>
    getCanonicalLocales(locales).filter((locale) => {
      const [error, entries] = host.intl(configOf(name, locale, undefined), "resolvedOptions");
      return !error && host.parse(entries)[0][1].split("-")[0] === locale.split("-")[0];
    }),
  );
  define(type.prototype, Symbol.toStringTag, `Intl.${name}`);
  define(
    type.prototype,
    "resolvedOptions",
    /** @this {object} */ function () {
      return Object.fromEntries(stateOf(this).resolved);
    },
  );
  for (const [key, method] of Object.entries(methods)) {
    // Each is bound, as `list.map(formatter.format)` and `list.sort(collator.compare)` need.
    Object.defineProperty(type.prototype, key, {
      configurable: true,
      get() {
        return method.bind(undefined, states.get(this)?.config ?? "");
      },
    });
  }
  return type;
}

/** @param {(...args: any[]) => string[]} toTexts */
const formatting = (toTexts) =>
  Object.fromEntries(
    ["format", "formatToParts"].map((method) => [
      method,
      (/** @type {string} */ config, /** @type {unknown[]} */ ...args) => call(config, method, ...toTexts(...args)),
    ]),
  );

function noRanges() {
  throw new RangeError("the sandbox's Intl does not support ranges");
}
const ranges = { formatRange: noRanges, formatRangeToParts: noRanges };

class Locale {
  #config;
  #tag;

  /** @param {unknown} tag @param {unknown} [options] */
  constructor(tag, options) {
    this.#config = configOf("Locale", `${tag}`, options);
    const { tag: canonical, numeric, ...members } = Object.fromEntries(call(this.#config, "resolvedOptions"));
    this.#tag = String(canonical);
    Object.assign(this, members, { numeric: numeric === "true" });
  }

  maximize() {
    return new Locale(call(this.#config, "maximize"));
  }

  toString() {
    return this.#tag;
  }
}

/** @param {unknown} locales */
function getCanonicalLocales(locales) {
  return [...new Set(listOf(locales).map((locale) => `${new Locale(locale)}`))];
}

/** @param {Iterable<unknown>} list */
function strings(list = []) {
  return Array.from(list, (item) => {
    if (typeof item !== "string") throw new TypeError("each item of the list must be a string");
    return item;
  });
}

const namespace = {
  Collator: service("Collator", { compare }),
  DateTimeFormat: service("DateTimeFormat", { ...formatting((date) => [instant(date)]), ...ranges }),
  ListFormat: service("ListFormat", formatting(strings)),
  NumberFormat: service("NumberFormat", { ...formatting((value) => [decimal(value)]), ...ranges }),
  PluralRules: service("PluralRules", {
    select: (config, value) => call(config, "select", decimal(Number(value))),
    selectRange: noRanges,
  }),
  RelativeTimeFormat: service(
    "RelativeTimeFormat",
    formatting((value, unit) => [decimal(Number(value)), `${unit}`]),
  ),
  Locale,
  getCanonicalLocales,
};
define(namespace, Symbol.toStringTag, "Intl");

export { namespace as Intl };

const DEFAULT_ORDER = configOf("Collator", undefined, undefined);

/** @type {(defaults: string) => (date: Date, locales: unknown, options: unknown) => string} */
const dateText = (defaults) => (date, locales, options) =>
  Number.isNaN(date.getTime())
    ? "Invalid Date"
    : call(configOf("DateTimeFormat", locales, options, defaults), "format", instant(date.getTime()));

/** @type {(text: unknown, locales: unknown, method: string) => string} */
const changeCase = (text, locales, method) =>
  call(configOf("Locale", listOf(locales)[0] ?? "en", undefined), method, `${text}`);

/** @type {Record<string, (self: any, ...args: any[]) => unknown>} The built-ins' methods, by the names in globals.js. */
export const methods = {
  all: dateText("all"),
  date: dateText("date"),
  time: dateText("time"),
  number: (value, locales, options) =>
    call(configOf("NumberFormat", locales, options), "format", decimal(value.valueOf())),
  list: (list, locales, options) => Array.from(list, (item) => item?.toLocaleString(locales, options) ?? "").join(),
  compare: (a, b, locales, options) =>
    compare(
      locales === undefined && options === undefined ? DEFAULT_ORDER : configOf("Collator", locales, options),
      a,
      b,
    ),
  upper: (text, locales) => (locales === undefined ? `${text}`.toUpperCase() : changeCase(text, locales, "upper")),
  lower: (text, locales) => (locales === undefined ? `${text}`.toLowerCase() : changeCase(text, locales, "lower")),
};
