// The picture of a context's chain.

import type { Scope } from "../place.ts";
import { el, h } from "../ui/dom.ts";
import { muted } from "../ui/parts.ts";
import { type Answerer, DEFAULTS, type Link } from "./api.ts";
import { entryRow } from "./entries.ts";
import { guardRow } from "./guards.ts";
import { nameIn } from "./words.ts";

/** Draws each context from the chosen one up, with the entry that answers marked. */
export function chainPicture(scope: Scope, chain: Link[], answerer: Answerer | undefined, changed: () => void) {
  function contextCard(link: Link, isChosen: boolean) {
    const { context, entries, guards } = link;
    const isDefaults = context === DEFAULTS;
    const role = isDefaults ? "built in" : context === scope.project.id ? "project" : "context";
    const name = isDefaults ? "Defaults" : nameIn(chain, context);
    const isAbove = !isChosen && !isDefaults;
    const title = isAbove ? h("a", { href: scope.link("contexts", context) }, name) : name;
    const rows = [
      ...guards.map((guard) => guardRow(chain, link, guard, changed)),
      ...entries.map((entry) => entryRow(scope, chain, link, entry, answerer, changed)),
    ];
    const none = isChosen ? "Nothing of its own yet. Mount a server here, or gate a path." : "Nothing of its own.";
    return el(
      "section.card",
      el("header.toolbar", el("h3", title), muted(role, isAbove && rows.length > 0 && ", changed on its own page")),
      rows.length > 0 ? el("ul", rows) : el("p.note", none),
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
