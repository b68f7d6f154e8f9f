// A long table that keeps itself up to date, and shows its first rows until it is filtered.

import { h } from "../ui/dom.ts";
import { number } from "../ui/format.ts";
import { filterField } from "../ui/split.ts";
import { liveTable } from "../ui/table.ts";

const LISTED = 300;

type Listing<T> = Omit<Parameters<typeof liveTable<T>>[1], "whenEmpty"> & {
  /** What it lists, such as "tokens". */
  what: string;
  /** The texts of an item that the filter searches. */
  textsOf(item: T): (string | undefined)[];
  /** What is shown if there are none at all. */
  whenEmpty(): Node;
};

export function filteredTable<T>(signal: AbortSignal, { what, textsOf, whenEmpty, ...table }: Listing<T>) {
  const filter = filterField(what, (): void => refresh());
  const note = h("p.note");
  const none = h("div");
  async function read() {
    const all = await table.read();
    const query = filter.value.trim().toLowerCase();
    const found = all.filter((item) => textsOf(item).some((text) => text?.toLowerCase().includes(query)));
    none.replaceChildren(all.length === 0 ? whenEmpty() : h("p.note", {}, "None matches."));
    note.textContent = found.length > LISTED ? `And ${number(found.length - LISTED)} more. Filter to find one.` : "";
    return found.slice(0, LISTED);
  }
  const { element, refresh } = liveTable(signal, { ...table, read, whenEmpty: none });
  return { filter, content: [element, note], refresh };
}
