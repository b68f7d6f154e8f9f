// What surrounds a conversation: who the agent is, above it, and what it waits for, below.

import type { AgentCatalogRecord, AgentInfo, Approval } from "itx";
import { agentPlace } from "../access/names.ts";
import { post } from "../api/rest.ts";
import { summaryOf } from "../pages/approval.ts";
import type { Scope } from "../place.ts";
import { mono } from "../ui/code.ts";
import { type Child, el, h } from "../ui/dom.ts";
import { clip, count, when } from "../ui/format.ts";
import { acting, button, linkButton, quietButton } from "../ui/parts.ts";
import { AGENT_EVENTS, agentUrl } from "./api.ts";
import { agentState, titleOf } from "./catalog.ts";
import { costOf } from "./cost.ts";
import { configureAgent, deleteAgent, forkAgent, raiseLimits, stopAgent } from "./dialogs.ts";

export type Timer = { id: string; at: string; text?: string };

/** How many approvals and timers have a line of their own. */
const LINES = 2;

export interface Identity {
  info: Pick<AgentInfo, "path" | "context" | "config" | "total">;
  record?: AgentCatalogRecord;
  ancestors: AgentCatalogRecord[];
  held: number;
}

export function identity(scope: Scope, { info: { path, context, config, total }, record, ancestors, held }: Identity) {
  const { project, link } = scope;
  const pinned = !record?.summary.pinned;
  const events = [{ type: `${AGENT_EVENTS}summary-updated`, payload: { pinned } }];
  const action = (label: string, work: () => Promise<unknown>) => quietButton(label, acting(work));
  const crumb = (agent: AgentCatalogRecord) => [h("a", { href: link("agents", agent.path) }, titleOf(agent)), " / "];
  const about = [
    record?.summary.activity ?? record?.summary.description ?? h("span", { title: path }, agentPlace(scope, path)),
    config.template && ` · follows ${config.template}`,
    total.tokens > 0 && [" · ", h("span.whole", { title: "Ever, with the agents that it spawned" }, costOf(total))],
  ];
  return [
    el(
      "div",
      ancestors.length > 0 && el("p.muted", ancestors.map(crumb)),
      el("div.toolbar", el("h2", record ? titleOf(record) : path), record && agentState(record, held)),
      el("p.muted", about),
    ),
    el(
      "div.actions",
      action(pinned ? "Pin" : "Unpin", () => post(`${agentUrl(project.id, path)}:append`, { events })),
      action("Configure", () => configureAgent(scope, path)),
      action("Fork", () => forkAgent(scope, path)),
      h("a.button.quiet", { href: link("runs", `agent:${path}`) }, "Runs"),
      h("a.button.quiet", { href: link("contexts", context) }, "Context"),
      h("a.button.quiet", { href: link("streams", path) }, "Journal"),
      action("Delete", () => deleteAgent(scope, path)),
    ),
  ];
}

export interface Waits extends Pick<AgentInfo, "path" | "paused"> {
  held: Approval[];
  /** How many of its scripts wait, for an approval or for a time. */
  runs: number;
  timers: Timer[];
}

const notice = (tone: string, text: Child, ...actions: Child[]) =>
  h("div.notice.spread", { "data-tone": tone }, el("p", text), el("div.actions", actions));

/** A limit is lifted where it is set: on this agent, on one that spawned it, or on a context. */
function pause(scope: Scope, { agent, message }: NonNullable<AgentInfo["paused"]>) {
  if (!agent) return notice("warn", ["Paused: ", message], linkButton("Budgets", scope.link("budgets")));
  const resume = acting(() => post(`${agentUrl(scope.project.id, agent)}:resume`, {}));
  const raise = acting(() => raiseLimits(scope, agent));
  return notice("warn", ["Paused: ", message], button("Raise the limits", raise), button("Resume", resume));
}

function timerLines(scope: Scope, path: string, timers: Timer[]) {
  const lines = timers.map(({ id, at, text = "" }) => {
    const cancel = acting(() => post(`${agentUrl(scope.project.id, path)}:cancelTimer`, { id }));
    return notice("plain", ["A timer (", when(at), "): ", clip(text, 120)], button("Cancel the timer", cancel));
  });
  if (timers.length <= LINES) return lines;
  const summary = el("summary", `${count(timers.length, "timer")}. The next is `, when(timers[0].at));
  return el("details.timers", summary, lines);
}

export function waits(scope: Scope, { path, paused, held, runs, timers }: Waits) {
  const stop = () =>
    button(
      "Stop",
      acting(() => stopAgent(scope, path)),
    );
  const review = ({ id }: Approval) => linkButton("Review", scope.link("approvals", id));
  const approval = (one: Approval) =>
    notice("warn", ["Waiting for your approval: ", mono(clip(summaryOf(one), 160))], review(one), runs > 0 && stop());
  return [
    paused && pause(scope, paused),
    held.slice(0, LINES).map(approval),
    held.length > LINES && notice("warn", `And ${count(held.length - LINES, "more call")}.`, review(held[LINES])),
    held.length === 0 && runs > 0 && notice("plain", `It has ${count(runs, "waiting script")}.`, stop()),
    timerLines(scope, path, timers),
  ];
}
