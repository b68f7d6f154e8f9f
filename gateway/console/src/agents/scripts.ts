// The scripts of a conversation, each as a card with its result.

import type { Scope } from "../place.ts";
import { code } from "../ui/code.ts";
import { liveBadge } from "../ui/connection.ts";
import { el, fill, h } from "../ui/dom.ts";
import { clip } from "../ui/format.ts";
import { badge, muted, strong, type Tone } from "../ui/parts.ts";
import type { AttachmentRef } from "./api.ts";
import { attached } from "./attachments.ts";

export type Call = { id: string; code?: string; arguments?: string; executionId?: string };

type Settled = {
  callId: string;
  state: string;
  output?: string;
  file?: string;
  awaits?: string[];
  executionId?: string;
  attachments?: AttachmentRef[];
};

const TONES: Record<string, Tone> = { succeeded: "good", failed: "bad", interrupted: "warn" };
/** An earlier script with more characters than this, its result included, starts folded. */
const LONG = 800;

export class Scripts {
  readonly #scope: Scope;
  readonly #agentUrl: string;
  /** Those that have no result yet, by their calls' ids. */
  readonly #open = new Map<string, { call: Call; card: HTMLDetailsElement; state: Element }>();
  /** Where the states of those that wait are shown, by their runs' ids. */
  readonly #waiting = new Map<string, Element>();

  constructor(scope: Scope, agentUrl: string) {
    [this.#scope, this.#agentUrl] = [scope, agentUrl];
  }

  start(call: Call) {
    const source = call.code ?? call.arguments ?? "";
    const gist = source.replace(/^\s*async\s*\(itx\)\s*=>\s*\{?/, "").replace(/\s+/g, " ");
    const state = el("span", liveBadge("running", "info"));
    const summary = el("summary.line", strong("Script"), muted(el("code", clip(gist, 120))), state);
    const card = h("details.script.framed", { open: true }, summary, code(source, { bare: true }));
    this.#open.set(call.id, { call, card, state });
    return card;
  }

  /** Gives a script its result. `earlier` says that it came before the page was opened, so nobody is reading it. */
  settle({ callId, state, output, file, awaits = [], executionId, attachments }: Settled, earlier: boolean) {
    const script = this.#open.get(callId);
    if (!script) return;
    this.#open.delete(callId);
    fill(script.state, badge(state, TONES[state]));
    if (state === "waiting" && executionId) this.#waiting.set(executionId, script.state);
    const to = (page: string, id: string, text: string) => h("a", { href: this.#scope.link(page, id) }, text);
    const run = state !== "skipped" && script.call.executionId;
    const links = [run && to("runs", run, "Its calls"), awaits.map((id) => to("approvals", id, "Its approval"))];
    script.card.append(
      el(
        "div.result",
        output && code(output, { bare: true, plain: state !== "succeeded" }),
        attached(this.#agentUrl, attachments),
        el("p.note.toolbar", file && el("span", "All of it is in the workspace's ", el("code", file)), links),
      ),
    );
    if (earlier && (script.call.code?.length ?? 0) + (output?.length ?? 0) > LONG) script.card.open = false;
  }

  /** Shows that a run no longer waits, or with no run, that none does. */
  endWait(state: string, run?: string) {
    for (const [id, shown] of this.#waiting) {
      if (run && id !== run) continue;
      fill(shown, badge(state));
      this.#waiting.delete(id);
    }
  }
}
