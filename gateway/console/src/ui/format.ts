import { type Child, h } from "./dom.ts";

const relative = new Intl.RelativeTimeFormat("en", { style: "short" });
const UNITS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
] as const;

function fromNow(at: string) {
  const ms = Date.parse(at) - Date.now();
  const [unit, length] = UNITS.find(([, length]) => Math.abs(ms) >= length) ?? [];
  if (unit && length) return relative.format(Math.round(ms / length), unit);
  return ms > 5000 ? "in under a minute" : "just now";
}

/** A time such as "5 min. ago", which stays true. */
export const when = (at: string) =>
  h("time.relative", { datetime: at, title: new Date(at).toLocaleString() }, fromNow(at));

export function keepTimesTrue() {
  setInterval(() => {
    for (const time of document.querySelectorAll<HTMLTimeElement>("time.relative"))
      time.textContent = fromNow(time.dateTime);
  }, 15_000);
}

const numbers = new Intl.NumberFormat("en");
export const number = (n: number) => numbers.format(n);
export const count = (n: number, noun: string) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export function duration(ms: number) {
  const [unit, length] = UNITS.find(([, length]) => ms >= length) ?? [];
  if (unit && length) return count(Number((ms / length).toFixed(1)), unit);
  return ms >= 1000 ? `${Number((ms / 1000).toPrecision(3))} s` : `${Number(ms.toPrecision(ms < 100 ? 2 : 3))} ms`;
}

export const clip = (text: string, length: number) => (text.length > length ? `${text.slice(0, length)}…` : text);

export const joined = (items: Child[], between = ", "): Child => items.map((item, i) => [i > 0 && between, item]);

export const capitalized = (text: string) => text.replace(/^./, (first) => first.toUpperCase());

/** Returns the items of a text that has commas or white space between them. */
export const words = (text: string) => text.split(/[\s,]+/).filter(Boolean);

/** Returns the items of a text that has commas between them. An item may have spaces. */
export const commaSeparated = (text: string) => text.split(",").flatMap((item) => item.trim() || []);
