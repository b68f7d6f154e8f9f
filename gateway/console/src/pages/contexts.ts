import type { ContextInfo } from "itx";
import { hasCode } from "itx/src/errors.js";
import { poll } from "../api/live.ts";
import { contextUrl, get, list, remove } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { mono } from "../ui/code.ts";
import { ask, VERBATIM } from "../ui/dialog.ts";
import { fill, h, newId, sync, view } from "../ui/dom.ts";
import { count } from "../ui/format.ts";
import { copyButton, failure, filterField, iconButton, indented, linkRow, muted, split } from "../ui/parts.ts";
import { chainPicture, type Explanation, explanation, type Link } from "./chain.ts";
import { gatePath, makeChild, mountMcp, mountOpenApi } from "./mounts.ts";

const LISTED = 500;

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
  const rows = h("ul.rows.tree");
  const note = h("p.note");
  const filter = filterField("contexts", drawTree);
  const enter = (id: string) => {
    refreshTree();
    location.assign(link("contexts", id));
  };
  const header = h(
    "header",
    null,
    h("h1", null, "Contexts"),
    iconButton("plus", "Make a child context", () => makeChild(chosen(), enter)),
    filter,
  );
  const { element, detail, open } = split("Contexts", link("contexts"), header, rows, note);

  function drawTree() {
    const children = Map.groupBy(contexts, ({ parent }) => parent);
    const below = (
      id: string,
      name: string | undefined,
      depth: number,
    ): { id: string; name?: string; depth: number }[] => [
      { id, name, depth },
      ...(children.get(id) ?? []).sort(byName).flatMap((child) => below(child.id, child.name, depth + 1)),
    ];
    const query = filter.value.trim().toLowerCase();
    const found = below(project.id, project.slug, 0).filter(({ id, name }) =>
      `${name ?? ""} ${id}`.toLowerCase().includes(query),
    );
    sync(
      rows,
      found.slice(0, LISTED).map((row) => ({ ...row, current: row.id === chosen() })),
      ({ id }) => id,
      ({ id, name, depth, current }) =>
        indented(
          depth,
          linkRow(
            link("contexts", id),
            current,
            h("span.line", null, name ? h("span", null, name) : muted(`unnamed ${id.slice(-6)}`)),
          ),
        ),
    );
    if (found.length > LISTED) fill(note, `And ${count(found.length - LISTED, "more context")}. Filter to find one.`);
    else fill(note, contexts.length === 0 && "Give each agent or customer a child, with only what it needs.");
  }

  const refreshTree = poll(signal, () => list<ContextInfo>(`${url}/contexts`, "contexts"), {
    fail: (error) => fill(note, failure(error)),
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
  const title = h("h2", null, "\u00a0");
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
  const refresh: () => void = poll(
    signal,
    read,
    {
      fail: (error) => fill(picture, failure(error)),
      show(state) {
        fill(title, state.chain[0].name ?? "Unnamed context");
        const known = new Set(state.chain.flatMap(({ entries }) => entries.map(({ entry }) => entry.name)));
        sync(names, [...known], String, (value) => h("option", { value }));
        showAnswer(state);
        showPicture(state);
      },
    },
    1000,
  );
  path.oninput = confined.onchange = refresh;

  const drop = () =>
    ask(
      "Delete the context?",
      "Its descendants, its data and the tokens that are confined to it go with it, for good.",
      {
        verb: "Delete",
        danger: true,
        submit: () => remove(`${place.url}/contexts/${encodeURIComponent(id)}`).then(() => enter("")),
      },
    );
  return h(
    "article",
    null,
    h(
      "header.title",
      null,
      title,
      h(
        "span.line",
        null,
        muted(mono(id)),
        copyButton(id, "Copy its id"),
        !isProject && h("button.quiet", { onclick: drop }, "Delete"),
      ),
    ),
    h(
      "div.toolbar",
      null,
      h("button", { onclick: () => mountMcp(id, refresh) }, "Mount an MCP server"),
      h("button", { onclick: () => mountOpenApi(id, refresh) }, "Mount an OpenAPI document"),
      h("button", { onclick: () => gatePath(id, pathOf(path.value).join("."), refresh) }, "Gate a path"),
      h("a.button", { href: place.link("repl", isProject ? "" : id) }, "Open in the REPL"),
    ),
    h(
      "div.field",
      null,
      h("label", { for: path.id }, "Which entry would answer this path?"),
      h("div.toolbar", null, path, !isProject && h("label.check", null, confined, "For code confined here")),
      names,
      answer,
    ),
    picture,
  );
}
