// The picture of a context's chain, and what it says of a path.

import type { Description, Entry, Guard } from "itx";
import { contextUrl, get, post } from "../api/rest.ts";
import type { Scope } from "../place.ts";
import { code, mono } from "../ui/code.ts";
import { confirmFirst, showDialog } from "../ui/dialog.ts";
import { type Child, el, fill, h } from "../ui/dom.ts";
import { clip } from "../ui/format.ts";
import { badge, button, failure, muted, quietButton, strong } from "../ui/parts.ts";
import { describeGate } from "./approval.ts";
import { verdictBadge } from "./rules.ts";

const DEFAULTS = "defaults";

interface Answerer {
  context: string;
  name?: string;
}

type ChainEntry = { entry: Entry; shadowedBy?: Answerer; hidden?: boolean };

export interface Link {
  context: string;
  name?: string;
  remoteParent?: boolean;
  entries: ChainEntry[];
  guards: Guard[];
}

export interface Explanation {
  outcome: "answered" | "kernel" | "denied" | "missing";
  answerer?: Answerer;
  rest?: string[];
  gates?: Guard[];
  message?: string;
}

const KINDS: Record<string, string> = {
  loopback: "mount",
  "durable-object": "built in",
  "dynamic-worker": "stored code",
  "dynamic-durable-object": "stateful code",
};

const GATED = { hold: "Held for approval", deny: "Denied" };

function nameIn(chain: Link[], context: string) {
  if (context === DEFAULTS) return "the defaults";
  return chain.find((link) => link.context === context)?.name ?? `${context.slice(0, 4)}…${context.slice(-6)}`;
}

const naming = (chain: Link[], { context, name }: Answerer): Child => [
  name ? mono(name) : "the remote parent",
  " of ",
  strong(nameIn(chain, context)),
];

/** Returns where each entry is that meets a condition. */
const entriesOf = (chain: Link[], meets: (entry: ChainEntry) => boolean): Answerer[] =>
  chain.flatMap(({ context, entries }) => entries.filter(meets).map(({ entry }) => ({ context, name: entry.name })));

export function explanation(chain: Link[], { outcome, answerer, rest, gates = [], message }: Explanation) {
  if (outcome === "kernel") return el("p.notice", "That is one of the handle's own verbs, which nothing can shadow.");
  if (!answerer)
    return h("p.notice", { "data-tone": "bad" }, outcome === "denied" ? "Denied: " : "Nothing answers: ", message);
  const entry = chain
    .find(({ context }) => context === answerer.context)
    ?.entries.find(({ entry }) => entry.name === answerer.name)?.entry;
  const away = entry?.connected === false;
  return h(
    "div.notice",
    { "data-tone": away ? "bad" : gates.length > 0 ? "warn" : "good" },
    el("p", "Answered by ", naming(chain, answerer), rest && [", which gets ", mono(rest.join("."))], "."),
    away && el("p", "Its provider is not connected, so the call fails."),
    gates.map((gate) => el("p", GATED[gate.verdict ?? "deny"], " by the gate on ", describeGate(gate), ".")),
  );
}

function showEntry(context: string, { name, instructions, meta }: Entry) {
  const types = h("div.contents");
  const close = button("Close", () => dialog.close());
  const dialog = showDialog(
    name,
    el("p.prose", instructions ?? "It has no instructions."),
    types,
    meta && code(JSON.stringify(meta, null, 2)),
    el("div.actions", close),
  );
  if (context === DEFAULTS) return;
  get<Description>(contextUrl(context)).then(
    ({ capabilities }) => {
      const text = capabilities.find((entry) => !entry.from && entry.name === name)?.types;
      fill(types, text && code(text));
    },
    (error) => fill(types, failure(error)),
  );
}

/** Draws each context from the chosen one up, with the entry that answers marked. */
export function chainPicture(scope: Scope, chain: Link[], answerer: Answerer | undefined, changed: () => void) {
  const change = (context: string, verb: string, body: object) => () =>
    post(`${contextUrl(context)}:${verb}`, body).then(changed);

  function entryRow({ context }: Link, { entry, shadowedBy, hidden }: ChainEntry) {
    const { name, path, kind, connected, instructions } = entry;
    const state = {
      "data-answers": answerer?.context === context && answerer.name === name,
      "data-unreached": Boolean(shadowedBy || hidden),
    };
    const label = h("button.name", { onclick: () => showEntry(context, entry) }, mono(name));
    const unreached = shadowedBy ? ["shadowed by ", naming(chain, shadowedBy)] : hidden && "hidden by narrowing";
    if (context === DEFAULTS)
      return h("li.spread", state, label, shadowedBy ? muted(unreached) : hidden && el("span.unseen", unreached));

    const shadows = entriesOf(chain, ({ shadowedBy }) => shadowedBy?.context === context && shadowedBy.name === name);
    const shadowed = shadows.map((other, i) => [i > 0 && ", ", naming(chain, other)]);
    const above = chain.slice(chain.findIndex((link) => link.context === context) + 1);
    const [around] = entriesOf(above, (it) => !it.shadowedBy && !it.hidden && name.startsWith(`${it.entry.name}.`));
    const about = ["Calls of ", mono(name), " will go to what it shadows, or fail."];
    const revoke = () =>
      confirmFirst("Revoke the entry?", about, "Revoke", change(context, "revokeCapability", { path }));
    const connection = connected ? badge("connected", "good") : badge("disconnected", "bad");
    const summary = el(
      "div",
      el("div.toolbar", label, badge(KINDS[kind] ?? kind), connected !== undefined && connection),
      instructions && el("p.muted", clip(instructions, 160)),
      unreached && el("p.relation", unreached),
      around && !unreached && el("p.relation", "shadows a part of ", naming(chain, around)),
      shadowed.length > 0 && el("p.relation", "shadows ", shadowed),
    );
    return h(
      "li.spread",
      state,
      summary,
      h("button.quiet", { onclick: revoke, "aria-label": `Revoke ${name}` }, "Revoke"),
    );
  }

  function guardRow({ context }: Link, guard: Guard) {
    const allowed = guard.allow?.map((path, i) => [i > 0 && ", ", mono(path.join("."))]);
    const what: Child = guard.verdict
      ? [verdictBadge(guard.verdict), " Gate on ", describeGate(guard)]
      : [badge("narrowed", "info"), " Inherits ", allowed?.length ? ["only ", allowed] : "nothing"];
    const lift = () =>
      confirmFirst("Lift the guard?", what, "Lift", change(context, "liftGuard", { guardId: guard.id }));
    return el("li.spread", el("div", what), quietButton("Lift", lift));
  }

  function contextCard(link: Link, isChosen: boolean) {
    const { context, entries, guards } = link;
    const isDefaults = context === DEFAULTS;
    const role = isDefaults ? "built in" : context === scope.project.id ? "project" : "context";
    const name = isDefaults ? "Defaults" : nameIn(chain, context);
    const title = isChosen || isDefaults ? name : h("a", { href: scope.link("contexts", context) }, name);
    const rows = [...guards.map((guard) => guardRow(link, guard)), ...entries.map((entry) => entryRow(link, entry))];
    return el(
      "section.card",
      el("header.line", el("h3", title), muted(role)),
      rows.length > 0 ? el("ul", rows) : el("p.note", "Nothing of its own yet. Mount a server here, or gate a path."),
    );
  }

  const arrowFrom = ({ remoteParent }: Link) =>
    el("p.arrow.muted", remoteParent ? "a miss goes to a remote parent; its own requests go to" : "a miss goes to");
  const items = chain.map((link, i) =>
    h(
      "li",
      { "data-defaults": link.context === DEFAULTS },
      i > 0 && arrowFrom(chain[i - 1]),
      contextCard(link, i === 0),
    ),
  );
  return h("ol.chain", { "aria-label": "The chain" }, items);
}
