// Who has spent what, from the end of a project's ledger of model use.

import type { Cost, Event } from "itx";
import { get, streamUrl } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { mono } from "../ui/code.ts";
import { el, fill, h } from "../ui/dom.ts";
import { count, number, when } from "../ui/format.ts";
import { muted } from "../ui/parts.ts";
import { liveTable } from "../ui/table.ts";
import { dollars } from "./cost.ts";

/** How many of the latest requests are added up, and how many spenders are shown. */
const [REQUESTS, LISTED] = [5000, 50];

type Spender = Cost & { agent?: string; context: string; model: string; requests: number };

const keyOf = ({ agent, context, model }: Spender) => `${agent ?? context} ${model}`;

function sumOf(events: Event[]): Spender {
  const { agent, context, model } = events[0].payload;
  const of = (field: string) => events.reduce((sum, { payload }) => sum + (payload.usage?.[field] ?? 0), 0);
  return {
    agent,
    context,
    model,
    requests: events.length,
    tokens: of("inputTokens") + of("outputTokens"),
    usd: of("usd"),
  };
}

export function spending({ project, link, signal }: Place, nameOf: (context: string) => string) {
  const url = streamUrl(project.id, "/itx/ai");
  const span = h("p.muted");
  let latest: Event[] = [];

  /** Each reading adds only what is new. */
  async function readLedger() {
    const { headOffset } = await get<{ headOffset: number }>(url, { beforeOffset: 1 });
    let all = latest;
    for (let after = Math.max(all.at(-1)?.offset ?? 0, headOffset - REQUESTS); after < headOffset; ) {
      const query = { afterOffset: after, limit: REQUESTS, eventTypes: "events.iterate.com/ai/used" };
      const { events } = await get<{ events: Event[] }>(url, query);
      [all, after] = [[...all, ...events], events.at(-1)?.offset ?? headOffset];
    }
    latest = all.slice(-REQUESTS);
  }

  const { element } = liveTable<Spender & { name: string }>(signal, {
    async read() {
      await readLedger();
      fill(span, latest[0] && [`Over ${count(latest.length, "request")}. The oldest: `, when(latest[0].createdAt)]);
      return [...Map.groupBy(latest, ({ payload }) => keyOf(payload)).values()]
        .map(sumOf)
        .sort((a, b) => b.usd - a.usd || b.tokens - a.tokens)
        .slice(0, LISTED)
        .map((spender) => ({ ...spender, name: spender.agent ?? nameOf(spender.context) }));
    },
    everyMs: 10_000,
    keyOf,
    columns: {
      Who: ({ agent, context, name }) =>
        h("a", { href: agent ? link("agents", agent) : link("contexts", context) }, name),
      Model: ({ model }) => mono(model ?? ""),
      Requests: ({ requests }) => number(requests),
      Tokens: ({ tokens }) => number(tokens),
      Cost: ({ usd }) => (usd > 0 ? dollars(usd) : muted("no price")),
    },
    whenEmpty: el("p.muted", "No model has been asked yet."),
  });
  return [el("div", el("h2", "Who spends the most"), span), element];
}
