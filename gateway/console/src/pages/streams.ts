import { Written } from "../api/json.ts";
import { poll } from "../api/live.ts";
import { list, MOST, post, streamUrl } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { eventsPanel } from "../streams/events.ts";
import { schedulesPanel, subscriptionsPanel } from "../streams/subscriptions.ts";
import { type Branch, branchesOf, type StreamInfo } from "../streams/tree.ts";
import { exact } from "../ui/code.ts";
import { ask, jsonOf } from "../ui/dialog.ts";
import { el, fill, h, view } from "../ui/dom.ts";
import { number } from "../ui/format.ts";
import { icon } from "../ui/icons.ts";
import { addButton, badge, button, choices, empty, iconButton, line, muted } from "../ui/parts.ts";
import { filterField, indented, split } from "../ui/split.ts";
import { Store } from "../ui/store.ts";

const LISTED = 1000;
/** A folder with more streams than this starts closed. */
const SMALL_FOLDER = 12;

/** `stopped` counts the halted subscriptions that the row stands for. */
type MarkedBranch = Branch & { stopped: number };

const haltedBadge = (n: number) => n > 0 && badge(`${n} halted`, "bad");

export function streamsPage({ project, halted, item, link, signal }: Place) {
  let streams: StreamInfo[] | undefined;
  const toggled = new Map<string, boolean>();
  const chosen = () => item.value && `/${item.value}`;
  const query = () => filter.value.trim();

  const append = () =>
    ask("Append an event", "A stream exists from its first event.", {
      fields: {
        path: { label: "Stream", required: true, placeholder: "/orders", value: chosen() },
        type: { label: "Type", required: true, placeholder: "order/placed" },
        payload: {
          label: "Payload",
          kind: "lines",
          placeholder: '{ "id": 7 }',
          hint: "Any JSON. It is stored as you write it.",
        },
      },
      verb: "Append",
      async submit({ path, type, payload }, { key, signal }) {
        const written = payload ? jsonOf("The payload", payload, (text) => new Written(text)) : undefined;
        const events = [{ type, payload: written, idempotencyKey: key }];
        await post(`${streamUrl(project.id, path.replace(/^\/?/, "/"))}:append`, { events }, signal);
        refresh();
        location.assign(link("streams", path));
      },
    });

  const filter = filterField("streams", () => refresh());
  const alarm = h("div.halted");
  const { element, detail, open, show, fail } = split<MarkedBranch>({
    title: "Streams",
    back: link("streams"),
    controls: [iconButton("plus", "Append to a new stream", append), filter, alarm],
    tree: true,
    keyOf: ({ path }) => path,
    draw: row,
  });

  function row({ path, name, depth, headOffset, expanded, stopped }: MarkedBranch, current: boolean) {
    const onclick = () => {
      toggled.set(path, !expanded);
      drawTree();
    };
    const state = { "aria-expanded": String(expanded), "aria-label": `Streams under ${path}` };
    const toggle = expanded !== undefined && h("button.toggle", { onclick, ...state }, icon("open"));
    const target = { href: link("streams", path), "aria-current": current && "true" };
    const label =
      headOffset === undefined
        ? h("span.folder", { onclick }, name, haltedBadge(stopped))
        : h("a", target, line(el("span", name), haltedBadge(stopped), muted(number(headOffset))));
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
    const marked = branches.slice(0, LISTED).map((branch) => ({
      ...branch,
      stopped: halted.at(branch.path) + (branch.expanded ? 0 : halted.under(branch.path)),
    }));
    show(marked, chosen(), more || (found.length === 0 && "No stream has such a path."));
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

  const showAlarm = view<string[]>(alarm, (paths) => {
    const links = paths.map((path) => h("a", { href: link("streams", path) }, path));
    return paths.length > 0 && h("p.notice.stack", { "data-tone": "bad" }, "A subscription has halted on", links);
  });
  halted.streams.watch(signal, (all) => {
    showAlarm(all.map(({ path }) => path));
    drawTree();
  });
  halted.refresh();

  item.watch(signal, (_, turn) => {
    const path = chosen();
    open(path !== "");
    drawTree();
    const advice = "Watch its events as they are appended, and see how far its subscribers have come.";
    if (!path) return fill(detail, empty("streams", "Choose a stream", advice, addButton("Append an event", append)));
    const url = streamUrl(project.id, path);
    const panels = {
      events: (signal: AbortSignal) => eventsPanel(url, signal),
      subscriptions: (signal: AbortSignal) => subscriptionsPanel(url, path, signal, halted.refresh),
      schedules: (signal: AbortSignal) => schedulesPanel(url, path, signal),
    };
    const tab = new Store<keyof typeof panels>(halted.at(path) > 0 ? "subscriptions" : "events");
    const panel = h("div.panel");
    tab.watch(turn, (name, signal) => fill(panel, panels[name](signal)));
    const mark = h("span.contents");
    halted.streams.watch(turn, () => fill(mark, haltedBadge(halted.at(path))));
    const titles = { events: "Events", subscriptions: ["Subscriptions", mark], schedules: "Schedules" };
    const tabs = choices("Show", titles, tab.value, (name) => {
      tab.value = name;
    });
    const add = button([icon("plus"), "Append"], append);
    fill(detail, el("article.full.stack", el("header.title.spread.stream", el("h2", exact(path)), tabs, add), panel));
  });
  return element;
}
