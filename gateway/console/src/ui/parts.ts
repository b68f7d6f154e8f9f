// The small parts that pages are made of.

import { isItxError } from "../api/rest.ts";
import { type Child, fill, h, sync } from "./dom.ts";
import { type IconName, icon } from "./icons.ts";

export type Tone = "good" | "warn" | "bad" | "info" | "plain";

export const badge = (text: string, tone: Tone = "plain") => h("span.badge", { "data-tone": tone }, text);

export const muted = (...children: Child[]) => h("span.muted", null, children);

export const iconButton = (name: IconName, label: string, onclick: () => unknown) =>
  h("button.quiet.square", { "aria-label": label, title: label, onclick }, icon(name));

export const primary = (label: string, onclick: () => unknown) => h("button.primary", { onclick }, icon("plus"), label);

export const heading = (title: Child, about: Child, ...actions: Child[]) =>
  h("header.heading", null, h("div", null, h("h1", null, title), h("p", null, about)), h("div.actions", null, actions));

/** What a page with nothing to show says to do next. */
export const empty = (name: IconName, title: string, advice: Child, ...more: Child[]) =>
  h("div.empty", null, icon(name), h("h2", null, title), h("p", null, advice), more);

export const failure = (error: unknown) =>
  h(
    "p.notice",
    { "data-tone": "bad", role: "alert" },
    isItxError(error) && h("strong", null, `${error.code} `),
    (error as Error).message,
  );

/** A list of names and values. A row with no value is left out. */
export const facts = (...rows: [string, Child][]) =>
  h(
    "dl.facts",
    null,
    rows.map(([name, value]) => value && [h("dt", null, name), h("dd", null, value)]),
  );

export const toasts = h("div.toasts", { role: "status" });

export function toast(text: string, tone: Tone = "plain") {
  const element = toasts.appendChild(h("p", { "data-tone": tone }, text));
  setTimeout(() => element.remove(), tone === "bad" ? 10_000 : 4000);
}

/** Returns a handler that does a piece of work once at a time, and shows why if it fails. */
export function acting(work: () => Promise<unknown>) {
  let busy = false;
  return async () => {
    if (busy) return;
    busy = true;
    await work().catch((error) => toast(error.message, "bad"));
    busy = false;
  };
}

export function copyButton(text: string, label = "Copy") {
  // Only a secure context has a clipboard.
  if (!navigator.clipboard) return null;
  return iconButton(
    "copy",
    label,
    acting(() => navigator.clipboard.writeText(text).then(() => toast("Copied"))),
  );
}

/** Buttons of which one is chosen. */
export function choices<T extends string>(
  label: string,
  options: Record<T, Child>,
  chosen: T,
  choose: (option: T) => void,
) {
  const buttons = (Object.keys(options) as T[]).map((option) =>
    h(
      "button",
      {
        "aria-pressed": String(option === chosen),
        onclick({ currentTarget }) {
          for (const button of buttons) button.ariaPressed = String(button === currentTarget);
          choose(option);
        },
      },
      options[option],
    ),
  );
  return h("div.choices", { role: "group", "aria-label": label }, buttons);
}

export const rowActions = (...buttons: Child[]) => h("div.actions", null, buttons);

/** A table that follows a list, and at a phone's width is a list of cards. */
export function table<T>(columns: Record<string, (item: T) => Child>, keyOf: (item: T) => string, whenEmpty: Node) {
  const body = h("tbody");
  const names = Object.keys(columns);
  const head = names.map((name) => h("th", { scope: "col" }, name === "Actions" ? h("span.unseen", null, name) : name));
  const grid = h("table", null, h("thead", null, h("tr", null, head)), body);
  const element = h("div");
  const row = (item: T) =>
    h(
      "tr",
      null,
      names.map((name) => h("td", { "data-label": name }, h("div", null, columns[name](item)))),
    );
  return {
    element,
    show(items: T[]) {
      sync(body, items, keyOf, row);
      const shown = items.length > 0 ? grid : whenEmpty;
      if (element.firstChild !== shown) fill(element, shown);
    },
    fail: (error: unknown) => fill(element, failure(error)),
  };
}

/** A row of a list that links to its item. */
export const linkRow = (href: string, current: boolean, ...children: Child[]) =>
  h("li", null, h("a", { href, "aria-current": current && "true" }, children));

export const filterField = (what: string, oninput: () => void) =>
  h("input", { type: "search", "aria-label": `Filter ${what}`, placeholder: "Filter", oninput });

/** A list beside what is chosen from it. A phone shows one of the two. */
export function split(label: string, back: string, ...side: Child[]) {
  const detail = h("div.detail");
  const list = h("section.side", { "aria-label": label, onkeydown: moveAmongLinks }, side);
  const element = h(
    "div.split",
    null,
    list,
    h("div.pane", null, h("a.back", { href: back }, icon("back"), label), detail),
  );
  return { element, detail, open: (chosen: boolean) => element.toggleAttribute("data-open", chosen) };
}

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
