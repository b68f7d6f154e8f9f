// An entry in the picture of a chain.

import type { Description, Entry } from "itx";
import { contextUrl, get, post } from "../api/rest.ts";
import type { Scope } from "../place.ts";
import { code, mono } from "../ui/code.ts";
import { liveBadge } from "../ui/connection.ts";
import { confirmDestroy } from "../ui/destroy.ts";
import { showDialog } from "../ui/dialog.ts";
import { type Child, el, fill, h } from "../ui/dom.ts";
import { clip, count, joined } from "../ui/format.ts";
import { badge, button, failure, muted } from "../ui/parts.ts";
import { type Answerer, type ChainEntry, DEFAULTS, type Link, ownEntry } from "./api.ts";
import { Directory } from "./directory.ts";
import { editGate } from "./gates.ts";
import { rowButton } from "./guards.ts";
import { nameIn, naming, some } from "./words.ts";

const KINDS: Record<string, string> = {
  loopback: "mount",
  live: "live entry",
  "durable-object": "built-in entry",
  "dynamic-worker": "stored code",
  "dynamic-durable-object": "stateful code",
};

export const kindOf = ({ kind }: Entry) => KINDS[kind] ?? kind;

/** What ends when an entry is revoked, or gives way to another. */
export const endsWith = ({ members }: Entry): Child[] => [
  members ? `its ${count(members, "operation")}` : null,
  "the held calls, subscriptions, schedules and links that came through it",
];

/** Returns where each entry is that meets a condition. */
const entriesOf = (chain: Link[], meets: (entry: ChainEntry) => boolean): Answerer[] =>
  chain.flatMap(({ context, entries }) => entries.filter(meets).map(({ entry }) => ({ context, name: entry.name })));

/** Returns the entries that would answer, in whole or in part, if one were not there. */
function shadowsOf(chain: Link[], context: string, name: string) {
  const above = chain.slice(chain.findIndex((link) => link.context === context) + 1);
  const whole = entriesOf(
    chain,
    (it) => !it.hidden && it.shadowedBy?.context === context && it.shadowedBy.name === name,
  );
  const [part] = entriesOf(above, (it) => !it.shadowedBy && !it.hidden && name.startsWith(`${it.entry.name}.`));
  return { whole, part };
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

/** Revokes an entry of the chain's first context. */
function revoke({ project }: Scope, chain: Link[], { entry, provisionId }: ChainEntry, changed: () => void) {
  const [{ context }, { name, path, group }] = [chain[0], entry];
  const { whole, part } = shadowsOf(chain, context, name);
  const heir = whole.at(0) ?? part;
  confirmDestroy({
    verb: "Revoke",
    kind: kindOf(entry),
    name: `${name} of ${nameIn(chain, context)}`,
    about: ["Calls of ", mono(name), heir ? [" may then go to ", naming(chain, heir), "."] : " will fail."],
    async losses() {
      const directory = await Directory.read(project);
      const below = some(
        "context",
        directory.below(context).map(({ id }) => directory.label(id)),
      );
      return [...endsWith(entry), below && `its use wherever it is inherited, in up to ${below}`];
    },
    async submit({ signal }) {
      // In a group, the id is that of one provider.
      const body = { path, provisionId: group ? undefined : provisionId };
      await post(`${contextUrl(context)}:revokeCapability`, body, signal).finally(changed);
      if (await ownEntry(context, name))
        throw new Error(`Someone has provided ${name} again meanwhile, and that stays.`);
    },
  });
}

/** Draws an entry. One that is inherited is other contexts' too, so it cannot be revoked from here. */
export function entryRow(
  scope: Scope,
  chain: Link[],
  { context }: Link,
  listed: ChainEntry,
  answerer: Answerer | undefined,
  changed: () => void,
) {
  const { entry, shadowedBy, hidden } = listed;
  const { name, path, connected, instructions } = entry;
  const unreached = Boolean(shadowedBy || hidden);
  const state = {
    "data-answers": answerer?.context === context && answerer.name === name,
    "data-unreached": unreached,
  };
  const label = h("button.name", { onclick: () => showEntry(context, entry) }, mono(name));
  const why = hidden ? "hidden by narrowing" : shadowedBy && ["shadowed by ", naming(chain, shadowedBy)];
  if (context === DEFAULTS) return h("li.spread", state, label, why && (hidden ? el("span.unseen", why) : muted(why)));

  const { whole, part } = shadowsOf(chain, context, name);
  const connection = connected ? liveBadge("connected") : liveBadge("disconnected", "bad");
  const summary = el(
    "div",
    el("div.toolbar", label, badge(kindOf(entry)), connected !== undefined && connection),
    instructions && el("p.muted", clip(instructions, 160)),
    why && el("p.relation", why),
    part && !unreached && el("p.relation", "shadows a part of ", naming(chain, part)),
    whole.length > 0 && el("p.relation", "shadows ", joined(whole.map((other) => naming(chain, other)))),
  );
  const deny = () => editGate(chain[0].context, { path, verdict: "deny" }, changed);
  const action =
    context === chain[0].context
      ? rowButton("Revoke", name, () => revoke(scope, chain, listed, changed))
      : !unreached && rowButton("Deny here", name, deny);
  return h("li.spread", state, summary, action);
}
