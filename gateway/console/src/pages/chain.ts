// The picture of a context's chain, and what it says of a path.

import type { Description, Entry, Guard } from "itx";
import { contextUrl, get, post } from "../api/rest.ts";
import type { Scope } from "../place.ts";
import { code, mono } from "../ui/code.ts";
import { ask, showDialog } from "../ui/dialog.ts";
import { type Child, fill, h } from "../ui/dom.ts";
import { clip } from "../ui/format.ts";
import { badge, failure, muted } from "../ui/parts.ts";
import { describeGate } from "./approval.ts";
import { verdictBadge } from "./rules.ts";

export const DEFAULTS = "defaults";

export interface Answerer {
  context: string;
  name?: string;
}

export interface Link {
  context: string;
  name?: string;
  remoteParent?: boolean;
  entries: { entry: Entry; shadowedBy?: Answerer; hidden?: boolean }[];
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

function nameIn(chain: Link[], context: string) {
  if (context === DEFAULTS) return "the defaults";
  return chain.find((link) => link.context === context)?.name ?? `${context.slice(0, 4)}…${context.slice(-6)}`;
}

const naming = (chain: Link[], { context, name }: Answerer): Child => [
  name ? mono(name) : "the remote parent",
  " of ",
  h("strong", null, nameIn(chain, context)),
];

export function explanation(chain: Link[], { outcome, answerer, rest, gates = [], message }: Explanation) {
  if (outcome === "kernel")
    return h("p.notice", null, "That is one of the handle's own verbs, which nothing can shadow.");
  if (!answerer)
    return h("p.notice", { "data-tone": "bad" }, outcome === "denied" ? "Denied: " : "Nothing answers: ", message);
  const entry = chain
    .find(({ context }) => context === answerer.context)
    ?.entries.find(({ entry }) => entry.name === answerer.name)?.entry;
  const away = entry?.connected === false;
  return h(
    "div.notice",
    { "data-tone": away ? "bad" : gates.length > 0 ? "warn" : "good" },
    h("p", null, "Answered by ", naming(chain, answerer), rest && [", which gets ", mono(rest.join("."))], "."),
    away && h("p", null, "Its provider is not connected, so the call fails."),
    gates.map((gate) =>
      h(
        "p",
        null,
        gate.verdict === "hold" ? "Held for approval by the gate on " : "Denied by the gate on ",
        describeGate(gate),
        ".",
      ),
    ),
  );
}

function showEntry(context: string, { name, instructions, meta }: Entry) {
  const types = h("div.contents");
  const dialog = showDialog(
    name,
    h("p.prose", null, instructions ?? "It has no instructions."),
    types,
    meta && code(JSON.stringify(meta, null, 2)),
    h("div.actions", null, h("button", { onclick: () => dialog.close() }, "Close")),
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
  const confirm = (title: string, about: Child, verb: string, url: string, body: object) => () =>
    ask(title, about, { verb, danger: true, submit: () => post(url, body).then(changed) });

  function entryRow({ context }: Link, { entry, shadowedBy, hidden }: Link["entries"][number]) {
    const { name, path, kind, connected, instructions } = entry;
    const state = {
      "data-answers": answerer?.context === context && answerer.name === name,
      "data-unreached": Boolean(shadowedBy || hidden),
    };
    const label = h("button.name", { onclick: () => showEntry(context, entry) }, mono(name));
    const unreached = shadowedBy ? ["shadowed by ", naming(chain, shadowedBy)] : hidden && "hidden by narrowing";
    if (context === DEFAULTS)
      return h("li", state, label, shadowedBy ? muted(unreached) : hidden && h("span.unseen", null, unreached));

    const shadows = chain.flatMap((link) =>
      link.entries
        .filter(({ shadowedBy }) => shadowedBy?.context === context && shadowedBy.name === name)
        .map(({ entry }) => ({ context: link.context, name: entry.name })),
    );
    const above = chain.slice(chain.findIndex((link) => link.context === context) + 1);
    const [around] = above.flatMap((link) =>
      link.entries
        .filter(({ entry, shadowedBy, hidden }) => !shadowedBy && !hidden && name.startsWith(`${entry.name}.`))
        .map(({ entry }) => ({ context: link.context, name: entry.name })),
    );
    const revoke = confirm(
      "Revoke the entry?",
      ["Calls of ", mono(name), " will go to what it shadows, or fail."],
      "Revoke",
      `${contextUrl(context)}:revokeCapability`,
      { path },
    );
    return h(
      "li",
      state,
      h(
        "div",
        null,
        h(
          "div.marks",
          null,
          label,
          badge(KINDS[kind] ?? kind),
          connected !== undefined && (connected ? badge("connected", "good") : badge("disconnected", "bad")),
        ),
        instructions && h("p.muted", null, clip(instructions, 160)),
        unreached && h("p.relation", null, unreached),
        around && !unreached && h("p.relation", null, "shadows a part of ", naming(chain, around)),
        shadows.length > 0 &&
          h(
            "p.relation",
            null,
            "shadows ",
            shadows.map((other, i) => [i > 0 && ", ", naming(chain, other)]),
          ),
      ),
      h("button.quiet", { onclick: revoke, "aria-label": `Revoke ${name}` }, "Revoke"),
    );
  }

  function guardRow({ context }: Link, guard: Guard) {
    const what: Child = guard.verdict
      ? [verdictBadge(guard.verdict), " Gate on ", describeGate(guard)]
      : [
          badge("narrowed", "info"),
          " Inherits ",
          guard.allow?.length
            ? ["only ", guard.allow.map((path, i) => [i > 0 && ", ", mono(path.join("."))])]
            : "nothing",
        ];
    const lift = confirm("Lift the guard?", what, "Lift", `${contextUrl(context)}:liftGuard`, { guardId: guard.id });
    return h("li.guard", null, h("div", null, what), h("button.quiet", { onclick: lift }, "Lift"));
  }

  return h(
    "ol.chain",
    { "aria-label": "The chain" },
    chain.map((link, i) => {
      const { context, entries, guards } = link;
      const isDefaults = context === DEFAULTS;
      const role = isDefaults ? "built in" : context === scope.project.id ? "project" : "context";
      const title = isDefaults ? "Defaults" : nameIn(chain, context);
      return h(
        "li",
        { "data-defaults": isDefaults },
        i > 0 &&
          h(
            "p.arrow",
            null,
            chain[i - 1].remoteParent ? "a miss goes to a remote parent; its own requests go to" : "a miss goes to",
          ),
        h(
          "section.card",
          null,
          h(
            "header",
            null,
            h("h3", null, i > 0 && !isDefaults ? h("a", { href: scope.link("contexts", context) }, title) : title),
            muted(role),
          ),
          entries.length + guards.length === 0
            ? h("p.note", null, "Nothing of its own yet. Mount a server here, or gate a path.")
            : h(
                "ul",
                null,
                guards.map((guard) => guardRow(link, guard)),
                entries.map((entry) => entryRow(link, entry)),
              ),
        ),
      );
    }),
  );
}
