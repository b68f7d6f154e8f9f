import { poll } from "../api/live.ts";
import { list, MOST, parse, post, streamUrl } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { eventsPanel } from "../streams/events.ts";
import { schedulesPanel, subscriptionsPanel } from "../streams/subscriptions.ts";
import { type Branch, branchesOf, type StreamInfo } from "../streams/tree.ts";
import { exact } from "../ui/code.ts";
import { ask, jsonOf } from "../ui/dialog.ts";
import { el, fill, h } from "../ui/dom.ts";
import { number } from "../ui/format.ts";
import { icon } from "../ui/icons.ts";
import { addButton, button, choices, empty, iconButton, line, muted } from "../ui/parts.ts";
import { filterField, indented, split } from "../ui/split.ts";
import { Store } from "../ui/store.ts";

const LISTED = 1000;
/** A folder with more streams than this starts closed. */
const SMALL_FOLDER = 12;

export function streamsPage({ project, item, link, signal }: Place) {
  let streams: StreamInfo[] | undefined;
  const toggled = new Map<string, boolean>();
  const chosen = () => item.value && `/${item.value}`;
  const query = () => filter.value.trim();

  const append = () =>
    ask("Append an event", "A stream exists from its first event.", {
      fields: {
        path: { label: "Stream", required: true, placeholder: "/orders", value: chosen() },
        type: { label: "Type", required: true, placeholder: "order/placed" },
        payload: { label: "Payload", kind: "lines", placeholder: '{ "id": 7 }', hint: "Any JSON." },
      },
      verb: "Append",
      async submit({ path, type, payload }) {
        const event = { type, payload: payload ? jsonOf("The payload", payload, parse) : undefined };
        await post(`${streamUrl(project.id, path.replace(/^\/?/, "/"))}:append`, { events: [event] });
        refresh();
        location.assign(link("streams", path));
      },
    });

  const filter = filterField("streams", () => refresh());
  const { element, detail, open, show, fail } = split<Branch>({
    title: "Streams",
    back: link("streams"),
    controls: [iconButton("plus", "Append to a new stream", append), filter],
    tree: true,
    keyOf: ({ path }) => path,
    draw: row,
  });

  function row({ path, name, depth, headOffset, expanded }: Branch, current: boolean) {
    const onclick = () => {
      toggled.set(path, !expanded);
      drawTree();
    };
    const state = { "aria-expanded": String(expanded), "aria-label": `Streams under ${path}` };
    const toggle = expanded !== undefined && h("button.toggle", { onclick, ...state }, icon("open"));
    const target = { href: link("streams", path), "aria-current": current && "true" };
    const label =
      headOffset === undefined
        ? h("span.folder", { onclick }, name)
        : h("a", target, line(el("span", name), muted(number(headOffset))));
    return indented(depth, el("li.branch", toggle, label));
  }

  function drawTree() {
    if (!streams) return;
    const found = streams.filter(({ path }) => path.toLowerCase().includes(query().toLowerCase()));
    const isOpen = (path: string, size: number) =>
      toggled.get(path) ??
      (query() !== "" || chosen().startsWith(`${path}/`) || (size <= SMALL_FOLDER && !path.endsWith("/itx")));
    const branches = branchesOf(found, isOpen);
    const partial = branches.length > LISTED || streams.length === MOST;
    const more = partial && "There are more. Filter by the start of a path, such as /orders/.";
    show(branches.slice(0, LISTED), chosen(), more || (found.length === 0 && "No stream has such a path."));
  }

  const read = () =>
    list<StreamInfo>(`/v1/streams/${project.id}`, "streams", { prefix: query().startsWith("/") ? query() : undefined });
  const refresh: () => void = poll(signal, {
    read,
    fail,
    show(all) {
      streams = all;
      drawTree();
    },
  });

  item.watch(signal, (_, turn) => {
    const path = chosen();
    open(path !== "");
    drawTree();
    const advice = "Watch its events as they are appended, and see how far its subscribers have come.";
    if (!path) return fill(detail, empty("streams", "Choose a stream", advice, addButton("Append an event", append)));
    const url = streamUrl(project.id, path);
    const panels = {
      events: (signal: AbortSignal) => eventsPanel(url, signal),
      subscriptions: (signal: AbortSignal) => subscriptionsPanel(url, path, signal),
      schedules: (signal: AbortSignal) => schedulesPanel(url, path, signal),
    };
    const tab = new Store<keyof typeof panels>("events");
    const panel = h("div.panel");
    tab.watch(turn, (name, signal) => fill(panel, panels[name](signal)));
    const titles = { events: "Events", subscriptions: "Subscriptions", schedules: "Schedules" };
    const tabs = choices("Show", titles, tab.value, (name) => {
      tab.value = name;
    });
    const add = button([icon("plus"), "Append"], append);
    fill(detail, el("article.full.stack", el("header.title.spread.stream", el("h2", exact(path)), tabs, add), panel));
  });
  return element;
}
