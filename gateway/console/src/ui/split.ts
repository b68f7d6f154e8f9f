// A page that is a list beside what is chosen from it. A phone shows one of the two.

import { type Child, el, fill, h, sync } from "./dom.ts";
import { icon } from "./icons.ts";
import { failure } from "./parts.ts";

interface List<T> {
  title: string;
  /** The link to the list with nothing chosen. */
  back: string;
  /** What follows the title. */
  controls: Child;
  tree?: boolean;
  keyOf(item: T): string;
  draw(item: T, current: boolean): Element;
}

export function split<T>({ title, back, controls, tree, keyOf, draw }: List<T>) {
  const rows = h(tree ? "ul.rows.tree" : "ul.rows");
  const note = h("p.note");
  const detail = h("div.detail");
  const header = el("header.spread", el("h1", title), controls);
  const side = h("section.side", { "aria-label": title, onkeydown: moveAmongLinks }, header, rows, note);
  const pane = el("div.pane.stack", h("a.back", { href: back }, icon("back"), title), detail);
  const element = el("div.split", side, pane);
  return {
    element,
    detail,
    /** Says whether something is chosen, and so which of the two a phone shows. */
    open: (chosen: boolean) => element.toggleAttribute("data-open", chosen),
    /** Lists items, with the one whose key is chosen marked, and a remark below them. */
    show(items: T[], chosen: string, remark: Child) {
      const marked = items.map((item) => ({ item, current: keyOf(item) === chosen }));
      sync(
        rows,
        marked,
        ({ item }) => keyOf(item),
        ({ item, current }) => draw(item, current),
      );
      fill(note, remark);
    },
    fail: (error: unknown) => fill(note, failure(error)),
  };
}

/** A row of a list that links to its item. */
export const linkRow = (href: string, current: boolean, ...children: Child[]) =>
  el("li", h("a", { href, "aria-current": current && "true" }, children));

export const filterField = (what: string, oninput: () => void) =>
  h("input", { type: "search", "aria-label": `Filter ${what}`, placeholder: "Filter", oninput });

function moveAmongLinks(event: KeyboardEvent) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  const links = [...(event.currentTarget as Element).querySelectorAll("a")];
  links[links.indexOf(event.target as HTMLAnchorElement) + step]?.focus();
  event.preventDefault();
}

/** Whether a list and its detail are both in view. */
export const isWide = () => matchMedia("(width >= 860px)").matches;

/** Returns an element that is set in from the left, as in a tree. */
export function indented<T extends HTMLElement>(depth: number, element: T) {
  element.style.setProperty("--depth", String(Math.min(depth, 8)));
  return element;
}
