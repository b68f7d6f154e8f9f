import type { AgentCatalogRecord } from "itx";
import { subscribe } from "../api/capnweb.ts";
import { keep } from "../api/live.ts";
import { h } from "../ui/dom.ts";
import { icon } from "../ui/icons.ts";
import { badge } from "../ui/parts.ts";
import { Store } from "../ui/store.ts";

type Agents = Record<string, AgentCatalogRecord>;

export const titleOf = ({ path, summary }: AgentCatalogRecord) =>
  summary.title || path.slice(path.lastIndexOf("/") + 1);

const WAITS = { user_input: "needs you", external_event: "awaits an event", timer: "on a timer" };

/** An agent's pin and what it waits for. */
export const agentState = ({ summary: { waitingFor, pinned } }: AgentCatalogRecord) => [
  waitingFor && badge(WAITS[waitingFor], waitingFor === "user_input" ? "warn" : "plain"),
  pinned && h("span.pin", { role: "img", "aria-label": "pinned" }, icon("pin")),
];

/** A project's agents, from `itx.agents.liveState`. */
export class Catalog {
  readonly error = new Store<unknown>(undefined);
  readonly #agents = new Store<Agents | undefined>(undefined);
  readonly #project: string;
  readonly #signal: AbortSignal;
  #following = false;

  constructor(project: string, signal: AbortSignal) {
    [this.#project, this.#signal] = [project, signal];
  }

  /** Returns the agents by path, which from now on are kept up to date. They are undefined until they are known. */
  follow() {
    if (this.#following) return this.#agents;
    [this.#following, this.error.value] = [true, undefined];
    const attempt = (signal: AbortSignal, reached: () => void) =>
      subscribe<{ agents: Agents }>(this.#project, ["agents", "liveState"], signal, ({ agents }) => {
        reached();
        this.#agents.value = agents;
      });
    keep(this.#signal, attempt, (error) => {
      [this.#following, this.error.value] = [false, error];
    });
    return this.#agents;
  }

  /** Those that are pinned, and then the rest, each by their latest work. */
  get list() {
    return Object.values(this.#agents.value ?? {}).sort(
      (a, b) =>
        Number(b.summary.pinned) - Number(a.summary.pinned) ||
        Date.parse(b.timestamps.lastWorkAt) - Date.parse(a.timestamps.lastWorkAt),
    );
  }

  /** Returns the agents whose paths lead to an agent's, outermost first. */
  ancestorsOf(path: string) {
    return [...path.matchAll(/\//g)].flatMap(({ index }) => this.#agents.value?.[path.slice(0, index)] ?? []);
  }
}
