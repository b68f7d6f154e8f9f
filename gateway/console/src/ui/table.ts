import { poll } from "../api/live.ts";
import { type Child, el, fill, h, sync } from "./dom.ts";
import { failure } from "./parts.ts";

interface Table<T> {
  /** What each column shows, by its heading. The one named "Actions" has a row's buttons. */
  columns: Record<string, (item: T) => Child>;
  keyOf(item: T): string;
  whenEmpty: Node;
}

/** A table that follows a list, and at a phone's width is a list of cards. */
export function table<T>({ columns, keyOf, whenEmpty }: Table<T>) {
  const body = h("tbody");
  const names = Object.keys(columns);
  const head = names.map((name) => h("th", { scope: "col" }, name === "Actions" ? el("span.unseen", name) : name));
  const grid = el("table", el("thead", el("tr", head)), body);
  const element = h("div");
  function row(item: T) {
    const content = (name: string) => el(name === "Actions" ? "div.actions" : "div", columns[name](item));
    const cells = names.map((name) => h("td", { "data-label": name }, content(name)));
    return el("tr", cells);
  }
  function show(items: T[]) {
    sync(body, items, keyOf, row);
    const shown = items.length > 0 ? grid : whenEmpty;
    if (element.firstChild !== shown) fill(element, shown);
  }
  return { element, show };
}

/** A table that reads its list every few seconds, until a signal aborts. Its `refresh` reads again at once. */
export function liveTable<T>(signal: AbortSignal, spec: Table<T> & { read(): Promise<T[]>; everyMs?: number }) {
  const { element, show } = table(spec);
  return { element, refresh: poll(signal, { ...spec, show, fail: (error) => fill(element, failure(error)) }) };
}
