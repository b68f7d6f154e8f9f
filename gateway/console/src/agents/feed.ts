// An agent's journal as a conversation, and its runtime as the work that is under way.

import type { AgentRuntime, Event, Signal } from "itx";
import type { Scope } from "../place.ts";
import { code } from "../ui/code.ts";
import { type Child, el, fill, h } from "../ui/dom.ts";
import { clip, when } from "../ui/format.ts";
import { badge, muted, strong, type Tone } from "../ui/parts.ts";

export const AGENT_EVENTS = "events.iterate.com/agent/";

type Settled = {
  callId: string;
  state: string;
  output?: string;
  file?: string;
  awaits?: string[];
  executionId?: string;
};

const TONES: Record<string, Tone> = { succeeded: "good", failed: "bad", interrupted: "warn" };
const SENDERS: Record<string, string> = {
  agent: "An agent",
  timer: "A timer",
  run: "A script",
  approval: "An approval",
};

/** A model's text. Code between fences or backquotes is set apart, and nothing else is read as markup. */
const prose = (text: string): Child =>
  text.split(/^```.*\n?/m).map((part, i) => {
    if (i % 2 === 1) return code(part.trimEnd());
    const spans = part.trim().split(/`([^`\n]+)`/);
    const marked = spans.map((span, j) => (j % 2 === 1 ? el("code", span) : span));
    return part.trim() && el("p.prose", marked);
  });

/** Returns the script in a tool's arguments, of which only the start has come. */
function codeSoFar(json: string) {
  const literal = json.match(/"code"\s*:\s*("(?:[^"\\\n]|\\["\\/bfnrt]|\\u[\da-fA-F]{4})*)/)?.[1];
  try {
    return literal ? (JSON.parse(`${literal}"`) as string) : "";
  } catch {
    return json;
  }
}

/** Says what a runtime is doing, or returns undefined if it is at rest. */
export function workOf({ triggers, llmRequests, runningScripts }: AgentRuntime) {
  if (runningScripts > 0) return "Running a script…";
  if (llmRequests.started > 0) return "Thinking…";
  if (llmRequests.requested > 0) return "Waiting to ask the model again…";
  if (llmRequests.scheduled > 0 || triggers.runnable > 0) return "Starting…";
  return triggers.pending > 0 ? "Paused, with input waiting" : undefined;
}

export class Feed {
  readonly #scope: Scope;
  readonly #items = h("div.items", { role: "log", "aria-label": "Conversation" });
  readonly #drafted = h("div.said.draft", { hidden: true });
  readonly #work = h("p.work.line.muted", { role: "status" });
  readonly element = el("div.feed", this.#items, this.#drafted, this.#work);
  /** The scripts that have no result yet, by their calls' ids. */
  readonly #scripts = new Map<string, { card: HTMLDetailsElement; state: Element }>();
  /** Where the states of the scripts that wait for a person are shown, by their runs' ids. */
  readonly #waiting = new Map<string, Element>();
  #draft = { request: 0, text: "", code: "" };
  #lastText?: string;

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  /** Shows a runtime at once. It alone decides whether there is work to show. */
  present(runtime: AgentRuntime) {
    const work = workOf(runtime);
    fill(this.#work, work && [!work.startsWith("Paused") && h("span.spinner"), work]);
    this.#drafted.hidden = runtime.llmRequests.started === 0;
  }

  /** Marks that signals may have been missed, so that a draft does not pass for the whole of its text. */
  interrupted() {
    if (this.#draft.request > 0) this.#draft.text += "… ";
  }

  signal({ type, payload }: Signal) {
    const field = ({ "text-delta": "text", "code-delta": "code" } as const)[
      type.slice(AGENT_EVENTS.length) as "text-delta"
    ];
    if (!field || !type.startsWith(AGENT_EVENTS) || !(payload?.requestOffset >= this.#draft.request)) return;
    if (payload.requestOffset > this.#draft.request)
      this.#draft = { request: payload.requestOffset, text: "", code: "" };
    this.#draft[field] += payload.text ?? "";
  }

  drawDraft() {
    const script = codeSoFar(this.#draft.code);
    fill(this.#drafted, prose(this.#draft.text), script && code(script));
  }

  add(event: Event) {
    if (event.source.copiedFrom || !event.type.startsWith(AGENT_EVENTS)) return;
    const type = event.type.slice(AGENT_EVENTS.length);
    if (type.startsWith("llm-request-") && event.offset > this.#draft.request) {
      this.#draft = { request: type === "llm-request-started" ? event.offset : 0, text: "", code: "" };
    }
    this.#items.append(...el("div", this.#draw(type, event)).childNodes);
  }

  #draw(type: string, { payload = {}, createdAt }: Event): Child {
    const remark = (tone: Tone, ...children: Child[]) => h("p.remark", { "data-tone": tone }, children);
    switch (type) {
      case "message-received": {
        if (payload.kind === "run") this.#endWait(payload.from, "ended");
        const sender = [SENDERS[payload.kind], payload.from].filter(Boolean).join(" ");
        const about = el(
          "p.about.muted",
          sender && `${sender} · `,
          payload.interrupt && "interrupted · ",
          when(createdAt),
        );
        return h("div.heard", { "data-kind": payload.kind }, el("p.prose", payload.text), about);
      }
      case "llm-request-completed":
        this.#lastText = payload.text;
        return [payload.text && el("div.said", prose(payload.text)), (payload.calls ?? []).map(this.#script, this)];
      case "message-sent":
        if (payload.kind === "notice") return remark("warn", payload.text);
        return (
          !(payload.kind === "answer" && payload.text?.trim() === this.#lastText?.trim()) &&
          el("div.said", prose(payload.text ?? ""))
        );
      case "script-settled":
        return this.#settle(payload);
      case "llm-request-failed":
        return (
          payload.retryAt && remark("warn", "The model's request failed, and is tried again: ", payload.error?.message)
        );
      case "turn-ended":
        return payload.error && remark("bad", "The turn ended with no answer: ", payload.error.message);
      case "history-compacted":
        return remark("plain", "From here the model sees a summary of what came before.");
      case "stopped":
        for (const run of this.#waiting.keys()) this.#endWait(run, "stopped");
        return null;
      case "resumed":
        return remark("plain", "Resumed.");
      default:
        return null;
    }
  }

  #script(call: { id: string; code?: string; arguments?: string }) {
    const source = call.code ?? call.arguments ?? "";
    const gist = source.replace(/^\s*async\s*\(itx\)\s*=>\s*\{?/, "").replace(/\s+/g, " ");
    const state = el("span", badge("running", "info"));
    const summary = el("summary.line", strong("Script"), muted(el("code", clip(gist, 120))), state);
    const card = h("details.script.framed", { open: true }, summary, code(source, { bare: true }));
    this.#scripts.set(call.id, { card, state });
    return card;
  }

  #endWait(run: string, state: string) {
    const shown = this.#waiting.get(run);
    if (shown) fill(shown, badge(state, "plain"));
    this.#waiting.delete(run);
  }

  #settle({ callId, state, output, file, awaits = [], executionId }: Settled) {
    const script = this.#scripts.get(callId);
    if (!script) return null;
    this.#scripts.delete(callId);
    fill(script.state, badge(state, TONES[state]));
    if (state === "waiting" && executionId) this.#waiting.set(executionId, script.state);
    script.card.append(
      el(
        "div.result",
        output && code(output, { bare: true, plain: state !== "succeeded" }),
        file && el("p.note", "All of it is in the workspace's ", el("code", file)),
        awaits.map((id) =>
          el("p.note", h("a", { href: this.#scope.link("approvals", id) }, "It asked for an approval")),
        ),
      ),
    );
    return null;
  }
}
