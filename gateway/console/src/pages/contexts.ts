import { poll } from "../api/live.ts";
import { explain, readChain, withHistories } from "../contexts/api.ts";
import { chainPicture } from "../contexts/chain.ts";
import { explanation } from "../contexts/check.ts";
import { deleteContext, makeChild } from "../contexts/children.ts";
import { Directory, unnamed } from "../contexts/directory.ts";
import { editGate } from "../contexts/gates.ts";
import { mountMcp, mountOpenApi } from "../contexts/mounts.ts";
import { pathOf } from "../contexts/paths.ts";
import type { Place } from "../place.ts";
import { ownSecrets } from "../secrets/own.ts";
import { mono } from "../ui/code.ts";
import { VERBATIM } from "../ui/dialog.ts";
import { el, fill, h, newId, sync, view } from "../ui/dom.ts";
import { count } from "../ui/format.ts";
import { button, copyButton, failure, iconButton, line, linkButton, muted } from "../ui/parts.ts";
import { filterField, indented, linkRow, split } from "../ui/split.ts";

const LISTED = 500;

type Row = { id: string; name?: string; depth: number };

export function contextsPage(place: Place) {
  const { project, item, link, signal } = place;
  const chosen = () => item.value || project.id;
  let directory = new Directory(project);
  const filter = filterField("contexts", drawTree);
  const enter = (id: string) => {
    refreshTree();
    location.assign(link("contexts", id));
  };
  const { element, detail, open, show, fail } = split<Row>({
    title: "Contexts",
    back: link("contexts"),
    controls: [iconButton("plus", "Make a child context", () => makeChild(directory, chosen(), enter)), filter],
    tree: true,
    keyOf: ({ id }) => id,
    draw({ id, name, depth }, current) {
      const label = name ? el("span", name) : muted(unnamed(id));
      return indented(depth, linkRow(link("contexts", id), current, line(label)));
    },
  });

  function drawTree() {
    const query = filter.value.trim().toLowerCase();
    const all: Row[] = [{ id: project.id, name: project.slug, depth: 0 }, ...directory.below(project.id)];
    const found = all.filter(({ id, name }) => `${name ?? ""} ${id}`.toLowerCase().includes(query));
    const more = found.length > LISTED && `And ${count(found.length - LISTED, "more context")}. Filter to find one.`;
    const none = all.length === 1 && "Give each agent or customer a child, with only what it needs.";
    show(found.slice(0, LISTED), chosen(), more || none);
  }

  const refreshTree = poll(signal, {
    read: () => Directory.read(project),
    fail,
    show(now) {
      directory = now;
      drawTree();
    },
  });
  item.watch(signal, (id, turn) => {
    open(id !== "");
    drawTree();
    const drop = () => deleteContext(project, chosen(), () => enter(""));
    fill(detail, contextDetail({ ...place, signal: turn }, chosen(), drop));
  });
  return element;
}

function contextDetail(place: Place, id: string, drop: () => unknown) {
  const isProject = id === place.project.id;
  const title = el("h2", "\u00a0");
  const answer = h("div", { role: "status" });
  const picture = h("div");
  const names = h("datalist", { id: newId() });
  const path = h("input", { id: newId(), list: names.id, placeholder: "shop.refund", ...VERBATIM });
  const confined = h("input", { type: "checkbox" });

  async function read() {
    const asked = pathOf(path.value);
    const [chain, explained] = await Promise.all([
      readChain(id, confined.checked).then(withHistories),
      asked.length > 0 ? explain(id, asked, confined.checked) : undefined,
    ]);
    return { chain, explained };
  }
  type State = Awaited<ReturnType<typeof read>>;
  const showAnswer = view<State>(answer, ({ chain, explained }) => explained && explanation(chain, explained));
  const showPicture = view<State>(picture, ({ chain, explained }) =>
    chainPicture(place, chain, explained?.answerer, refresh),
  );
  const refresh: () => void = poll(place.signal, {
    read,
    everyMs: 1000,
    fail: (error) => fill(picture, failure(error)),
    show(state) {
      fill(title, state.chain[0].name ?? "Unnamed context");
      const entries = state.chain.flatMap(({ entries }) => entries.map(({ entry }) => entry.name));
      const known = new Set([...entries, ...(state.explained?.members ?? [])]);
      sync(names, [...known], String, (value) => h("option", { value }));
      showAnswer(state);
      showPicture(state);
    },
  });
  path.oninput = confined.onchange = refresh;

  const remove = h("button.quiet", { onclick: drop, "aria-label": "Delete the context" }, "Delete");
  const identity = line(muted(mono(id)), copyButton(id, "Copy its id"), !isProject && remove);
  return el(
    "article.stack",
    el("header.title.spread", title, identity),
    el(
      "div.toolbar",
      button("Mount an MCP server", () => mountMcp(id, refresh)),
      button("Mount an OpenAPI document", () => mountOpenApi(id, refresh)),
      button("Gate a path", () => editGate(id, { path: pathOf(path.value) }, refresh)),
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
    !isProject && ownSecrets(place, id),
  );
}
