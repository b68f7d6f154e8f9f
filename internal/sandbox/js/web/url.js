// URL and URLSearchParams. Go parses the URL.

import { define, host, INSPECT, TO_WIRE } from "../host.js";
import { Pairs, pairsOf } from "./pairs.js";

/** @import { ByPair } from "./pairs.js" */
/** @template R @typedef {(url: unknown, base?: unknown) => R} Parser */

/** In the order that host.parseURL gives them. */
const PARTS = "href origin protocol username password host hostname port pathname search hash".split(" ");
const HREF = 0;
const SEARCH = 9;

/** @param {unknown} value */
function text(value) {
  return `${value}`.toWellFormed();
}

/** @param {string} component */
function decodeForm(component) {
  return component.replaceAll("+", " ").replace(/(%[0-9a-f]{2})+/gi, (escapes) => {
    return host.decodeText("utf-8", Uint8Array.fromHex(escapes.replaceAll("%", "")))[0];
  });
}

/** @param {string} component */
function encodeForm(component) {
  return encodeURIComponent(component).replace(/[!'()~]|%20/g, (match) => {
    return match === "%20" ? "+" : `%${match.charCodeAt(0).toString(16).toUpperCase()}`;
  });
}

/**
 * @param {string} query
 * @returns {[string, string][]}
 */
function parseQuery(query) {
  const pairs = (query.startsWith("?") ? query.slice(1) : query).split("&").filter(Boolean);
  return pairs.map((pair) => {
    const [name, ...value] = pair.split("=");
    return [decodeForm(name), decodeForm(value.join("="))];
  });
}

/** @type {(params: URLSearchParams, query: string, changed: () => void) => void} */
let bind;

export class URLSearchParams extends Pairs {
  /** @type {[string, string][]} */
  #pairs;
  #changed = () => {};

  /** @param {unknown} init */
  constructor(init = "") {
    super();
    this.#pairs =
      typeof init === "object" && init !== null
        ? pairsOf(init).map(([name, value]) => [text(name), text(value)])
        : parseQuery(text(init));
  }

  static {
    bind = (params, query, changed) => {
      params.#pairs = parseQuery(query);
      params.#changed = changed;
    };
  }

  get size() {
    return this.#pairs.length;
  }

  /** @type {ByPair<(pair: [string, string]) => boolean>} */
  #matching(name, value) {
    const wanted = text(name);
    return (pair) => pair[0] === wanted && (value === undefined || pair[1] === text(value));
  }

  /** @type {ByPair<void>} */
  append(name, value) {
    this.#pairs.push([text(name), text(value)]);
    this.#changed();
  }

  /** @type {ByPair<void>} */
  delete(name, value) {
    const matches = this.#matching(name, value);
    this.#pairs = this.#pairs.filter((pair) => !matches(pair));
    this.#changed();
  }

  /** @param {unknown} name */
  get(name) {
    return this.#pairs.find(this.#matching(name))?.[1] ?? null;
  }

  /** @param {unknown} name */
  getAll(name) {
    return this.#pairs.filter(this.#matching(name)).map((pair) => pair[1]);
  }

  /** @type {ByPair<boolean>} */
  has(name, value) {
    return this.#pairs.some(this.#matching(name, value));
  }

  /** @type {ByPair<void>} */
  set(name, value) {
    const matches = this.#matching(name);
    const first = this.#pairs.find(matches);
    if (!first) return this.append(name, value);
    first[1] = text(value);
    this.#pairs = this.#pairs.filter((pair) => pair === first || !matches(pair));
    this.#changed();
  }

  sort() {
    this.#pairs.sort(([a], [b]) => (a < b ? -1 : a > b ? 1 : 0));
    this.#changed();
  }

  /** @override */
  *entries() {
    for (let i = 0; i < this.#pairs.length; i++) yield/** @type {[string, string]} */ ([...this.#pairs[i]]);
  }

  /** @override */
  toString() {
    return this.#pairs.map(([name, value]) => `${encodeForm(name)}=${encodeForm(value)}`).join("&");
  }

  [TO_WIRE]() {
    return this.toString();
  }

  /** @param {(value: unknown) => string} show */
  [INSPECT](show) {
    const pairs = this.#pairs.map((pair) => pair.map(show).join(" => "));
    return `URLSearchParams ${pairs.length > 0 ? `{ ${pairs.join(", ")} }` : "{}"}`;
  }
}

/** @type {Parser<string[] | undefined>} */
function parse(url, base) {
  return base === "" ? undefined : host.parseURL(`${url}`, base === undefined ? "" : `${base}`, "", "");
}

export class URL {
  /** @type {string[]} */
  #parts = [];
  /** @type {URLSearchParams | undefined} */
  #params;
  /** The parameters have changed, and the parts do not show it yet. */
  #stale = false;

  /**
   * @param {unknown} url
   * @param {unknown} [base]
   */
  constructor(url, base) {
    this.#replace(parse(url, base), url);
  }

  /** @type {Parser<boolean>} */
  static canParse(url, base) {
    return parse(url, base) !== undefined;
  }

  /** @type {Parser<URL | null>} */
  static parse(url, base) {
    return URL.canParse(url, base) ? new URL(url, base) : null;
  }

  static {
    PARTS.forEach((part, index) => {
      Object.defineProperty(URL.prototype, part, {
        enumerable: true,
        configurable: true,
        /** @this {URL} */
        get() {
          return this.#current()[index];
        },
        /** @this {URL} */
        set(value) {
          if (part === "origin") throw new TypeError("a URL's origin cannot be set");
          const parts = index === HREF ? parse(value, undefined) : host.parseURL(`${this}`, "", part, `${value}`);
          this.#replace(parts, value);
        },
      });
    });
  }

  /**
   * @param {string[] | undefined} parts
   * @param {unknown} input
   */
  #replace(parts, input) {
    if (!parts) throw Object.assign(new TypeError(`Invalid URL: ${input}`), { code: "ERR_INVALID_URL" });
    this.#parts = parts;
    this.#stale = false;
    if (!this.#params) return;
    bind(this.#params, parts[SEARCH], () => {
      this.#stale = true;
    });
  }

  #current() {
    if (this.#stale) {
      this.#parts = host.parseURL(this.#parts[HREF], "", "search", `${this.#params}`) ?? this.#parts;
      this.#stale = false;
    }
    return this.#parts;
  }

  get searchParams() {
    if (!this.#params) {
      this.#params = new URLSearchParams();
      this.#replace(this.#parts, "");
    }
    return this.#params;
  }

  toString() {
    return this.#current()[HREF];
  }

  toJSON() {
    return this.toString();
  }

  [INSPECT]() {
    const { hash, ...rest } = Object.fromEntries(this.#current().map((value, index) => [PARTS[index], value]));
    return { ...rest, searchParams: this.searchParams, hash };
  }
}

for (const type of [URL, URLSearchParams]) define(type.prototype, Symbol.toStringTag, type.name);
