// What became of a held call. Only a call that was made and went well is green.

import type { Approval } from "itx";
import { liveBadge } from "../ui/connection.ts";
import { h } from "../ui/dom.ts";
import { badge, type Tone } from "../ui/parts.ts";
import { valueBlock } from "../ui/value.ts";
import { body, section } from "./call.ts";

export const toneOfStatus = (status: number): Tone => (status >= 400 ? "bad" : status >= 300 ? "warn" : "good");

/** The state in a word or two, its tone, and what it means for the call. */
function fateOf({ state, outcome, paused }: Approval): [label: string, tone: Tone, sentence: string] {
  if (state === "pending") return [state, "warn", ""];
  if (state === "rejected") return [state, "bad", "It was rejected, so the call was not made."];
  if (state === "expired") return [state, "plain", "No one decided in time, so the call was not made."];
  if (state === "withdrawn") return [state, "plain", "It was withdrawn, so the call was not made."];
  if (paused) return ["paused", "warn", "It was approved before a backup was restored, and may have been made since."];
  if (!outcome) return [state, "info", "The call is being made…"];
  if (outcome.kind === "unknown") {
    const advice = "The call may or may not have taken effect. Check at the other end before you repeat it.";
    return ["approved, unknown", "warn", advice];
  }
  // An MCP tool's failure is a result.
  if (outcome.kind === "failed" || outcome.result?.isError === true)
    return ["approved, failed", "bad", "The call failed."];
  const status = outcome.status ?? (outcome.result?.$itx === "response" ? outcome.result.status : undefined);
  if (!status) return [state, "good", "The call was made."];
  const tone = toneOfStatus(status);
  if (tone === "good") return [state, tone, `The server answered ${status}.`];
  return [`approved, ${status}`, tone, `The server answered ${status}, ${tone === "bad" ? "an error" : "a redirect"}.`];
}

/** `overtaken` says that the reader did not bring it about, and must not take it for their success. */
export function stateBadge(approval: Approval, overtaken = false) {
  const [label, tone] = fateOf(approval);
  if (approval.state === "pending") return liveBadge(label, tone);
  return badge(label, overtaken && tone === "good" ? "plain" : tone);
}

export function outcomeNotice(approval: Approval, overtaken: boolean) {
  const [, tone, sentence] = fateOf(approval);
  const calm = overtaken ? tone === "good" : approval.state === "rejected";
  const message = approval.outcome?.error?.message;
  return sentence && h("p.notice", { "data-tone": calm ? "plain" : tone }, sentence, message && [" ", message]);
}

export function theReply({ outcome: { body: text, result } = { kind: "unknown" } }: Approval) {
  return [text && section("The reply", body(text)), result !== undefined && section("Its result", valueBlock(result))];
}
