import type { Approval, Event } from "itx";
import { sleep } from "itx/src/sleep.js";
import { Store } from "../ui/store.ts";
import { keep, readEvents, visible } from "./live.ts";
import { contextUrl, get, list, parse, streamUrl } from "./rest.ts";

/** How many decided approvals are shown. */
export const HISTORY = 200;

const progress = (approval?: Approval) => (!approval ? 0 : approval.state === "pending" ? 1 : approval.outcome ? 3 : 2);

/** A project's approvals, kept up to date. */
export class Inbox {
  /** Undefined until the pending ones are known. */
  readonly approvals = new Store<Map<string, Approval> | undefined>(undefined);
  readonly error = new Store<unknown>(undefined);
  readonly #project: string;
  readonly #url: string;
  /** What came before the pending ones were known. */
  readonly #early: Approval[] = [];

  constructor(project: string, signal: AbortSignal) {
    this.#project = project;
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
  }

  get pending() {
    return [...(this.approvals.value?.values() ?? [])].filter(({ state }) => state === "pending");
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
        else if (first) this.#restart(first);
        if (!approval) first = undefined;
      }
      if (news.length > 0) this.put(...news);
    });
  }

  /** Takes all that is pending. What else was pending has been decided meanwhile, and is read again if it is shown. */
  #restart(pending: Approval[]) {
    const decided = [...(this.approvals.value?.values() ?? [])].filter(({ state }) => state !== "pending");
    this.approvals.value = new Map([...pending, ...decided.slice(-HISTORY)].map((approval) => [approval.id, approval]));
    if (this.#early.length > 0) this.put(...this.#early.splice(0));
  }

  /** Takes approvals from anywhere, and keeps whichever account of each is further on. */
  put(...news: Approval[]) {
    if (!this.approvals.value) {
      this.#early.push(...news);
      return;
    }
    const all = new Map(this.approvals.value);
    for (const approval of news)
      if (progress(approval) > progress(all.get(approval.id))) all.set(approval.id, approval);
    this.approvals.value = all;
  }

  async load(id: string) {
    this.put((await get<{ approval: Approval }>(`${this.#url}/${encodeURIComponent(id)}`)).approval);
  }

  /** Loads the latest approvals. The list starts at the oldest, so the journal says where to begin, if it may be read. */
  async loadHistory(mayReadJournal: boolean) {
    let after: string | undefined;
    if (mayReadJournal) {
      const journal = streamUrl(this.#project, "/approvals");
      const { headOffset } = await get<{ headOffset: number }>(journal, { beforeOffset: 1 });
      const query = {
        afterOffset: headOffset - 3 * HISTORY,
        limit: 1,
        eventTypes: "events.iterate.com/approval/requested",
      };
      if (query.afterOffset > 0) after = (await get<{ events: Event[] }>(journal, query)).events[0]?.payload.id;
    }
    let latest: Approval[] = [];
    for (;;) {
      const { approvals } = await get<{ approvals: Approval[] }>(this.#url, { after });
      if (approvals.length === 0) return this.put(...latest);
      latest = [...latest, ...approvals.filter(({ state }) => state !== "pending")].slice(-HISTORY);
      after = approvals.at(-1)?.id;
    }
  }
}
