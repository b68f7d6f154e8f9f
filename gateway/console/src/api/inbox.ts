import type { Approval, Project } from "itx";
import { sleep } from "itx/src/sleep.js";
import { Store } from "../ui/store.ts";
import { parse } from "./json.ts";
import { keep, readEvents, visible } from "./live.ts";
import { contextUrl, get, list } from "./rest.ts";

/** How many decided approvals are shown. */
const HISTORY = 200;

const isPending = ({ state }: Approval) => state === "pending";
const isSettled = ({ state, outcome }: Approval) => state !== "pending" && (state !== "approved" || !!outcome);
const progress = (approval: Approval) => Number(!isPending(approval)) + Number(isSettled(approval));

export const decidedAt = ({ decision, expiresAt }: Approval) => decision?.at ?? expiresAt;

/** A project's approvals, kept up to date. */
export class Inbox {
  /** Undefined until the pending ones are known. */
  readonly approvals = new Store<Map<string, Approval> | undefined>(undefined);
  /** Counts the times that it began to follow. What was decided before the latest may be missing. */
  readonly connections = new Store(0);
  /** The caller's other projects in which calls wait. */
  readonly elsewhere = new Store<{ project: Project; count: number }[]>([]);
  readonly error = new Store<unknown>(undefined);
  readonly #url: string;
  /** What came before the pending ones were known. */
  readonly #early: Approval[] = [];

  constructor(project: string, signal: AbortSignal) {
    this.#url = `${contextUrl(project)}/approvals`;
    keep(signal, this.#watch.bind(this), (error) => {
      this.error.value = error;
    });
    // A tab that is out of sight still has the count in its title.
    visible.watch(signal, async (inSight, turn) => {
      while (!inSight && !turn.aborted) {
        await sleep(10_000, turn);
        const pending = await list<Approval>(this.#url, "approvals", { state: "pending" }).catch(() => undefined);
        if (pending && !turn.aborted) this.#restart(pending);
      }
    });
    visible.watch(signal, (inSight, turn) => this.#countElsewhere(project, inSight ? 5000 : 20_000, turn));
  }

  get pending() {
    return [...(this.approvals.value?.values() ?? [])].filter(isPending);
  }

  /** Latest decision first. */
  get decided() {
    return [...(this.approvals.value?.values() ?? [])]
      .filter((approval) => !isPending(approval))
      .sort((a, b) => Date.parse(decidedAt(b)) - Date.parse(decidedAt(a)))
      .slice(0, HISTORY);
  }

  /** The calls that wait, oldest first, by the path of the agent that asked. */
  get waitingByAgent() {
    const ofAgents = this.pending.filter(({ requestedBy }) => requestedBy.agent);
    return Map.groupBy(ofAgents, ({ requestedBy }) => requestedBy.agent as string);
  }

  #watch(signal: AbortSignal, reached: () => void) {
    let first: Approval[] | undefined = [];
    return readEvents(`${this.#url}:watch`, signal, (messages) => {
      reached();
      const news: Approval[] = [];
      for (const { data } of messages) {
        const { approval } = parse(data);
        if (approval) (first ?? news).push(approval);
        else if (first) {
          this.#restart(first);
          this.connections.value++;
          first = undefined;
        }
      }
      if (news.length > 0) this.put(...news);
    });
  }

  /** Takes all that is pending. Whatever else had not ended may have since, and is read again if it is shown. */
  #restart(pending: Approval[]) {
    const known = [...pending, ...this.decided.filter(isSettled)];
    this.approvals.value = new Map(known.map((approval) => [approval.id, approval]));
    if (this.#early.length > 0) this.put(...this.#early.splice(0));
  }

  /** Asks one project at a time, since a browser has too few connections to follow them all. */
  async #countElsewhere(here: string, everyMs: number, signal: AbortSignal) {
    while (!signal.aborted) {
      const projects = await list<Project>("/v1/projects", "projects").catch(() => undefined);
      const waiting = [];
      for (const project of projects ?? []) {
        const count = project.id !== here && !signal.aborted && (await countWaiting(project).catch(() => 0));
        if (count) waiting.push({ project, count });
      }
      if (projects && !signal.aborted) this.elsewhere.value = waiting;
      await sleep(Math.max(everyMs, 200 * (projects?.length ?? 0)), signal);
    }
  }

  /** Takes approvals from anywhere, unless what it has of one is further on. */
  put(...news: Approval[]) {
    if (!this.approvals.value) {
      this.#early.push(...news);
      return;
    }
    const all = new Map(this.approvals.value);
    for (const approval of news)
      if (progress(approval) >= progress(all.get(approval.id) ?? approval)) all.set(approval.id, approval);
    this.approvals.value = all;
  }

  async load(id: string) {
    this.put((await get<{ approval: Approval }>(`${this.#url}/${encodeURIComponent(id)}`)).approval);
  }

  async loadDecided() {
    const query = { recentlyDecided: true, limit: HISTORY };
    this.put(...(await get<{ approvals: Approval[] }>(this.#url, query)).approvals);
  }
}

async function countWaiting({ id }: Project) {
  // No id sorts after "~", so the page is empty, and only its total is sent.
  const { total } = await get<{ total?: number }>(`${contextUrl(id)}/approvals`, { state: "pending", after: "~" });
  return total ?? 0;
}
