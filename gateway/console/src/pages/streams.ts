import { poll } from "../api/live.ts";
import { list, MOST, parse, post, streamUrl } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { eventsPanel } from "../streams/events.ts";
import { schedulesPanel, subscriptionsPanel } from "../streams/subscriptions.ts";
import { type Branch, branchesOf, type StreamInfo } from "../streams/tree.ts";
import { exact } from "../ui/code.ts";
import { ask, jsonOf } from "../ui/dialog.ts";
import { fill, h, sync } from "../ui/dom.ts";
import { number } from "../ui/format.ts";
import { icon } from "../ui/icons.ts";
import { choices, empty, failure, filterField, iconButton, indented, muted, primary, split } from "../ui/parts.ts";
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

  const rows = h("ul.rows.tree");
  const note = h("p.note");
  const filter = filterField("streams", () => refresh());
  const header = h(
    "header",
    null,
    h("h1", null, "Streams"),
    iconButton("plus", "Append to a new stream", append),
    filter,
  );
  const { element, detail, open } = split("Streams", link("streams"), header, rows, note);

  function row({ path, name, depth, headOffset, expanded, current }: Branch & { current: boolean }) {
    const onclick = () => {
      toggled.set(path, !expanded);
      drawTree();
    };
    const toggle =
      expanded !== undefined &&
      h(
        "button.toggle",
        { onclick, "aria-expanded": String(expanded), "aria-label": `Streams under ${path}` },
        icon("open"),
      );
    const label =
      headOffset === undefined
        ? h("span.folder", { onclick }, name)
        : h(
            "a",
            { href: link("streams", path), "aria-current": current && "true" },
            h("span.line", null, h("span", null, name), muted(number(headOffset))),
          );
    return indented(depth, h("li.branch", null, toggle, label));
  }

  function drawTree() {
    if (!streams) return;
    const found = streams.filter(({ path }) => path.toLowerCase().includes(query().toLowerCase()));
    const isOpen = (path: string, size: number) =>
      toggled.get(path) ??
      (query() !== "" || chosen().startsWith(`${path}/`) || (size <= SMALL_FOLDER && !path.endsWith("/itx")));
    const branches = branchesOf(found, isOpen);
    sync(
      rows,
      branches.slice(0, LISTED).map((branch) => ({ ...branch, current: branch.path === chosen() })),
      ({ path }) => path,
      row,
    );
    const partial = branches.length > LISTED || streams.length === MOST;
    fill(
      note,
      partial
        ? "There are more. Filter by the start of a path, such as /orders/."
        : found.length === 0 && "No stream has such a path.",
    );
  }

  const read = () =>
    list<StreamInfo>(`/v1/streams/${project.id}`, "streams", { prefix: query().startsWith("/") ? query() : undefined });
  const refresh: () => void = poll(signal, read, {
    fail: (error) => fill(note, failure(error)),
    show(all) {
      streams = all;
      drawTree();
    },
  });

  item.watch(signal, (_, turn) => {
    const path = chosen();
    open(path !== "");
    drawTree();
    if (!path) {
      return fill(
        detail,
        empty(
          "streams",
          "Choose a stream",
          "Watch its events as they are appended, and see how far its subscribers have come.",
          primary("Append an event", append),
        ),
      );
    }
    const url = streamUrl(project.id, path);
    const panels = {
      events: (signal: AbortSignal) => eventsPanel(url, signal),
      subscriptions: (signal: AbortSignal) => subscriptionsPanel(url, path, signal),
      schedules: (signal: AbortSignal) => schedulesPanel(url, path, signal),
    };
    const tab = new Store<keyof typeof panels>("events");
    const panel = h("div.panel");
    tab.watch(turn, (name, signal) => fill(panel, panels[name](signal)));
    const tabs = choices(
      "Show",
      { events: "Events", subscriptions: "Subscriptions", schedules: "Schedules" },
      tab.value,
      (name) => {
        tab.value = name;
      },
    );
    const title = h("h2", null, exact(path));
    const header = h(
      "header.title.stream",
      null,
      title,
      tabs,
      h("button", { onclick: append }, icon("plus"), "Append"),
    );
    fill(detail, h("article.full", null, header, panel));
  });
  return element;
}
