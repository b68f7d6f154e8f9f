// One approval: what came of it, who asked, why it was held, and the exact call.

import type { Approval, Description, Rule } from "itx";
import { actor, agentName, isAgentsContext, isOwner, lookedUp, pageLink } from "../access/names.ts";
import { contextUrl, get } from "../api/rest.ts";
import { isErased, theCall } from "../approvals/call.ts";
import { decider, isOvertaken, type Part } from "../approvals/decide.ts";
import { outcomeNotice, stateBadge, theReply } from "../approvals/outcome.ts";
import { describeGate } from "../contexts/words.ts";
import type { Place, Scope } from "../place.ts";
import { exact, mono } from "../ui/code.ts";
import { el, h } from "../ui/dom.ts";
import { clip, when } from "../ui/format.ts";
import { facts, muted, strong } from "../ui/parts.ts";
import { describeMatch } from "./rules.ts";

export function summaryOf({ call }: Approval) {
  if (isErased(call)) return "An erased call";
  return clip("url" in call ? `${call.method} ${call.url.replace(/^https:\/\//, "")}` : call.path.join("."), 200);
}

/** The named contexts that a call came from, such as a customer's. */
const originOf = ({ ancestorNames = [], contextName = "" }: Approval) =>
  [...ancestorNames, !isAgentsContext(contextName) && contextName].filter(Boolean).join(" / ");

/** Who asked, in a few words, or "". */
export function askerOf(approval: Approval) {
  const { agent, person } = approval.requestedBy;
  return [originOf(approval), agent ? agentName(agent) : person].filter(Boolean).join(" · ");
}

function askedBy(scope: Scope, approval: Approval) {
  const { requestedBy, context } = approval;
  const origin = originOf(approval);
  const unnamed = !requestedBy.agent && context && context !== scope.project.id && mono(context);
  const where = origin ? strong(origin) : unnamed;
  const more = [
    requestedBy.agent && pageLink(scope, "agents", requestedBy.agent, "Open the conversation"),
    requestedBy.executionId && pageLink(scope, "runs", requestedBy.executionId, "See the run"),
  ].filter(Boolean);
  return [
    el("div", actor(scope, requestedBy), where && [", in ", pageLink(scope, "contexts", context, where)]),
    isOwner(scope) && more.length > 0 && el("div.actions", more),
  ];
}

function heldBy(scope: Scope, { rule, gates = [], reasons = [], context, call }: Approval) {
  if (rule) {
    return lookedUp(scope, ["The rule ", strong(rule)], async () => {
      const found = (await get<{ rules: Rule[] }>(`${scope.url}/rules`)).rules.find(({ key }) => key === rule);
      return found && ["The rule ", pageLink(scope, "rules", "", rule), ", for ", describeMatch(found.match)];
    });
  }
  const named = gates.map((id) =>
    lookedUp(scope, ["The gate ", mono(id)], async () => {
      const { guards } = await get<Description>(contextUrl("context" in call ? call.context : context));
      const gate = guards.find((guard) => guard.id === id);
      return gate && ["The gate on ", describeGate(gate)];
    }),
  );
  const lines = [...named, ...reasons].map((line) => el("div", line));
  return lines.length > 0 && lines;
}

function decidedBy(scope: Scope, { decision }: Approval) {
  const who = decision?.by ? actor(scope, decision.by) : "The platform";
  return [who, decision?.permissionId && [", with ", pageLink(scope, "permissions", "", "a permission")]];
}

/** Tells a reader that the call did not end by their verdict. */
function overtakenNotice(scope: Scope, approval: Approval, part?: Part) {
  const { state, decision } = approval;
  const lead = {
    read: "This was settled while you had it open.",
    approve: "Your approval came too late, and changed nothing.",
    reject: "Your rejection came too late, and changed nothing.",
  }[part ?? "read"];
  const what = decision ? [`Already ${state} by `, decidedBy(scope, approval), "."] : "The call had expired.";
  return h("p.notice", { "data-tone": "warn", role: "alert" }, strong(lead), " ", what);
}

/** `parts` has what the reader did about each call that they saw waiting. `next` follows the outcome. */
export function approvalDetail(place: Place, approval: Approval, parts: Map<string, Part>, next: Node) {
  const { id, call, decision, state, approvers } = approval;
  const overtaken = isOvertaken(place, approval, parts.get(id));
  return [
    el("header.title.spread", h("h2", { tabindex: -1 }, exact(summaryOf(approval))), stateBadge(approval, overtaken)),
    overtaken && overtakenNotice(place, approval, parts.get(id)),
    outcomeNotice(approval, overtaken),
    state !== "pending" && next,
    facts(
      ["Asked by", askedBy(place, approval)],
      ["Held by", heldBy(place, approval)],
      ["Approvers", approvers?.join(", ")],
      ["Secrets", "url" in call && call.secrets?.map((path) => el("div", mono(path)))],
      ["Asked", [when(approval.createdAt), state === "pending" && muted(" · expires ", when(approval.expiresAt))]],
      [
        state === "withdrawn" ? "Withdrawn by" : "Decided by",
        decision && [decidedBy(place, approval), muted(" · ", when(decision.at))],
      ],
      ["Reason", decision?.reason],
    ),
    theCall(call),
    theReply(approval),
    // The buttons follow the call, so that none is in sight before all of it has been.
    decider(place, approval, parts),
  ];
}
