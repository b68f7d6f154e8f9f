import type { AgentCatalogRecord } from "itx";
import { agentState, titleOf } from "../agents/catalog.ts";
import { agentUrl, CONFIG_FIELDS, conversation } from "../agents/conversation.ts";
import { post } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { ask } from "../ui/dialog.ts";
import { fill, h, sync } from "../ui/dom.ts";
import { count, when, words } from "../ui/format.ts";
import {
  empty,
  failure,
  filterField,
  iconButton,
  indented,
  isWide,
  linkRow,
  muted,
  primary,
  split,
} from "../ui/parts.ts";

const LISTED = 300;

export function agentsPage(place: Place) {
  const { project, catalog, item, link, signal } = place;
  const agents = catalog.follow();
  const chosen = () => item.value && `/${item.value}`;

  const create = () =>
    ask("Make an agent", "It gets a confined context and a workspace of its own.", {
      fields: {
        name: { label: "Name", required: true, placeholder: "support" },
        ...CONFIG_FIELDS,
        allow: {
          label: "May use only",
          placeholder: "streams, shop.orders",
          hint: "Dotted paths. Without any, it inherits all of the project's capabilities.",
        },
      },
      verb: "Make the agent",
      async submit({ name, instructions, model, allow }) {
        const path = name.startsWith("/") ? name : `/agents/${name}`;
        const config = {
          instructions: instructions || undefined,
          model: model || undefined,
          allow: allow ? words(allow).map((name) => name.split(".")) : undefined,
        };
        await post(`${agentUrl(project.id, path)}:create`, { config });
        location.assign(link("agents", path));
      },
    });

  const rows = h("ul.rows");
  const note = h("p.note");
  const filter = filterField("agents", drawList);
  const header = h("header", null, h("h1", null, "Agents"), iconButton("plus", "Make an agent", create), filter);
  const { element, detail, open } = split("Agents", link("agents"), header, rows, note);

  type Row = { agent: AgentCatalogRecord; depth: number };
  const row = ({ agent, depth, current }: Row & { current: boolean }) =>
    indented(
      depth,
      linkRow(
        link("agents", agent.path),
        current,
        h("span.line", null, h("strong", null, titleOf(agent)), agentState(agent)),
        h(
          "span.line",
          null,
          muted(agent.summary.activity ?? agent.summary.description ?? agent.path),
          muted(when(agent.timestamps.lastWorkAt)),
        ),
      ),
    );

  function drawList() {
    if (!agents.value) return;
    const query = filter.value.trim().toLowerCase();
    // An agent is listed under the one that it descends from, unless it is pinned.
    const children = Map.groupBy(catalog.list, ({ path, summary }) =>
      summary.pinned ? "" : (catalog.ancestorsOf(path).at(-1)?.path ?? ""),
    );
    const below = (path: string, depth: number): Row[] =>
      (children.get(path) ?? []).flatMap((agent) => [{ agent, depth }, ...below(agent.path, depth + 1)]);
    const all = below("", 0);
    const found = all.filter(({ agent: { path, summary } }) =>
      [path, summary.title, summary.activity].join(" ").toLowerCase().includes(query),
    );
    sync(
      rows,
      found.slice(0, LISTED).map((row) => ({ ...row, current: row.agent.path === chosen() })),
      ({ agent }) => agent.path,
      row,
    );
    if (found.length > LISTED) fill(note, `And ${count(found.length - LISTED, "more agent")}. Filter to find one.`);
    else fill(note, found.length === 0 && (query ? "No agent matches." : "No agents yet."));
    if (!item.value && all.length > 0 && isWide()) location.replace(link("agents", all[0].agent.path));
  }

  item.watch(signal, (_, turn) => {
    open(chosen() !== "");
    const advice = "An agent is a model that acts by writing scripts against the capabilities that you give it.";
    fill(
      detail,
      chosen()
        ? conversation(place, chosen(), turn)
        : empty("agents", "Make your first agent", advice, primary("Make an agent", create)),
    );
    let existed = false;
    agents.watch(turn, (all) => {
      if (all?.[chosen()]) existed = true;
      else if (existed) location.replace(link("agents"));
      drawList();
    });
  });
  catalog.error.watch(signal, (error) => error && fill(note, failure(error)));
  return element;
}
