import { agentPlace } from "../access/names.ts";
import { agentState, titleOf } from "../agents/catalog.ts";
import { conversation } from "../agents/conversation.ts";
import { createAgent } from "../agents/dialogs.ts";
import { type Row, rowsOf } from "../agents/rows.ts";
import { templatesView } from "../agents/templates.ts";
import type { Place } from "../place.ts";
import { el, fill, h } from "../ui/dom.ts";
import { count, number, when } from "../ui/format.ts";
import { acting, addButton, choices, empty, iconButton, line, muted, strong } from "../ui/parts.ts";
import { filterField, indented, isWide, linkRow, split } from "../ui/split.ts";

const LISTED = 300;
/** The item that is the list of templates. No agent has this path. */
const TEMPLATES = "templates";

const matches = ({ agent: { path, summary } }: Row, query: string) =>
  [path, summary.title, summary.activity, summary.description].join(" ").toLowerCase().includes(query);

export function agentsPage(place: Place) {
  const { catalog, inbox, item, link, signal } = place;
  const agents = catalog.follow();
  const chosen = () => item.value && `/${item.value}`;
  const create = acting(() => createAgent(place));
  let [onlyNeedy, ordered] = [false, false];

  const filter = filterField("agents", drawList);
  const counts = { all: h("span"), needy: h("span") };
  const kinds = choices<string>(
    "Show",
    { all: ["All ", counts.all], needy: ["Need you ", counts.needy] },
    "all",
    (kind) => {
      onlyNeedy = kind === "needy";
      drawList();
    },
  );
  const templates = h("a.button.quiet", { href: link("agents", TEMPLATES) }, "Templates");
  const { element, detail, open, show, fail } = split<Row>({
    title: "Agents",
    back: link("agents"),
    controls: [el("div.line", templates, iconButton("plus", "Make an agent", create)), kinds, filter],
    keyOf: ({ agent }) => agent.path,
    draw({ agent, depth, held, at }, current) {
      const { path, summary } = agent;
      const name = line(strong(titleOf(agent)), agentState(agent, held));
      const about = line(muted(summary.activity ?? summary.description ?? agentPlace(place, path)), muted(when(at)));
      return indented(depth, linkRow(link("agents", path), current, name, about));
    },
  });

  function drawList() {
    if (!agents.value || !ordered) return;
    const query = filter.value.trim().toLowerCase();
    const all = rowsOf(place);
    const needy = all.filter(({ needsPerson }) => needsPerson);
    fill(counts.all, number(all.length));
    fill(counts.needy, number(needy.length));
    const found = (onlyNeedy ? needy : all).filter((row) => matches(row, query));
    const more = found.length > LISTED && `And ${count(found.length - LISTED, "more agent")}. Filter to find one.`;
    const none = query ? "No agent matches." : onlyNeedy ? "No agent needs you." : "No agents yet.";
    const listed = found.slice(0, LISTED).map((row) => (query ? { ...row, depth: 0 } : row));
    show(listed, chosen(), more || (found.length === 0 && none));
    if (!item.value && all.length > 0 && isWide()) location.replace(link("agents", all[0].agent.path));
  }
  const reorder = catalog.followMessages(signal, () => {
    ordered = true;
    drawList();
  });

  function detailOf(turn: AbortSignal) {
    if (item.value === TEMPLATES) return templatesView(place, turn);
    if (item.value) return conversation(place, chosen(), turn, reorder);
    const advice = "An agent is a model that acts by writing scripts against the capabilities that you give it.";
    return empty("agents", "Make your first agent", advice, addButton("Make an agent", create));
  }
  item.watch(signal, (_, turn) => {
    open(chosen() !== "");
    fill(detail, detailOf(turn));
    let existed = false;
    agents.watch(turn, (all) => {
      if (all?.[chosen()]) existed = true;
      else if (existed) location.replace(link("agents"));
      drawList();
    });
  });
  inbox.approvals.watch(signal, drawList);
  catalog.error.watch(signal, (error) => error && fail(error));
  return element;
}
