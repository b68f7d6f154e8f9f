// What the server says of a context's chain.

import type { Entry, Guard } from "itx";
import { hasCode } from "itx/src/errors.js";
import { contextUrl, get } from "../api/rest.ts";

export const DEFAULTS = "defaults";

export interface Answerer {
  context: string;
  name?: string;
}

export interface ChainEntry {
  entry: Entry;
  provisionId?: string;
  shadowedBy?: Answerer;
  hidden?: boolean;
}

export interface Link {
  context: string;
  name?: string;
  remoteParent?: boolean;
  entries: ChainEntry[];
  guards: Guard[];
}

export interface ArgumentField {
  expression: string;
  type?: string;
}

export interface Explanation {
  outcome: "answered" | "kernel" | "denied" | "missing";
  answerer?: Answerer;
  rest?: string[];
  gates?: Guard[];
  message?: string;
  asks?: boolean;
  unchecked?: boolean;
  members?: string[];
  fields?: ArgumentField[];
}

export const readChain = async (context: string, confined = false) =>
  (await get<{ chain: Link[] }>(`${contextUrl(context)}:chain`, { confined })).chain;

export const remembers = ({ limit, after }: Guard) => Boolean(limit || after);

/** Returns a chain whose gates have what they remember of the calls from its first context. */
export async function withHistories(chain: Link[]) {
  if (!chain.some(({ guards }) => guards.some(remembers))) return chain;
  const { guards } = await get<{ guards: Guard[] }>(`${contextUrl(chain[0].context)}/guards`);
  const listed = new Map(guards.map((guard) => [guard.id, guard]));
  return chain.map((link) => ({ ...link, guards: link.guards.map((guard) => listed.get(guard.id) ?? guard) }));
}

export async function ownEntry(context: string, name: string) {
  const [own] = await readChain(context);
  return own.entries.find(({ entry }) => entry.name === name);
}

export const explain = (context: string, path: string[], confined = false) =>
  get<Explanation>(`${contextUrl(context)}:explain`, { path, confined }).catch((error): Explanation => {
    if (!hasCode(error, "BAD_REQUEST", "LIMIT_EXCEEDED")) throw error;
    return { outcome: "missing", message: error.message };
  });
