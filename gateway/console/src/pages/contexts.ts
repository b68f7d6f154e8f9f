import type { ContextInfo } from "itx";
import { hasCode } from "itx/src/errors.js";
import { poll } from "../api/live.ts";
import { contextUrl, get, list, remove } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { mono } from "../ui/code.ts";
import { confirmFirst, VERBATIM } from "../ui/dialog.ts";
import { el, fill, h, newId, sync, view } from "../ui/dom.ts";
import { count } from "../ui/format.ts";
import { button, copyButton, failure, iconButton, line, linkButton, muted, quietButton } from "../ui/parts.ts";
import { filterField, indented, linkRow, split } from "../ui/split.ts";
import { chainPicture, type Explanation, explanation, type Link } from "./chain.ts";
import { gatePath, makeChild, mountMcp, mountOpenApi } from "./mounts.ts";

const LISTED = 500;

type Row = { id: string; name?: string; depth: number };

/** Reads a path as a script would write it: `itx.streams.get("/x").append(e)`, or just `shop.refund`. */
function pathOf(text: string) {
  const dotted = text.trim().replace(/^(await\s+)?itx\./, "");
  const parts = dotted.matchAll(/get\(["']([^"']*)["']\)|\[["']([^"']*)["']\]|\(.*|([^.[(]+)/g);
  return [...parts].flatMap(([, got, quoted, plain]) => got ?? quoted ?? plain ?? []);
}

export function contextsPage(place: Place) {
  const { project, url, item, link, signal } = place;
  const chosen = () => item.value || project.id;
  let contexts: ContextInfo[] = [];
  const filter = filterField("contexts", drawTree);
  const enter = (id: string) => {
    refreshTree();
    location.assign(link("contexts", id));
  };
  const { element, detail, open, show, fail } = split<Row>({
    title: "Contexts",
    back: link("contexts"),
    controls: [iconButton("plus", "Make a child context", () => makeChild(chosen(), enter)), filter],
    tree: true,
    keyOf: ({ id }) => id,
    draw({ id, name, depth }, current) {
      const label = name ? el("span", name) : muted(`unnamed ${id.slice(-6)}`);
      return indented(depth, linkRow(link("contexts", id), current, line(label)));
    },
  });

  function drawTree() {
    const children = Map.groupBy(contexts, ({ parent }) => parent);
    const below = (id: string, name: string | undefined, depth: number): Row[] => [
      { id, name, depth },
      ...(children.get(id) ?? []).sort(byName).flatMap((child) => below(child.id, child.name, depth + 1)),
    ];
    const query = filter.value.trim().toLowerCase();
    const found = below(project.id, project.slug, 0).filter(({ id, name }) =>
      `${name ?? ""} ${id}`.toLowerCase().includes(query),
    );
    const more = found.length > LISTED && `And ${count(found.length - LISTED, "more context")}. Filter to find one.`;
    const none = contexts.length === 0 && "Give each agent or customer a child, with only what it needs.";
    show(found.slice(0, LISTED), chosen(), more || none);
  }

  const refreshTree = poll(signal, {
    read: () => list<ContextInfo>(`${url}/contexts`, "contexts"),
    fail,
    show(all) {
      contexts = all;
      drawTree();
    },
  });
  item.watch(signal, (id, turn) => {
    open(id !== "");
    drawTree();
    fill(detail, contextDetail(place, chosen(), turn, enter));
  });
  return element;
}

const byName = (a: ContextInfo, b: ContextInfo) =>
  Number(!a.name) - Number(!b.name) || (a.name ?? "").localeCompare(b.name ?? "");

function contextDetail(place: Place, id: string, signal: AbortSignal, enter: (id: string) => void) {
  const isProject = id === place.project.id;
  const title = el("h2", "\u00a0");
  const answer = h("div", { role: "status" });
  const picture = h("div");
  const names = h("datalist", { id: newId() });
  const path = h("input", { id: newId(), list: names.id, placeholder: "shop.refund", ...VERBATIM });
  const confined = h("input", { type: "checkbox" });

  async function read() {
    const [query, asked] = [{ confined: confined.checked }, pathOf(path.value)];
    const explain = () =>
      get<Explanation>(`${contextUrl(id)}:explain`, { ...query, path: asked }).catch((error) => {
        if (!hasCode(error, "BAD_REQUEST", "LIMIT_EXCEEDED")) throw error;
        return { outcome: "missing", message: error.message } as Explanation;
      });
    const [{ chain }, explained] = await Promise.all([
      get<{ chain: Link[] }>(`${contextUrl(id)}:chain`, query),
      asked.length > 0 ? explain() : undefined,
    ]);
    return { chain, explained };
  }
  type State = Awaited<ReturnType<typeof read>>;
  const showAnswer = view<State>(answer, ({ chain, explained }) => explained && explanation(chain, explained));
  const showPicture = view<State>(picture, ({ chain, explained }) =>
    chainPicture(place, chain, explained?.answerer, refresh),
  );
  const refresh: () => void = poll(signal, {
    read,
    everyMs: 1000,
    fail: (error) => fill(picture, failure(error)),
    show(state) {
      fill(title, state.chain[0].name ?? "Unnamed context");
      const known = new Set(state.chain.flatMap(({ entries }) => entries.map(({ entry }) => entry.name)));
      sync(names, [...known], String, (value) => h("option", { value }));
      showAnswer(state);
      showPicture(state);
    },
  });
  path.oninput = confined.onchange = refresh;

  function drop() {
    const about = "Its descendants, its data and the tokens that are confined to it go with it, for good.";
    const url = `${place.url}/contexts/${encodeURIComponent(id)}`;
    confirmFirst("Delete the context?", about, "Delete", () => remove(url).then(() => enter("")));
  }
  const identity = line(muted(mono(id)), copyButton(id, "Copy its id"), !isProject && quietButton("Delete", drop));
  return el(
    "article.stack",
    el("header.title.spread", title, identity),
    el(
      "div.toolbar",
      button("Mount an MCP server", () => mountMcp(id, refresh)),
      button("Mount an OpenAPI document", () => mountOpenApi(id, refresh)),
      button("Gate a path", () => gatePath(id, pathOf(path.value).join("."), refresh)),
      linkButton("Open in the REPL", place.link("repl", isProject ? "" : id)),
    ),
    el(
      "div.field",
      h("label", { for: path.id }, "Which entry would answer this path?"),
      el("div.toolbar", path, !isProject && el("label.check.line", confined, "For code confined here")),
      names,
      answer,
    ),
    picture,
  );
}
