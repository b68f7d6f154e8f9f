// The order of the list of agents.

import type { AgentCatalogRecord } from "itx";
import type { Scope } from "../place.ts";

export interface Row {
  agent: AgentCatalogRecord;
  depth: number;
  /** How many of its calls wait for approval. */
  held: number;
  needsPerson: boolean;
  at: string;
}

/**
 * Lists those that need a person, then those that are pinned, and then the rest, each by when they were last active.
 * The rest are under the agents that they descend from, and bring those up with them.
 */
export function rowsOf({ catalog, inbox }: Scope) {
  const waiting = inbox.waitingByAgent;
  const rows = catalog.list.map((agent): Row => {
    const held = waiting.get(agent.path)?.length ?? 0;
    const needsPerson = held > 0 || agent.summary.waitingFor === "user_input";
    return { agent, depth: 0, held, needsPerson, at: catalog.lastActive(agent) };
  });
  const byPath = new Map(rows.map((row) => [row.agent.path, row]));
  const parentOf = ({ agent, needsPerson }: Row) =>
    needsPerson || agent.summary.pinned ? undefined : byPath.get(catalog.ancestorsOf(agent.path).at(-1)?.path ?? "");

  const children = new Map<Row | undefined, Set<Row>>();
  for (const first of rows.toSorted((a, b) => Number(b.needsPerson) - Number(a.needsPerson))) {
    for (let row: Row | undefined = first; row; row = parentOf(row)) {
      const parent = parentOf(row);
      children.set(parent, (children.get(parent) ?? new Set<Row>()).add(row));
    }
  }
  const below = (parent: Row | undefined, depth: number): Row[] =>
    [...(children.get(parent) ?? [])].flatMap((row) => [{ ...row, depth }, ...below(row, depth + 1)]);
  return below(undefined, 0);
}
