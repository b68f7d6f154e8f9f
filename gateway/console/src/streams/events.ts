import type { Event } from "itx";
import { sleep } from "itx/src/sleep.js";
import { get } from "../api/rest.ts";
import { json } from "../ui/code.ts";
import { liveBadge } from "../ui/connection.ts";
import { el, fill, h } from "../ui/dom.ts";
import { count, number, words } from "../ui/format.ts";
import { icon } from "../ui/icons.ts";
import { failure, iconButton } from "../ui/parts.ts";
import { Store } from "../ui/store.ts";
import { EventList } from "./list.ts";
import { Log } from "./log.ts";

const TYPING_MS = 250;

function totalOf({ ready, filtered, length, progress }: Log) {
  if (ready) return count(length, filtered ? "matching event" : "event");
  const found = length > 0 ? `, ${number(length)} so far` : "";
  return filtered ? `Searching… ${Math.floor(progress * 100)}% read${found}` : "";
}

/** A stream's live tail, with its filters and the event that is chosen. */
export function eventsPanel(url: string, signal: AbortSignal) {
  const list = new EventList();
  const edits = new Store(0);
  const oninput = () => edits.value++;
  const types = h("input", {
    type: "search",
    "aria-label": "Event types",
    placeholder: "Types, such as order/*",
    oninput,
  });
  const text = h("input", { type: "search", "aria-label": "Text to find", placeholder: "Text to find", oninput });
  const offset = h("input.short", { inputmode: "numeric", "aria-label": "Go to an offset", placeholder: "Offset" });
  const total = h("span.muted");
  const live = liveBadge("live");
  const resume = h("button.quiet", { onclick: () => list.follow() }, icon("down"), "Follow");
  const note = h("div.note");
  const inspector = h("section.inspector.framed", { "aria-label": "The chosen event", hidden: true, tabindex: 0 });
  const chosen = new Store(0);

  edits.watch(signal, async (edit, turn) => {
    list.ondraw = () => {};
    fill(total, edit > 0 && "Searching…");
    fill(note);
    live.hidden = true;
    if (edit > 0) await sleep(TYPING_MS, turn);
    if (turn.aborted) return;
    let problem: unknown;
    const filter = { eventTypes: words(types.value), text: text.value.trim() };
    const log = new Log(url, filter, turn, (error) => {
      problem = error;
      fill(note, failure(error));
      list.ondraw();
    });
    list.ondraw = () => {
      total.textContent = problem ? "" : totalOf(log);
      [live.hidden, resume.hidden] = [!list.following || !log.ready || Boolean(problem), list.following];
      const advice = log.filtered
        ? "No event matches so far. A type is exact, or a prefix that ends in *."
        : "No events yet. The first will appear as it is appended.";
      if (!problem) fill(note, log.ready && log.length === 0 && advice);
    };
    offset.onchange = () => Number(offset.value) > 0 && list.choose(log.indexOf(Math.floor(Number(offset.value))));
    list.show(log);
  });

  list.onchoose = (at) => {
    inspector.hidden = false;
    chosen.value = at;
  };
  const close = () => {
    inspector.hidden = true;
    list.choose(-1);
    list.focus();
  };
  chosen.watch(signal, async (at, turn) => {
    if (at === 0) return;
    const content = await get<{ events: Event[] }>(url, { afterOffset: at - 1, beforeOffset: at + 1 }).then(
      ({ events }) => (events[0] ? json(events[0], { bare: true }) : el("p.note", "It has been erased.")),
      failure,
    );
    const header = el("header.spread", el("h3", `Event ${at}`), iconButton("close", "Close the event", close));
    if (!turn.aborted) fill(inspector, header, content);
  });

  return h(
    "div.events.stack",
    { onkeydown: ({ key }) => key === "Escape" && !inspector.hidden && close() },
    el("div.toolbar", types, text, offset, el("span.line.status", total, live, resume)),
    el("div.tail", list, note),
    inspector,
  );
}
