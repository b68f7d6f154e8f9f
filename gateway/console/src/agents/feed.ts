// An agent's journal as a conversation.

import type { Event, Signal } from "itx";
import type { Scope } from "../place.ts";
import { type Child, el, h } from "../ui/dom.ts";
import { when } from "../ui/format.ts";
import { acting, copyButton, iconButton, type Tone } from "../ui/parts.ts";
import { AGENT_EVENTS, type AttachmentRef, agentUrl } from "./api.ts";
import { attached } from "./attachments.ts";
import { forkAgent } from "./dialogs.ts";
import { Markdown } from "./markdown.ts";
import { Reply } from "./reply.ts";
import { type Call, Scripts } from "./scripts.ts";

type Message = { text?: string; kind?: string; from?: string; interrupt?: boolean; attachments?: AttachmentRef[] };
/** An entry of the history that a fork begins with. */
type Entry = Message & { role: string; note?: boolean; calls?: Call[]; callId: string; isError?: boolean };

const SENDERS: Record<string, string> = {
  agent: "An agent",
  timer: "A timer",
  run: "A script",
  approval: "An approval",
};
const PAUSES: Record<string, string> = {
  "autonomous-turns": "Paused at its limit of turns.",
  "token-budget": "Paused at its token budget.",
  budget: "Paused at a context's budget.",
};
const DELTAS: Record<string, "text" | "code"> = {
  [`${AGENT_EVENTS}text-delta`]: "text",
  [`${AGENT_EVENTS}code-delta`]: "code",
};

const remark = (tone: Tone, ...children: Child[]) => h("p.remark", { "data-tone": tone }, children);

export class Feed {
  readonly element = h("div.items", { role: "log", "aria-label": "Conversation" });
  readonly #scope: Scope;
  readonly #path: string;
  readonly #url: string;
  readonly #markdown: Markdown;
  readonly #scripts: Scripts;
  /** The latest reply, and the offset of its request while that is open. */
  #reply?: Reply;
  #request = 0;
  /** The latest reply was cut off, and the next goes on with it. */
  #continues = false;
  /** The one remark about what is going wrong in this turn. Each later account of it takes its place. */
  #trouble?: Element;
  #lastType = "";
  #live = false;

  constructor(scope: Scope, path: string, signal: AbortSignal) {
    [this.#scope, this.#path, this.#url] = [scope, path, agentUrl(scope.project.id, path)];
    this.#markdown = new Markdown(scope.url, signal);
    this.#scripts = new Scripts(scope, this.#url);
  }

  /** Says that what follows is news. Signals have been missed, so an open reply must not pass for all of its text. */
  caughtUp() {
    this.#live = true;
    if (this.#reply && this.#request > 0) this.#reply.streamed.text += "… ";
  }

  signal({ type, payload }: Signal) {
    if (this.#reply && type in DELTAS && payload?.requestOffset === this.#request)
      this.#reply.streamed[DELTAS[type]] += payload.text ?? "";
  }

  drawStreamed() {
    if (this.#request > 0) this.#reply?.draw();
  }

  add(event: Event) {
    if (event.source.copiedFrom || !event.type.startsWith(AGENT_EVENTS)) return;
    const type = event.type.slice(AGENT_EVENTS.length);
    const drawn = type.startsWith("llm-request-") ? this.#drawRequest(type, event) : this.#draw(type, event);
    this.element.append(...el("div", drawn).childNodes);
    this.#lastType = type;
  }

  #drawRequest(type: string, { payload = {}, offset, createdAt }: Event): Child {
    if (type === "llm-request-started") {
      if (this.#request > 0) this.#reply?.end("Broken off"); // The server stopped during it.
      this.#request = offset;
      return void this.#openReply();
    }
    // A conversation may be shown from the middle of a request.
    const reply = (this.#request > 0 && this.#reply) || this.#openReply();
    this.#request = 0;
    if (type === "llm-request-failed") {
      reply.end("Broken off");
      return this.#report("warn", "The model's request failed, and is tried again: ", payload.error?.message);
    }
    if (type === "llm-request-cancelled") {
      if (payload.text) Object.assign(reply.streamed, { text: payload.text });
      return void reply.end("Interrupted");
    }
    this.#report();
    reply.settle(payload.text);
    const calls: Call[] = payload.calls ?? [];
    const fork = acting(() => forkAgent(this.#scope, this.#path, offset));
    if (calls.length > 0 || payload.finishReason === "length") reply.end();
    else reply.end(when(createdAt), copyButton(reply.text), iconButton("fork", "Fork from here", fork));
    return calls.map((call) => this.#scripts.start(call));
  }

  #openReply() {
    if (!this.#reply || !this.#continues) {
      this.#reply = new Reply(this.#markdown);
      this.element.append(this.#reply.element);
    }
    this.#continues = false;
    return this.#reply;
  }

  /** Replaces the remark about this turn's trouble, or with no arguments removes it. */
  #report(tone?: Tone, ...children: Child[]) {
    this.#trouble?.remove();
    this.#trouble = tone && remark(tone, children);
    return this.#trouble;
  }

  #draw(type: string, { payload = {}, createdAt }: Event): Child {
    switch (type) {
      case "message-received":
        if (payload.kind === "run") this.#scripts.endWait("ended", payload.from);
        return this.#heard(payload, when(createdAt));
      case "message-sent":
        // A notice tells an end user of a pause or a failure, which is shown here with its cause.
        if (payload.kind === "notice") return this.#lastType !== "paused" && this.#report("warn", payload.text);
        // An answer repeats the reply that was committed with it.
        return this.#lastType !== "llm-request-completed" && this.#said(payload.text);
      case "script-settled":
        return void this.#scripts.settle(payload, !this.#live);
      case "reprompted":
        this.#continues = payload.reason === "length";
        return !this.#continues && remark("plain", "That does not fit the schema, so the model is asked again.");
      case "turn-ended":
        return this.#endTurn(payload);
      case "forked":
        return [
          ((payload.history ?? []) as Entry[]).map((entry) => this.#inherited(entry)),
          remark(
            "plain",
            "Forked here from ",
            h("a", { href: this.#scope.link("agents", payload.from) }, payload.from),
          ),
        ];
      case "history-compacted":
        return remark("plain", "From here the model sees a summary of what came before.");
      case "paused":
        return remark("plain", PAUSES[payload.reason]);
      case "resumed":
      case "unpaused":
        return remark("plain", "Resumed.");
      default:
        return null;
    }
  }

  #endTurn({ error, stopped }: { error?: Error; stopped?: boolean }) {
    if (stopped) this.#scripts.endWait("stopped");
    const cause = error && this.#report("bad", "The turn ended with no answer: ", error.message);
    const shown = stopped ? this.#report("plain", "Stopped.") : cause;
    [this.#trouble, this.#continues] = [undefined, false];
    return shown;
  }

  #heard({ text, kind = "user", from, interrupt, attachments }: Message, time?: Child) {
    const sender = [SENDERS[kind], from].filter(Boolean).join(" ");
    const about = time && el("p.about.muted", sender && `${sender} · `, interrupt && "interrupted · ", time);
    return h("div.heard", { "data-kind": kind }, text && el("p.prose", text), attached(this.#url, attachments), about);
  }

  #said(text?: string) {
    return text && el("div.said", this.#markdown.show(h("div.markdown"), text));
  }

  #inherited(entry: Entry): Child {
    const { role, text, note, calls = [], callId, isError, attachments } = entry;
    if (role === "assistant") return [this.#said(text), calls.map((call) => this.#scripts.start(call))];
    if (role !== "tool") return this.#heard({ ...entry, kind: note ? "note" : "user" });
    this.#scripts.settle({ callId, state: isError ? "failed" : "succeeded", output: text, attachments }, true);
    return null;
  }
}
