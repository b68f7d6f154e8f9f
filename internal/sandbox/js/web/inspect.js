// Shows values as Node's console does.

import { ownFrames } from "../errors.js";
import { INSPECT } from "../host.js";

const LINE_WIDTH = 80;
const MAX_ITEMS = 100;
const MAX_BYTES = 50;
const MAX_STRING = 10_000;

/**
 * Formats the arguments of console.log.
 * @param {unknown[]} args
 */
export function format(args) {
  const rest = [...args];
  if (typeof args[0] === "string" && args.length > 1) {
    const filled = String(rest.shift()).replace(/%[sdifjoOc%]/g, (match) => {
      return match === "%%" ? "%" : rest.length === 0 ? match : substitute(match[1], rest.shift());
    });
    rest.unshift(filled);
  }
  return rest.map((arg) => (typeof arg === "string" ? arg : inspect(arg))).join(" ");
}

/**
 * @param {string} letter
 * @param {any} value
 */
function substitute(letter, value) {
  switch (letter) {
    case "s": {
      if (typeof value === "number" || typeof value === "bigint") return inspect(value);
      const isBuiltIn = typeof value === "object" && /\[native code\]|^undefined/.test(String(value?.toString));
      return isBuiltIn ? inspect(value, 0) : String(value);
    }
    case "d":
    case "i":
    case "f":
      if (typeof value === "symbol") return "NaN";
      if (typeof value === "bigint" && letter !== "f") return inspect(value);
      return inspect(
        letter === "d" ? Number(value) : letter === "i" ? Number.parseInt(value, 10) : Number.parseFloat(value),
      );
    case "j":
      try {
        return String(JSON.stringify(value));
      } catch {
        return "[Circular]";
      }
    case "c":
      return "";
  }
  return inspect(value, letter === "o" ? 4 : 2);
}

/**
 * @param {unknown} value
 * @param {number} depth How many levels of objects to open below the first.
 */
export function inspect(value, depth = 2) {
  return new Inspector(depth).show(value);
}

/** @param {string} text */
function quote(text) {
  const mark = ["'", '"', "`"].find((candidate) => !text.includes(candidate)) ?? "'";
  const escaped = JSON.stringify(text)
    .slice(1, -1)
    .replace(/\\(u00(..)|.)|'/g, (match, escaped, hex) => {
      if (hex) return `\\x${hex.toUpperCase()}`;
      return escaped === '"' ? '"' : match === mark ? "\\'" : match;
    });
  return mark + escaped + mark;
}

/**
 * @param {number} count
 * @param {string} noun
 */
function plural(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

const moreItems = (/** @type {number} */ count) => (count > 0 ? [`... ${plural(count, "more item")}`] : []);

/** @param {object} value */
function className(value) {
  for (let link = Object.getPrototypeOf(value); link; link = Object.getPrototypeOf(link)) {
    const name = Object.getOwnPropertyDescriptor(link, "constructor")?.value?.name;
    if (name) return String(name);
  }
  return undefined;
}

/** @param {Function} value */
function functionTitle(value) {
  if (Function.prototype.toString.call(value).startsWith("class")) {
    const parent = Object.getPrototypeOf(value).name;
    return `[class ${value.name || "(anonymous)"}${parent ? ` extends ${parent}` : ""}]`;
  }
  return `[${className(value) ?? "Function"}${value.name ? `: ${value.name}` : " (anonymous)"}]`;
}

/**
 * @param {Error} error
 * @param {string} indent
 */
function errorTitle(error, indent) {
  const type = className(error) ?? "Error";
  const name = error.name === "Error" && type.endsWith("Error") ? type : error.name;
  const head = error.message ? `${name}: ${error.message}` : `${name}`;
  const frames = ownFrames(error);
  return (frames ? `${head}\n${frames}` : `[${head}]`).replaceAll("\n", `\n${indent}`);
}

/**
 * An object's text before its members are added.
 * @typedef {object} Outline
 * @property {string} title
 * @property {string} [brackets]
 * @property {() => string[]} [items] What comes before its properties.
 * @property {boolean} [bare] The title alone shows it, if it has no properties.
 * @property {PropertyKey[]} [hidden] Properties to show though they are not enumerable.
 */

class Inspector {
  /** @type {object[]} The objects that are open around the value being shown. */
  #ancestors = [];
  /** @type {object[]} */
  #circular = [];
  #lastOpened = 0;
  #depth;

  /** @param {number} depth */
  constructor(depth) {
    this.#depth = depth;
  }

  get #indent() {
    return 2 * this.#ancestors.length;
  }

  /**
   * @param {any} value
   * @returns {string}
   */
  show = (value) => {
    if (typeof value === "string") return this.#showString(value);
    if (typeof value === "bigint") return `${value}n`;
    if (Object(value) !== value) return Object.is(value, -0) ? "-0" : String(value);
    if (this.#ancestors.includes(value)) {
      if (!this.#circular.includes(value)) this.#circular.push(value);
      return `[Circular *${this.#circular.indexOf(value) + 1}]`;
    }
    const isInstance = typeof value === "function" || !Object.hasOwn(value, "constructor");
    const custom = isInstance ? value[INSPECT]?.(this.show) : undefined;
    if (typeof custom === "string") return custom;
    const outline = custom ? { title: className(value) ?? "" } : this.#outline(value);
    return this.#showObject(value, custom ?? value, outline);
  };

  /** @param {string} text */
  #showString(text) {
    const more = text.length > MAX_STRING ? `... ${plural(text.length - MAX_STRING, "more character")}` : "";
    const shown = text.slice(0, MAX_STRING);
    const lines = shown.length > Math.max(16, LINE_WIDTH - this.#indent - 4) ? shown.match(/[^\n]*\n|[^\n]+/g) : null;
    return (lines ?? [shown]).map(quote).join(` +\n${" ".repeat(this.#indent + 2)}`) + more;
  }

  /**
   * @param {any} value
   * @returns {Outline}
   */
  #outline(value) {
    const name = className(value);
    if (Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value)) {
      const title = name === "Array" ? "" : `${name}(${value.length})`;
      return { title, brackets: "[]", items: () => this.#arrayItems(/** @type {unknown[]} */ (value)) };
    }
    if (value instanceof Map || value instanceof Set) {
      const show = value instanceof Map ? (/** @type {any} */ entry) => entry.map(this.show).join(" => ") : this.show;
      const items = () =>
        [...value]
          .slice(0, MAX_ITEMS)
          .map(show)
          .concat(moreItems(value.size - MAX_ITEMS));
      return { title: `${name}(${value.size})`, items };
    }
    if (typeof value === "function") return { title: functionTitle(value), bare: true };
    if (value instanceof RegExp) return { title: String(value), bare: true };
    if (value instanceof Date) return { title: value.toJSON() ?? "Invalid Date", bare: true };
    if (value instanceof Error) {
      const hidden = ["cause", "errors"].filter((key) => Object.hasOwn(value, key));
      return { title: errorTitle(value, " ".repeat(this.#indent)), bare: true, hidden };
    }
    if ([Number, String, Boolean].some((type) => value instanceof type)) {
      return { title: `[${name}: ${this.show(value.valueOf())}]`, bare: true };
    }
    if (value instanceof ArrayBuffer) {
      const bytes = new Uint8Array(value).subarray(0, MAX_BYTES).toHex().replace(/..\B/g, "$& ");
      const more = value.byteLength > MAX_BYTES ? ` ... ${plural(value.byteLength - MAX_BYTES, "more byte")}` : "";
      return {
        title: `${name}`,
        items: () => [`[Uint8Contents]: <${bytes}${more}>`, `byteLength: ${value.byteLength}`],
      };
    }
    if (value instanceof Promise) return { title: "Promise", items: () => ["<await it>"] };
    if (value instanceof WeakMap || value instanceof WeakSet)
      return { title: `${name}`, items: () => ["<items unknown>"] };
    const tag = value[Symbol.toStringTag];
    if (name === undefined) return { title: "[Object: null prototype]" };
    return { title: typeof tag === "string" && tag !== name ? `${name} [${tag}]` : name === "Object" ? "" : name };
  }

  /** @param {unknown[]} array */
  #arrayItems(array) {
    const items = [];
    let i = 0;
    while (i < array.length && items.length < MAX_ITEMS) {
      const start = i;
      while (i < array.length && !(i in array)) i++;
      items.push(i > start ? `<${plural(i - start, "empty item")}>` : this.show(array[i++]));
    }
    return items.concat(moreItems(array.length - i));
  }

  /**
   * @param {object} holder
   * @param {PropertyKey} key
   */
  #showProperty(holder, key) {
    const { value, get, set, enumerable } = Object.getOwnPropertyDescriptor(holder, key) ?? {};
    const name = String(key);
    const label =
      typeof key === "symbol" || !enumerable ? `[${name}]` : /^[A-Za-z_]\w*$/.test(name) ? name : quote(name);
    const accessor = [get && "Getter", set && "Setter"].filter(Boolean).join("/");
    return `${label}: ${accessor ? `[${accessor}]` : this.show(value)}`;
  }

  /**
   * @param {any} value
   * @param {object} holder Has the properties to show.
   * @param {Outline} outline
   */
  #showObject(value, holder, { title, brackets = "{}", items, bare, hidden = [] }) {
    const level = this.#ancestors.length;
    const isList = brackets === "[]";
    const isIndexed = isList || value instanceof String;
    // Listing the keys of a long array would cost more than showing it.
    const own = isIndexed && value.length > 10 * MAX_ITEMS ? [] : Reflect.ownKeys(holder);
    const keys = own.filter((key) => {
      if (isIndexed && typeof key === "string" && /^\d+$/.test(key)) return false;
      if (value instanceof Error && (key === "name" || key === "message" || key === "stack")) return false;
      return Object.prototype.propertyIsEnumerable.call(holder, key) || hidden.includes(key);
    });
    if (bare && keys.length === 0) return title;
    const opening = title ? `${title} ${brackets[0]}` : brackets[0];
    if (keys.length === 0 && (!items || (value.length ?? value.size) === 0)) return opening + brackets[1];
    if (level > this.#depth) return `[${className(value) ?? "Object: null prototype"}]`;

    this.#ancestors.push(value);
    this.#lastOpened = level;
    const entries = [...(items?.() ?? []), ...keys.map((key) => this.#showProperty(holder, key))];
    this.#ancestors.pop();
    const reference = this.#circular.indexOf(value) + 1;
    const start = reference > 0 ? `<ref *${reference}> ${opening}` : opening;

    const rows = isList && entries.length > 6 ? this.#inColumns(entries, value) : entries;
    // One line holds at most three levels of objects.
    if (rows === entries && this.#lastOpened - level < 3) {
      const width = entries.reduce((sum, entry) => sum + entry.length + 2, this.#indent + start.length + 10);
      const line = `${start} ${entries.join(", ")} ${brackets[1]}`;
      if (width <= LINE_WIDTH && !line.includes("\n")) return line;
    }
    const margin = `\n${" ".repeat(this.#indent)}`;
    return `${start}${margin}  ${rows.join(`,${margin}  `)}${margin}${brackets[1]}`;
  }

  /**
   * Lays out an array's short entries in rows that are about as wide as they are tall.
   * It returns `entries` itself if they are not suited to that.
   * @param {string[]} entries
   * @param {unknown[]} array
   */
  #inColumns(entries, array) {
    const cells = array.length > MAX_ITEMS ? entries.slice(0, -1) : entries;
    const total = cells.reduce((sum, cell) => sum + cell.length + 2, 0);
    const widest = Math.max(...cells.map((cell) => cell.length)) + 2;
    if (widest * 3 + this.#indent >= LINE_WIDTH || (total / widest <= 5 && widest > 8)) return entries;
    const typical = Math.max(widest - 3 - Math.sqrt(widest - total / entries.length), 1);
    const square = Math.round(Math.sqrt(2.5 * typical * cells.length) / typical);
    const columns = Math.min(square, Math.floor((LINE_WIDTH - this.#indent) / widest), 12);
    if (columns <= 1) return entries;

    const widths = new Array(columns).fill(0);
    cells.forEach((cell, i) => {
      widths[i % columns] = Math.max(widths[i % columns], cell.length);
    });
    const numeric = entries.every((_, i) => typeof array[i] === "number" || typeof array[i] === "bigint");
    const rows = [];
    for (let first = 0; first < cells.length; first += columns) {
      const row = cells.slice(first, first + columns);
      const padded = row.map((cell, i) => {
        if (i === row.length - 1) return numeric ? cell.padStart(widths[i]) : cell;
        return numeric ? `${cell}, `.padStart(widths[i] + 2) : `${cell}, `.padEnd(widths[i] + 2);
      });
      rows.push(padded.join(""));
    }
    return rows.concat(entries.slice(cells.length));
  }
}
