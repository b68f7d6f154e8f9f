import type { AgentCatalogRecord } from "itx";
import { subscribe } from "../api/capnweb.ts";
import { keep, poll } from "../api/live.ts";
import { list } from "../api/rest.ts";
import { h } from "../ui/dom.ts";
import { icon } from "../ui/icons.ts";
import { badge } from "../ui/parts.ts";
import { Store } from "../ui/store.ts";

type Agents = Record<string, AgentCatalogRecord>;

export const titleOf = ({ path, summary }: AgentCatalogRecord) =>
  summary.title || path.slice(path.lastIndexOf("/") + 1);

const WAITS = { user_input: "needs you", external_event: "awaits an event", timer: "on a timer" };

/** An agent's pin and what it waits for. `held` is how many of its calls wait for approval. */
export const agentState = ({ summary }: AgentCatalogRecord, held = summary.approvals?.length ?? 0) => [
  held > 0
    ? badge("needs approval", "warn")
    : summary.waitingFor && badge(WAITS[summary.waitingFor], summary.waitingFor === "user_input" ? "warn" : "plain"),
  summary.pinned && h("span.pin", { role: "img", "aria-label": "pinned" }, icon("pin")),
];

/** A project's agents, from `itx.agents.liveState`. */
export class Catalog {
  readonly error = new Store<unknown>(undefined);
  readonly #agents = new Store<Agents | undefined>(undefined);
  readonly #project: string;
  readonly #signal: AbortSignal;
  /** When each agent last received or sent a message, by path. */
  #lastMessages = new Map<string, string>();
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

  /** Keeps the times of messages up to date, and calls back after each reading or failure. */
  followMessages(signal: AbortSignal, read: () => void) {
    return poll(signal, {
      read: () => list<{ path: string; at: string }>(`/v1/agents/${this.#project}:lastMessages`, "agents"),
      show: (all) => {
        this.#lastMessages = new Map(all.map(({ path, at }) => [path, at]));
        read();
      },
      fail: read, // The list then goes by the agents' own reports of their work.
    });
  }

  /** Returns the time of an agent's latest message or work. */
  lastActive({ path, timestamps: { lastWorkAt } }: AgentCatalogRecord) {
    const message = this.#lastMessages.get(path);
    return message && Date.parse(message) > Date.parse(lastWorkAt) ? message : lastWorkAt;
  }

  /** Those that are pinned, and then the rest, each by when they were last active. */
  get list() {
    return Object.values(this.#agents.value ?? {})
      .map((agent) => ({ agent, at: Date.parse(this.lastActive(agent)) }))
      .sort((a, b) => Number(b.agent.summary.pinned) - Number(a.agent.summary.pinned) || b.at - a.at)
      .map(({ agent }) => agent);
  }

  /** Returns the agents whose paths lead to an agent's, outermost first. */
  ancestorsOf(path: string) {
    return [...path.matchAll(/\//g)].flatMap(({ index }) => this.#agents.value?.[path.slice(0, index)] ?? []);
  }
}
