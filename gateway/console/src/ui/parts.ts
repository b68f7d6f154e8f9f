// The small parts that pages are made of.

import { isItxError } from "../api/rest.ts";
import { type Child, el, h } from "./dom.ts";
import { type IconName, icon } from "./icons.ts";

export type Tone = "good" | "warn" | "bad" | "info" | "plain";

export const badge = (text: string, tone: Tone = "plain") => h("span.badge", { "data-tone": tone }, text);

/** How much of a limit is used, from 0 to 1. */
export const meter = (share: number) =>
  h("meter", { value: share, low: 0.75, high: 0.95, optimum: 0, "aria-label": "Share used" });

export const muted = (...children: Child[]) => el("span.muted", children);

export const iconButton = (name: IconName, label: string, onclick: () => unknown) =>
  h("button.quiet.square", { "aria-label": label, title: label, onclick }, icon(name));

export const strong = (...children: Child[]) => el("strong", children);

/** Things side by side. */
export const line = (...children: Child[]) => el("span.line", children);

export const button = (label: Child, onclick: () => unknown) => h("button", { onclick }, label);

export const quietButton = (label: Child, onclick: () => unknown) => h("button.quiet", { onclick }, label);

export const addButton = (label: string, onclick: () => unknown) =>
  h("button.primary", { onclick }, icon("plus"), label);

export const linkButton = (label: string, href: string) => h("a.button", { href }, label);

export const heading = (title: Child, about: Child, ...actions: Child[]) =>
  el("header.heading.spread", el("div", el("h1", title), el("p.muted", about)), el("div.actions", actions));

/** A page of one column, under its heading. */
export const page = (title: string, about: Child, action: Child, ...content: Child[]) =>
  el("div.page.stack", heading(title, about, action), content);

/** What a page with nothing to show says to do next. */
export const empty = (name: IconName, title: string, advice: Child, ...more: Child[]) =>
  el("div.empty.stack", icon(name), el("h2", title), el("p.muted", advice), more);

export function failure(error: unknown) {
  const code = isItxError(error) && strong(`${error.code} `);
  return h("p.notice", { "data-tone": "bad", role: "alert" }, code, (error as Error).message);
}

/** A list of names and values. A row with no value is left out. */
export const facts = (...rows: [string, Child][]) =>
  el(
    "dl.facts",
    rows.map(([name, value]) => value && [el("dt.muted", name), el("dd", value)]),
  );

/** A part of a page that scrolls by itself, and that the keyboard can reach. */
export const scrollingRegion = (label: string, ...children: Child[]) =>
  h("div.scroller", { tabindex: 0, role: "region", "aria-label": label }, children);

export const toasts = h("div.toasts", { role: "status" });

export function toast(text: string, tone: Tone = "plain") {
  const element = toasts.appendChild(h("p", { "data-tone": tone }, text));
  setTimeout(() => element.remove(), tone === "bad" || tone === "warn" ? 10_000 : 4000);
  return element;
}

/** Returns a handler that does a piece of work once at a time, and shows why it failed until it is tried again. */
export function acting(work: () => Promise<unknown>) {
  let busy = false;
  let complaint: Element | undefined;
  return async () => {
    if (busy) return;
    busy = true;
    complaint?.remove();
    await work().catch((error) => {
      complaint = toast(error.message, "bad");
    });
    busy = false;
  };
}

export function copyButton(text: string, label = "Copy") {
  // Only a secure context has a clipboard.
  if (!navigator.clipboard) return null;
  const copy = acting(() => navigator.clipboard.writeText(text).then(() => toast("Copied")));
  return iconButton("copy", label, copy);
}

/** Buttons of which one is chosen. */
export function choices<T extends string>(
  label: string,
  options: Record<T, Child>,
  chosen: T,
  choose: (option: T) => void,
) {
  const buttons = (Object.keys(options) as T[]).map((option) => {
    const onclick = ({ currentTarget }: Event) => {
      for (const button of buttons) button.ariaPressed = String(button === currentTarget);
      choose(option);
    };
    return h("button", { "aria-pressed": String(option === chosen), onclick }, options[option]);
  });
  return h("div.choices", { role: "group", "aria-label": label }, buttons);
}
