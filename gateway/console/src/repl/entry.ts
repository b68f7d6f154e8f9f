// One entry of the REPL: its run, the calls of it that are held, and what came of it.

import type { Approval, Run } from "itx";
import { sleep } from "itx/src/sleep.js";
import { attemptAt } from "../api/attempt.ts";
import { contextUrl, get, isItxError, post } from "../api/rest.ts";
import { summaryOf } from "../pages/approval.ts";
import type { Scope } from "../place.ts";
import { code, mono } from "../ui/code.ts";
import { type Child, el, fill, h } from "../ui/dom.ts";
import { duration } from "../ui/format.ts";
import { icon } from "../ui/icons.ts";
import { acting, failure, muted, quietButton } from "../ui/parts.ts";
import { valueBlock } from "../ui/value.ts";
import { scriptOf } from "./syntax.ts";

const TIMEOUT_MS = 300_000;
/** The pause between looks at what a run waits for. */
const LOOK_MS = 700;

const FATES: Record<Approval["state"], string> = {
  pending: "is waiting for approval",
  approved: "was approved",
  rejected: "was rejected",
  expired: "expired",
  withdrawn: "was withdrawn, and will not be made",
};

function logLines(logs: Run["logs"] = []) {
  const lines = logs.map(({ level, message }) => h("pre", { "data-level": level }, message));
  return lines.length > 0 && el("div.logs", lines);
}

export class Entry {
  readonly element: HTMLElement;
  readonly #scope: Scope;
  readonly #text: string;
  readonly #context: { id: string; name: string };
  readonly #url: string;
  /** It names the run before the server has said its id. */
  readonly #key = attemptAt("").key;
  readonly #request = new AbortController();
  readonly #outcome = h("div.outcome");
  readonly #held = h("div.held");
  readonly #footer = h("p.muted.took");
  /** Its calls that have been held, by their approvals' ids. */
  readonly #approvals = new Map<string, Approval | undefined>();
  #executionId?: string;
  #stopping?: Promise<unknown>;

  constructor(scope: Scope, text: string, context: { id: string; name: string }) {
    [this.#scope, this.#text, this.#context, this.#url] = [scope, text, context, contextUrl(context.id)];
    this.element = el("div.entry.framed", code(text, { bare: true }), this.#outcome, this.#held, this.#footer);
  }

  /** Runs it with the result before, and returns its own, if it has one. */
  async run(last: unknown) {
    const stop = quietButton(
      [icon("stop"), "Stop"],
      acting(() => (this.#stopping = this.#stop())),
    );
    fill(this.#outcome, el("p.line", h("span.spinner"), muted("Running…"), stop));
    const began = performance.now();
    const watching = this.#watch();
    const { shown, result } = await this.#send(last);
    const took = duration(performance.now() - began);
    this.#request.abort();
    await Promise.allSettled([this.#stopping, watching]);
    fill(this.#outcome, shown);
    const calls = this.#executionId && h("a", { href: this.#scope.link("runs", this.#executionId) }, "Its calls");
    fill(this.#footer, `${took} in ${this.#context.name}`, calls && [" · ", calls]);
    this.#showHeld();
    return result;
  }

  async #send(last: unknown): Promise<{ shown: Child; result?: unknown }> {
    const script = scriptOf(this.#text, last, this.#context.id);
    const request = { ...script, key: this.#key, timeoutMs: TIMEOUT_MS, filename: "entry.ts" };
    try {
      const { executionId, result, logs } = await post<Run>(`${this.#url}:run`, request, this.#request.signal);
      this.#executionId = executionId;
      const value = result === undefined ? muted(mono("undefined")) : valueBlock(result, { bare: true });
      return { shown: [logLines(logs), value], result };
    } catch (error) {
      const details = isItxError(error) ? error.details : undefined;
      this.#executionId ??= details?.executionId as string | undefined;
      const logs = logLines(details?.logs as Run["logs"]);
      if (this.#stopping) return { shown: [logs, muted("Stopped. What it had done by then stays done.")] };
      // A column counts what the entry was wrapped in.
      if (isItxError(error)) error.message = error.message.replace(/entry\.ts:(\d+):\d+/g, "line $1");
      return { shown: [logs, failure(error)] };
    }
  }

  /** Learns the run's id and what it waits for, if the server has it yet. */
  async #look() {
    const [run] = (await get<{ runs: Run[] }>(`${this.#url}/runs`, { key: this.#key })).runs;
    this.#executionId ??= run?.executionId;
    for (const id of run?.waitingFor?.approvalIds ?? []) this.#approvals.set(id, this.#approvals.get(id));
  }

  async #watch() {
    const { signal } = this.#request;
    for (await sleep(LOOK_MS / 3, signal); !signal.aborted; await sleep(LOOK_MS, signal))
      await this.#look().then(
        () => this.#showHeld(),
        () => {},
      ); // The run's own request says what is wrong.
  }

  /** Leaving the request would end the run, and leave its held calls to be approved. Cancelling withdraws them. */
  async #stop() {
    try {
      await this.#look();
      if (this.#executionId) await post(`${this.#url}/runs/${this.#executionId}:cancel`, {});
    } catch (error) {
      this.#stopping = undefined;
      throw error;
    }
    this.#request.abort();
  }

  async #showHeld() {
    let changed = false;
    for (const [id, known] of this.#approvals) {
      if (known && known.state !== "pending") continue;
      const reply = await get<{ approval: Approval }>(`${this.#scope.url}/approvals/${id}`).catch(() => undefined);
      if (reply) this.#approvals.set(id, reply.approval);
      changed ||= reply?.approval.state !== known?.state;
    }
    const lineOf = (approval: Approval) => {
      const call = h("a", { href: this.#scope.link("approvals", approval.id) }, mono(summaryOf(approval)));
      const tone = approval.state === "pending" ? "warn" : "plain";
      return h("p.notice", { "data-tone": tone }, "The call ", call, ` ${FATES[approval.state]}.`);
    };
    if (changed)
      fill(
        this.#held,
        [...this.#approvals.values()].map((approval) => approval && lineOf(approval)),
      );
  }
}
