// The buttons that decide a call.

import type { Approval } from "itx";
import { isTransient } from "itx/src/errors.js";
import { isOwner } from "../access/names.ts";
import { post } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { confirmDestroy } from "../ui/destroy.ts";
import { ask } from "../ui/dialog.ts";
import { type Child, el, fill, h } from "../ui/dom.ts";
import { draft } from "../ui/draft.ts";
import { icon } from "../ui/icons.ts";
import { acting, button, failure, toast } from "../ui/parts.ts";
import { agentsOf, type Terms, whatIsAllowed } from "./permission.ts";

type Verdict = "approve" | "reject";

/** What the reader did while a call was before them: they only read it, or sent a verdict. */
export type Part = "read" | Verdict;

/** Whether a call ended otherwise than by the reader's verdict. */
export function isOvertaken({ caller }: Place, { state, decision }: Approval, part?: Part) {
  if (state === "pending" || !part) return false;
  const { by, verdict } = decision ?? {};
  const own = by && (caller.person ? by.person === caller.person : !by.person && by.tokenId === caller.tokenId);
  return !(own && verdict === part);
}

/** How long a call is in view before it can be decided. */
const SETTLE_MS = 1000;

/** Makes buttons take no press until they have been left alone for a moment, since one may be meant for what was there before. */
function settle(group: HTMLElement) {
  const buttons = [...group.querySelectorAll("button")];
  let timer: ReturnType<typeof setTimeout> | undefined;
  function wait() {
    clearTimeout(timer);
    for (const button of buttons) button.ariaDisabled = "true";
    timer = setTimeout(() => {
      for (const button of buttons) button.ariaDisabled = null;
    }, SETTLE_MS);
  }
  function refuse(event: Event) {
    if (!(event.target as Element).closest("[aria-disabled]")) return;
    event.stopPropagation();
    wait();
  }
  group.addEventListener("click", refuse, { capture: true });
  wait();
  return group;
}

/** `parts` is told of each verdict as it is sent. */
export function decider(place: Place, approval: Approval, parts: Map<string, Part>) {
  const { id, approvers, rememberAs, paused, state } = approval;
  const url = `${place.url}/approvals/${id}`;
  const problem = h("div.contents");
  const reason = h("input", { "aria-label": "Reason", placeholder: "A reason, if you like", autocomplete: "off" });
  reason.maxLength = 1000;
  const kept = draft(url, reason);

  async function decide(verdict: Verdict, more?: object, signal?: AbortSignal) {
    parts.set(id, verdict);
    try {
      const send = (reason: string) =>
        post<{ approval: Approval }>(`${url}:decide`, { verdict, reason, ...more }, signal);
      const { approval } = await kept.send(send);
      place.inbox.put(approval);
      const left = place.signal.aborted || place.item.value !== id;
      if (left && isOvertaken(place, approval, verdict))
        toast(`Your decision came too late: the call was already ${approval.state}.`, "warn");
      return approval;
    } catch (error) {
      // A verdict whose reply was lost may still have counted.
      if (!isTransient(error) && !more) parts.set(id, "read");
      throw error;
    }
  }

  let busy = false;
  const giving = (verdict: Verdict) => async () => {
    if (busy) return;
    busy = true;
    fill(problem);
    await decide(verdict).catch((error) => fill(problem, failure(error)));
    busy = false;
  };

  const withdraw = () =>
    confirmDestroy({
      verb: "Withdraw",
      kind: "call",
      name: id,
      about: "It will not be made, and whoever asked for it is told so.",
      async submit({ signal }) {
        parts.delete(id);
        place.inbox.put((await post<{ approval: Approval }>(`${url}:withdraw`, {}, signal)).approval);
      },
    });
  const withdrawal = isOwner(place) && button("Withdraw", withdraw);
  const row = (...children: Child[]) => settle(el("div.decide", children));

  if (paused && isOwner(place)) {
    const resume = acting(() => post(`${place.url}/approvals:resume`, { id }).then(() => place.inbox.load(id)));
    return row(withdrawal, button("Make the call now", resume));
  }
  if (state !== "pending") return null;
  if (approvers && !place.caller.person) {
    const advice = `Only ${approvers.join(" or ")} may decide this call, signed in as themselves.`;
    return [el("p.notice", advice), row(withdrawal)];
  }
  const remember = (terms: Terms) =>
    askToRemember(approval, terms, (scope, signal) => decide("approve", { remember: true, scope }, signal));
  return [
    problem,
    row(
      reason,
      h("button.reject", { onclick: giving("reject") }, icon("close"), "Reject"),
      h("button.primary", { onclick: giving("approve") }, icon("check"), "Approve"),
      rememberAs && h("button.wide", { onclick: () => remember(rememberAs) }, "Approve and remember…"),
      approvers && withdrawal,
    ),
  ];
}

function askToRemember(
  { gates, requestedBy }: Approval,
  terms: Terms,
  approve: (scope: string, signal: AbortSignal) => Promise<Approval>,
) {
  const agents = agentsOf(terms);
  const options = {
    ...(agents && { "": agents }),
    context: requestedBy.agent ? "Only this agent" : "Only the context that asked",
    project: "The whole project",
  };
  const about = [
    [whatIsAllowed(terms), " will go out from now on with no one asked, whatever they carry."],
    gates && " A gate holds this call too, and will still hold those like it.",
  ];
  ask("Approve and remember", about, {
    fields: { scope: { label: "For", options, hint: "You can widen or revoke this under Permissions." } },
    verb: "Approve and remember",
    async submit({ scope }, { signal }) {
      if ((await approve(scope, signal)).decision?.permissionId) toast("Remembered, under Permissions");
    },
  });
}
