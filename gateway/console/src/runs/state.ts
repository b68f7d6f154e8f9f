// A run in a few words.

import type { Run } from "itx";
import { actor } from "../access/names.ts";
import type { Scope } from "../place.ts";
import { liveBadge } from "../ui/connection.ts";
import { duration } from "../ui/format.ts";
import { badge, type Tone } from "../ui/parts.ts";

const TONES: Record<Run["state"], Tone> = {
  queued: "plain",
  running: "info",
  waiting: "plain",
  succeeded: "good",
  failed: "bad",
  cancelled: "plain",
};

const WAITS = {
  approval: "needs approval",
  sleep: "sleeping",
  event: "awaits an event",
  agent: "awaits an agent",
  run: "awaits a run",
  release: "paused",
};

export function runBadge({ state, waitingFor, settledAt }: Run) {
  if (settledAt) return badge(state, TONES[state]);
  if (!waitingFor) return liveBadge(state, TONES[state]);
  return liveBadge(WAITS[waitingFor.kind], ["approval", "release"].includes(waitingFor.kind) ? "warn" : "plain");
}

export const titleOf = ({ name, kind }: Run) => name ?? (kind === "call" ? "A call" : "A script");

export const took = ({ createdAt, settledAt }: Run) =>
  settledAt && duration(Math.max(Date.parse(settledAt) - Date.parse(createdAt), 0));

/** A run does not say which role it had, so a token is named alone. */
export const askerOf = (scope: Scope, { tokenId, ...run }: Run) =>
  run.agent || run.person || !tokenId
    ? actor(scope, { ...run, kind: "admin" })
    : actor(scope, { kind: "confined", tokenId });
