// What goes with a token or a person, and asking before either is taken away.

import type { Run, Token, TokenDetails } from "itx";
import { get, ignoreGone, list, remove, withQuery } from "../api/rest.ts";
import type { Scope } from "../place.ts";
import { mono } from "../ui/code.ts";
import { confirmDestroy } from "../ui/destroy.ts";
import type { Field } from "../ui/dialog.ts";
import type { Child } from "../ui/dom.ts";
import { count, joined, number } from "../ui/format.ts";
import { contextLink, tokensOf } from "./names.ts";

/** A token or a person. */
export interface Holder {
  id: string;
  /** The REST URL of the context that keeps it. */
  home: string;
  role: Token["kind"];
  /** Set for a person. */
  email?: string;
}

const NAMED = 8;

/** Some things in a sentence. */
export const someOf = (items: Child[]): Child => [
  joined(items.slice(0, NAMED)),
  items.length > NAMED && ` and ${number(items.length - NAMED)} more`,
];

const tokenNames = (tokens: Token[]) => someOf(tokens.map(({ id, name }) => mono(name ?? id)));

/** Returns what ends with a token or a person in any case, what it made, and what it installed. */
export async function dependentsOf(scope: Scope, { id, home, email }: Holder) {
  const asker = email ? { person: email } : { tokenId: id };
  const [details, tokens, ...runs] = await Promise.all([
    get<TokenDetails>(`${home}/tokens/${id}`),
    tokensOf(scope),
    ...["queued", "running", "waiting"].map((state) => list<Run>(`${scope.url}/runs`, "runs", { ...asker, state })),
  ]);
  const unfinished = runs.flat().length;
  const held = scope.inbox.pending.filter(({ requestedBy: by }) => (email ? by.person === email : by.tokenId === id));
  const own = tokens.filter(({ person, kind }) => email && person === email && kind !== "confined");
  const direct = tokens.filter(({ maker }) => maker === id || own.some((token) => token.id === maker));
  // The server counts their own tokens with those that they made.
  const [madeTokens, links] = [details.made.tokens - own.length, details.made.links];
  const made = [madeTokens > 0 && count(madeTokens, "token"), links > 0 && count(links, "shared link")].filter(Boolean);
  return {
    ending: [
      own.length > 0 && ["The tokens that stand for them: ", tokenNames(own)],
      unfinished > 0 && `${count(unfinished, "unfinished run")}`,
      held.length > 0 && `${count(held.length, "call")} waiting for approval`,
    ],
    made: made.length > 0 && [made.join(" and "), direct.length > 0 && [": ", tokenNames(direct)]],
    installed: details.installed.map(({ kind, name, context, stream }) => [
      [kind, " ", mono(name)],
      stream && [" on ", mono(stream)],
      context && context !== scope.project.id && [" in ", contextLink(scope, context)],
    ]),
  };
}

interface Revocation {
  verb: string;
  kind: string;
  name: string;
  about: Child;
  /** What else goes with it. */
  losses?: Child[];
  /** The REST URL that ends it. */
  url: string;
  done(): void;
}

/** Asks before ending a token or a person, with all that would go too, and what may be kept. */
export async function confirmRevoke(scope: Scope, holder: Holder, { url, done, losses = [], ...words }: Revocation) {
  const { ending, made, installed } = await dependentsOf(scope, holder);
  const mayKeep = holder.role === "member" && installed.length > 0;
  const fields: Record<string, Field> = {};
  if (made) {
    const options = { false: "End them too", true: "Keep them, as made by me" };
    fields.keepTokens = { label: "The tokens and links it made", options, hint: made };
  }
  if (mayKeep) {
    const options = { false: "Keep it", true: "Remove it too" };
    fields.installed = { label: "What it installed", options, hint: someOf(installed) };
  }
  await confirmDestroy({
    ...words,
    losses: [...losses, ...ending, ...(mayKeep ? [] : installed.map((thing) => ["The ", thing]))],
    fields,
    async submit({ changed, signal }) {
      await remove(withQuery(url, changed), signal).catch(ignoreGone);
      done();
    },
  });
}
