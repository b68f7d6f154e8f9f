import type { Budget, ContextInfo, Cost } from "itx";
import { titleOf } from "../agents/catalog.ts";
import { costOf, dollars } from "../agents/cost.ts";
import { spending } from "../agents/spending.ts";
import { get, list, post, remove, withQuery } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { confirmDestroy } from "../ui/destroy.ts";
import { ask, type Field } from "../ui/dialog.ts";
import { el, h, view } from "../ui/dom.ts";
import { count, duration, number } from "../ui/format.ts";
import { addButton, badge, empty, line, meter, muted, page, quietButton } from "../ui/parts.ts";
import { liveTable } from "../ui/table.ts";
import { figures } from "./usage.ts";

const [HOUR, DAY] = [3_600_000, 86_400_000];
const WINDOWS = [HOUR, DAY, 7 * DAY, 30 * DAY];
const LISTED = 300;

/** Returns the greater of the shares of its limits that a budget has used. */
function shareOf({ tokens, usd, spent }: Budget) {
  const share = (used: number, limit?: number) => (limit === undefined ? 0 : limit === 0 ? 1 : used / limit);
  return Math.max(share(spent.tokens, tokens), share(spent.usd, usd));
}

function use(budget: Budget) {
  const { tokens, usd, spent } = budget;
  const amounts = [
    tokens !== undefined && `${number(spent.tokens)} of ${count(tokens, "token")}`,
    usd !== undefined && `${dollars(spent.usd)} of ${dollars(usd)}`,
  ];
  return el("div.use", el("p", amounts.filter(Boolean).join(", ")), meter(shareOf(budget)));
}

function limitFields({ tokens, usd, windowMs = DAY }: Partial<Budget> = {}) {
  const options = Object.fromEntries([...WINDOWS, windowMs].map((ms) => [ms, duration(ms)]));
  return {
    tokens: { label: "Tokens", kind: "number", value: tokens?.toString() },
    usd: {
      label: "Dollars",
      kind: "number",
      value: usd?.toString(),
      hint: "For models that the server has a price for.",
    },
    windowMs: { label: "In any", options, value: String(windowMs) },
  } satisfies Record<string, Field>;
}

export function budgetsPage(place: Place) {
  const { project, url, catalog, link, signal } = place;
  const agents = catalog.follow();
  let contexts = new Map<string, ContextInfo>();
  let budgets: Budget[] = [];

  function nameOf(id: string) {
    const context = contexts.get(id);
    const agent = context && agents.value?.[context.base];
    return id === project.id ? "The whole project" : agent ? `The agent ${titleOf(agent)}` : (context?.name ?? id);
  }

  function edit(budget?: Budget) {
    const taken = new Set(budgets.filter((other) => !other.default).map(({ context }) => context));
    const free = [project.id, ...contexts.keys()].filter((id) => !taken.has(id));
    const context: Field = { label: "For", options: Object.fromEntries(free.map((id) => [id, nameOf(id)])) };
    const title = budget ? `Change the budget: ${nameOf(budget.context)}` : "Set a budget";
    ask<string>(title, "It covers the context and all below it. Agents that it has paused go on once it is raised.", {
      fields: { ...(!budget && { context }), ...limitFields(budget) },
      verb: "Save",
      async submit({ context = budget?.context, ...limits }, { signal }) {
        if (!context) throw new Error("Every context has a budget. Edit one of those.");
        if (!limits.tokens && !limits.usd) throw new Error("Give a limit in tokens, in dollars or in both.");
        const numbers = Object.entries(limits).flatMap(([name, text]) => (text ? [[name, Number(text)]] : []));
        const { tokens, usd, windowMs } = budget && !budget.default ? budget : ({} as Partial<Budget>);
        const expected = { tokens, usd, windowMs };
        await post(`${url}/budgets`, { context, ...Object.fromEntries(numbers), expected }, signal).finally(refresh);
      },
    });
  }

  const drop = ({ context }: Budget): unknown =>
    confirmDestroy({
      verb: "Remove",
      kind: "budget of",
      name: nameOf(context).replace(/^The /, "the "),
      about: "The budgets above it still apply, and confined code that is rooted there gets the default one.",
      submit: ({ signal }) => remove(withQuery(`${url}/budgets`, { context }), signal).then(refresh),
    });

  const overview = h("div.card.totals");
  const showTotal = view<Cost>(overview, ({ tokens, usd }) =>
    figures({ "Tokens, ever": number(tokens), "Cost, ever": usd > 0 || tokens === 0 ? dollars(usd) : "No prices" }),
  );
  const more = h("p.note");
  const { element, refresh } = liveTable<Budget & { name: string }>(signal, {
    async read() {
      const [all, known, { total }] = await Promise.all([
        list<Budget>(`${url}/budgets`, "budgets"),
        list<ContextInfo>(`${url}/contexts`, "contexts"),
        get<{ total: Cost }>(`${url}/budgets:cost`),
      ]);
      [budgets, contexts] = [all, new Map(known.map((context) => [context.id, context]))];
      showTotal(total);
      more.textContent = all.length > LISTED ? `And ${number(all.length - LISTED)} more, which have used less.` : "";
      all.sort((a, b) => Number(a.default ?? 0) - Number(b.default ?? 0) || shareOf(b) - shareOf(a));
      return all.slice(0, LISTED).map((budget) => ({ ...budget, name: nameOf(budget.context) }));
    },
    everyMs: 5000,
    keyOf: ({ context }) => context,
    columns: {
      For: (budget) =>
        line(h("a", { href: link("contexts", budget.context) }, budget.name), budget.default && badge("default")),
      Used: use,
      "In any": ({ windowMs }) => el("span.whole", duration(windowMs)),
      Ever: ({ total }) => muted(costOf(total)),
      Actions: (budget) => [
        quietButton("Edit", () => edit(budget)),
        !budget.default && quietButton("Remove", () => drop(budget)),
      ],
    },
    whenEmpty: empty("budgets", "No budgets yet", "A budget pauses agents before they spend more than you meant."),
  });
  const about = "What models have cost, and what they may.";
  return page(
    "Budgets",
    about,
    addButton("Set a budget", () => edit()),
    overview,
    element,
    more,
    spending(place, nameOf),
  );
}
