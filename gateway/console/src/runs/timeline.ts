// A run's calls in order, each with a bar for when it was in flight.

import type { Run, TracedCall } from "itx";
import { holderName, pageLink } from "../access/names.ts";
import { accessorOf } from "../approvals/call.ts";
import { toneOfStatus } from "../approvals/outcome.ts";
import type { Scope } from "../place.ts";
import { mono } from "../ui/code.ts";
import { liveBadge } from "../ui/connection.ts";
import { type Child, el, fill, h, sync } from "../ui/dom.ts";
import { clip, count, duration } from "../ui/format.ts";
import { badge, button, facts, muted, strong, type Tone } from "../ui/parts.ts";
import { spell, valueBlock } from "../ui/value.ts";

const PAGE = 200;
const DECIDED = { approve: "Approved", reject: "Rejected", withdraw: "Withdrawn" };

function outcomeOf({ outcome, error, approvals, decisions = [] }: TracedCall, ended: boolean): [string, Tone] {
  if (error || outcome === "failed") return [error?.code ?? "failed", "bad"];
  if (outcome) return ["done", "good"];
  if (ended) return ["no outcome", "plain"];
  return approvals && decisions.length < approvals.length ? ["held", "warn"] : ["in flight", "info"];
}

function requestLine({ method, url, status, secrets }: NonNullable<TracedCall["requests"]>[number]) {
  const answer = status ? badge(String(status), toneOfStatus(status)) : badge("no response", "warn");
  return [mono(clip(`${method} ${url}`, 300)), " ", answer, secrets.length > 0 && muted(" with ", secrets.join(", "))];
}

function approvalLine(scope: Scope, id: string, { decisions }: TracedCall) {
  const { verdict, kind, person, tokenId } = decisions?.find(({ approvalId }) => approvalId === id) ?? {};
  const by = person ? strong(person) : tokenId ? holderName(scope, tokenId) : kind === "admin" && "the admin";
  return [
    pageLink(scope, "approvals", id, "Held for approval"),
    verdict && [` · ${DECIDED[verdict]}`, by && [" by ", by]],
  ];
}

const valuesOf = ({ at, args, result, guards, omitted }: TracedCall) =>
  facts(
    ["Made at", new Date(at).toLocaleString()],
    ["Gates", guards?.map((id) => el("div", mono(id)))],
    ["Arguments", args?.map((arg) => valueBlock(arg))],
    ["Result", result !== undefined && valueBlock(result)],
    ["Left out", omitted && "Credentials, and values that are too large to show."],
  );

function callRow(scope: Scope, call: TracedCall, began: number, ended: boolean) {
  const { path, args, durationMs, error } = call;
  const [label, tone] = outcomeOf(call, ended);
  const start = Math.max(Date.parse(call.at) - began, 0);
  const gist = args ? clip(args.map(spell).join(", "), 160) : "…";
  const bar = el("span.bar", el("span"));
  bar.style.setProperty("--start", String(start));
  bar.style.setProperty("--length", durationMs === undefined ? "var(--whole)" : String(durationMs));
  const values = h("div.values");
  const summary = el(
    "summary",
    el("span.at.muted", `+${duration(start)}`),
    el("span.what", mono(`${accessorOf(path).replace(/^\./, "")}(${gist})`)),
    bar,
    el("span.lasted.muted", durationMs !== undefined && duration(durationMs)),
    (ended || call.outcome ? badge : liveBadge)(label, tone),
  );
  const notes: Child[] = [
    ...(call.approvals ?? []).map((id) => approvalLine(scope, id, call)),
    ...(call.requests ?? []).map(requestLine),
    error?.message && h("span.wrong", {}, clip(error.message, 1000)),
  ];
  const details = h("details", { ontoggle: () => fill(values, valuesOf(call)) }, summary, values);
  return h(
    "li",
    { "data-tone": tone },
    details,
    notes.map((note) => note && el("p", note)),
  );
}

export function timeline(scope: Scope) {
  const rows = h("ol.timeline");
  const rest = h("p");
  let listed = PAGE;
  function show(run: Run, calls: TracedCall[]) {
    const [began, ended] = [Date.parse(run.createdAt), run.settledAt !== undefined];
    rows.style.setProperty(
      "--whole",
      String(Math.max((ended ? Date.parse(run.settledAt ?? "") : Date.now()) - began, 1)),
    );
    // With `cut` in its state, a call that has no outcome is drawn again when the run ends.
    const items = calls.slice(0, listed).map((call) => ({ call, cut: ended && !call.outcome }));
    sync(
      rows,
      items,
      ({ call }) => String(call.number),
      ({ call }) => callRow(scope, call, began, ended),
    );
    const more = () => {
      listed += PAGE;
      show(run, calls);
    };
    const none = calls.length === 0 && muted(ended ? "It made no calls." : "It has made no calls yet.");
    fill(rest, none, calls.length > listed && button(`Show more of ${count(calls.length, "call")}`, more));
  }
  return { element: el("div.stack.calls", rows, rest), show };
}
