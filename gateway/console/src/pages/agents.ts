import type { AgentCatalogRecord } from "itx";
import { agentState, titleOf } from "../agents/catalog.ts";
import { agentUrl, CONFIG_FIELDS, conversation } from "../agents/conversation.ts";
import { post } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { ask } from "../ui/dialog.ts";
import { fill } from "../ui/dom.ts";
import { count, when, words } from "../ui/format.ts";
import { addButton, empty, iconButton, line, muted, strong } from "../ui/parts.ts";
import { filterField, indented, isWide, linkRow, split } from "../ui/split.ts";

const LISTED = 300;

type Row = { agent: AgentCatalogRecord; depth: number };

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

  const filter = filterField("agents", drawList);
  const { element, detail, open, show, fail } = split<Row>({
    title: "Agents",
    back: link("agents"),
    controls: [iconButton("plus", "Make an agent", create), filter],
    keyOf: ({ agent }) => agent.path,
    draw({ agent, depth }, current) {
      const { path, summary, timestamps } = agent;
      const name = line(strong(titleOf(agent)), agentState(agent));
      const about = line(muted(summary.activity ?? summary.description ?? path), muted(when(timestamps.lastWorkAt)));
      return indented(depth, linkRow(link("agents", path), current, name, about));
    },
  });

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
    const more = found.length > LISTED && `And ${count(found.length - LISTED, "more agent")}. Filter to find one.`;
    const none = found.length === 0 && (query ? "No agent matches." : "No agents yet.");
    show(found.slice(0, LISTED), chosen(), more || none);
    if (!item.value && all.length > 0 && isWide()) location.replace(link("agents", all[0].agent.path));
  }

  item.watch(signal, (_, turn) => {
    open(chosen() !== "");
    const advice = "An agent is a model that acts by writing scripts against the capabilities that you give it.";
    if (chosen()) fill(detail, conversation(place, chosen(), turn));
    else fill(detail, empty("agents", "Make your first agent", advice, addButton("Make an agent", create)));
    let existed = false;
    agents.watch(turn, (all) => {
      if (all?.[chosen()]) existed = true;
      else if (existed) location.replace(link("agents"));
      drawList();
    });
  });
  catalog.error.watch(signal, (error) => error && fail(error));
  return element;
}
