// The dialogs that make, change and end an agent.

import type { AgentInfo } from "itx";
import { get, post, remove } from "../api/rest.ts";
import { summaryOf } from "../pages/approval.ts";
import type { Scope } from "../place.ts";
import { mono } from "../ui/code.ts";
import { confirmDestroy } from "../ui/destroy.ts";
import { ask, type Field } from "../ui/dialog.ts";
import type { Child } from "../ui/dom.ts";
import { count } from "../ui/format.ts";
import { agentUrl, templatesAt } from "./api.ts";
import { allowField, configOf, DEFAULT_LIMITS, limitFields, modelFields, templateField } from "./config.ts";

type Reply = { agent: AgentInfo };

/** What a field means once it has been emptied. */
const EMPTIED = { template: "", instructions: "", model: "", allow: [], ...DEFAULT_LIMITS };

export const infoOf = async ({ project }: Scope, path: string) => (await get<Reply>(agentUrl(project.id, path))).agent;

export async function createAgent({ project, link }: Scope, template?: string) {
  const name: Field = { label: "Name", required: true, placeholder: "support" };
  const templates = templateField(await templatesAt(project.id), template);
  ask<string>("Make an agent", "It gets a confined context and a workspace of its own.", {
    fields: { name, ...templates, ...modelFields({}), ...allowField({}) },
    verb: "Make the agent",
    async submit({ name, ...rest }, { signal }) {
      const { agent } = await post<Reply>(`${agentUrl(project.id, name)}:create`, { config: configOf(rest) }, signal);
      location.assign(link("agents", agent.path));
    },
  });
}

function change({ project }: Scope, agent: AgentInfo, title: string, about: Child, fields: Record<string, Field>) {
  ask(title, about, {
    fields,
    verb: "Save",
    async submit(_, { changed, signal }) {
      if (Object.keys(changed).length === 0) return;
      const request = { config: configOf(changed, EMPTIED), expected: agent.config };
      await post(`${agentUrl(project.id, agent.path)}:configure`, request, signal);
    },
  });
}

export async function configureAgent(scope: Scope, path: string) {
  const agent = await infoOf(scope, path);
  const { config } = agent;
  change(scope, agent, "Configure the agent", "", {
    ...templateField(await templatesAt(scope.project.id, agent.context), config.template),
    ...modelFields(config),
    ...limitFields(config),
    ...allowField(config, config.allow && "it has only its own workspace and stream"),
  });
}

export async function raiseLimits(scope: Scope, path: string) {
  const agent = await infoOf(scope, path);
  const { autonomousTurns, tokens } = agent.spent;
  const used = `With the agents that it spawned, it has used ${count(autonomousTurns, "turn")} and ${count(tokens, "token")}.`;
  change(scope, agent, `Raise the limits of ${path}`, used, limitFields(agent.config));
}

/** Forks the conversation after the event at an offset, or as it is now. */
export async function forkAgent(scope: Scope, path: string, atOffset?: number) {
  const { config } = await infoOf(scope, path);
  const about = `A new agent gets the conversation ${atOffset ? "up to here" : "so far"}, and none of the runs, timers or files. No script runs again.`;
  const to: Field = { label: "Name", required: true, value: `${path.slice(1).replace(/^agents\//, "")}-fork` };
  ask("Fork the conversation", about, {
    fields: { to, ...modelFields(config) },
    verb: "Fork",
    async submit({ to }, { changed: { to: _, ...changed }, signal }) {
      const request = { to: to.replace(/^\//, ""), atOffset, config: configOf(changed, EMPTIED) };
      const { agent } = await post<Reply>(`${agentUrl(scope.project.id, path)}:fork`, request, signal);
      location.assign(scope.link("agents", agent.path));
    },
  });
}

const heldCalls = ({ inbox }: Scope, paths: string[]) =>
  paths
    .flatMap((path) => inbox.waitingByAgent.get(path) ?? [])
    .map((approval) => ["The call that waits for approval: ", mono(summaryOf(approval))]);

/** Stops an agent. It asks first if that would cancel scripts that wait. */
export async function stopAgent(scope: Scope, path: string) {
  const stop = (signal?: AbortSignal) => post(`${agentUrl(scope.project.id, path)}:stop`, {}, signal);
  const { waitingRuns = [] } = await infoOf(scope, path);
  if (waitingRuns.length === 0) return stop();
  await confirmDestroy({
    verb: "Stop",
    kind: "agent",
    name: path,
    about: "It keeps its conversation and its timers, and goes on at the next message.",
    losses: [count(waitingRuns.length, "waiting script"), ...heldCalls(scope, [path])],
    submit: ({ signal }) => stop(signal),
  });
}

export function deleteAgent(scope: Scope, path: string) {
  const below = scope.catalog.list.map((agent) => agent.path).filter((other) => other.startsWith(`${path}/`));
  return confirmDestroy({
    verb: "Delete",
    kind: "agent",
    name: path,
    about: "This cannot be undone.",
    losses: [
      "Its conversation, attachments and timers",
      "Its context, and every stream, repo, file, secret and token under its path",
      ...heldCalls(scope, [path, ...below]),
      ...below.sort().map((other) => ["The agent ", mono(other)]),
    ],
    submit: ({ signal }) => remove(agentUrl(scope.project.id, path), signal),
  });
}
