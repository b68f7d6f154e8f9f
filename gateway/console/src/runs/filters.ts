// The fields that choose which runs are listed.

import type { Person } from "itx";
import { tokensOf } from "../access/names.ts";
import { keptInTab } from "../api/kept.ts";
import { list } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { optionsOf, VERBATIM } from "../ui/dialog.ts";
import { el, fill, h, newId } from "../ui/dom.ts";
import { quietButton } from "../ui/parts.ts";

const HOUR_MS = 3_600_000;
const BETWEEN = "between";
const STATES = ["queued", "running", "waiting", "succeeded", "failed", "cancelled"];

const TIMES = {
  "": "Any time",
  "1h": "The last hour",
  "24h": "The last day",
  "168h": "The last 7 days",
  "720h": "The last 30 days",
  [BETWEEN]: "Between…",
};

/** The fields of `text` have suggestions. */
function makeFields() {
  const select = (options: Record<string, string>) => h("select", {}, optionsOf(options));
  const text = (placeholder: string) => h("input", { type: "search", list: newId(), placeholder, ...VERBATIM });
  return {
    State: select({ "": "Any state", ...Object.fromEntries(STATES.map((state) => [state, state])) }),
    Token: select({ "": "Any token" }),
    Person: text("Anyone"),
    Agent: text("Any agent"),
    Started: select(TIMES),
    From: h("input", { type: "datetime-local" }),
    To: h("input", { type: "datetime-local" }),
  };
}

type Values = Partial<Record<keyof ReturnType<typeof makeFields>, string>>;

/** The fields that an address can fill, as in "runs/agent:/agents/support". */
const LINKED: Record<string, keyof Values> = { token: "Token", person: "Person", agent: "Agent", state: "State" };

/** Returns the filter that an address names, or undefined if it names none. */
export function filterIn(item: string): Values | undefined {
  const [, name, value] = item.match(/^(\w+):(.*)/s) ?? [];
  return Object.hasOwn(LINKED, name) ? { [LINKED[name]]: value } : undefined;
}

/** Calls `changed` at each change. The values outlast leaving the page. */
export function runFilters(place: Place, changed: () => void) {
  const kept = keptInTab<Values>(`runs/${place.project.id}`, {});
  const fields = makeFields();
  const controls = Object.entries(fields);
  const [people, agents] = [fields.Person, fields.Agent].map((field) =>
    h("datalist", { id: field.getAttribute("list") }),
  );
  const clear = quietButton("Clear", () => set({}));
  const rows = controls.map(([label, control]) => {
    control.id = newId();
    return el("div.field", h("label", { for: control.id }, label), control);
  });
  const element = h("search.filters", { "aria-label": "Filter runs", onchange: read }, rows, clear, people, agents);
  for (const field of [fields.Person, fields.Agent]) field.oninput = () => field.value || read();

  function read() {
    const values = controls.map(([label, { value }]) => [label, value.trim()]).filter(([, value]) => value);
    kept.value = Object.fromEntries(values);
    for (const row of rows.slice(-2)) row.hidden = fields.Started.value !== BETWEEN;
    clear.hidden = values.length === 0;
    changed();
  }

  let tokenNames: Record<string, string> = {};
  /** A token that has ended is in no list, and its runs still are. */
  function offerTokens(chosen = "") {
    fill(fields.Token, optionsOf({ [chosen]: chosen, "": "Any token", ...tokenNames }));
    fields.Token.value = chosen;
  }

  function set(values: Values) {
    offerTokens(values.Token);
    for (const [label, control] of controls) control.value = values[label as keyof Values] ?? "";
    read();
  }

  async function suggest() {
    const [tokens, all] = await Promise.all([tokensOf(place), list<Person>(`${place.url}/people`, "people")]);
    const running = tokens.filter(({ kind }) => kind === "member" || kind === "confined");
    const names = running.map(({ id, name, person }) => [id, name ?? person ?? id]);
    tokenNames = Object.fromEntries(names.sort(([, a], [, b]) => a.localeCompare(b)));
    offerTokens(fields.Token.value);
    fill(people, suggestions(all.flatMap(({ email }) => email ?? [])));
  }
  suggest().catch(() => {}); // The fields work without suggestions.
  place.catalog.follow().watch(place.signal, (all = {}) => fill(agents, suggestions(Object.keys(all))));

  function query() {
    const { State, Token, Person, Agent, Started, From, To } = kept.value;
    const at = (ms: number) => (Number.isNaN(ms) ? undefined : new Date(ms).toISOString());
    const times =
      Started === BETWEEN
        ? { since: at(Date.parse(From ?? "")), until: at(Date.parse(To ?? "") + 59_999) } // All of its last minute.
        : { since: at(Date.now() - Number.parseInt(Started ?? "", 10) * HOUR_MS) };
    return { state: State, tokenId: Token, person: Person, agent: Agent, ...times };
  }

  return { element, query, set, restore: () => set(kept.value), isEmpty: () => clear.hidden };
}

const suggestions = (values: string[]) => values.map((value) => h("option", { value }));
