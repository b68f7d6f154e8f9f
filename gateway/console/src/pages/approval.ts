// One approval: the exact call, who asked, why it was held, and what came of it.

import type { Approval, ContextInfo, Description, Guard, Rule, Source, Token } from "itx";
import { contextUrl, get, list, parse, post } from "../api/rest.ts";
import type { Scope } from "../place.ts";
import { roleOf } from "../signin.ts";
import { code, exact, json, mono } from "../ui/code.ts";
import { type Child, el, fill, h } from "../ui/dom.ts";
import { clip, when } from "../ui/format.ts";
import { icon } from "../ui/icons.ts";
import { acting, badge, facts, muted, strong, type Tone } from "../ui/parts.ts";
import { describeMatch } from "./rules.ts";

/** What a deleted context had asked for is withdrawn, and only its id and its state are kept. */
const isErased = (call: Approval["call"]) => !("url" in call || call.path?.length);

export function summaryOf({ call }: Approval) {
  if (isErased(call)) return "An erased call";
  return clip("url" in call ? `${call.method} ${call.url.replace(/^https:\/\//, "")}` : call.path.join("."), 200);
}

const TONES: Record<Approval["state"], Tone> = {
  pending: "warn",
  approved: "good",
  rejected: "bad",
  expired: "plain",
  withdrawn: "plain",
};

export const stateBadge = ({ state }: Approval) => badge(state, TONES[state]);

/** Shows some text now, and better text if a lookup succeeds. An approver's token can make none. */
function lookedUp(scope: Scope, now: Child, lookUp: () => Promise<Child>) {
  const element = el("span", now);
  if (scope.caller.kind !== "approver") {
    lookUp().then(
      (found) => found && fill(element, found),
      () => {},
    );
  }
  return element;
}

function who(scope: Scope, source: Source) {
  const { tokenId } = source;
  const role = roleOf(source).replace(/^./, (first) => first.toUpperCase());
  if (!tokenId) return role;
  return lookedUp(scope, [role, ", with the token ", mono(tokenId)], async () => {
    const name = (await list<Token>(`${scope.url}/tokens`, "tokens")).find(({ id }) => id === tokenId)?.name;
    return name && [role, ", with the token ", strong(name), " ", muted(mono(tokenId))];
  });
}

function where(scope: Scope, id: string) {
  if (id === scope.project.id) return ["The project ", strong(scope.project.slug)];
  return lookedUp(scope, mono(id), async () => {
    const { name, base } = (await get<{ context: ContextInfo }>(`${scope.url}/contexts/${id}`)).context;
    return [h("a", { href: scope.link("contexts", id) }, name ?? id), " ", muted(mono(base))];
  });
}

export const describeGate = ({ path, condition }: Guard) => [
  mono(path?.join(".") ?? ""),
  condition && [" when ", mono(condition)],
];

function why(scope: Scope, { rule, gates = [], reasons = [], context }: Approval) {
  if (rule) {
    return lookedUp(scope, ["The rule ", strong(rule)], async () => {
      const found = (await get<{ rules: Rule[] }>(`${scope.url}/rules`)).rules.find(({ key }) => key === rule);
      return found && ["The rule ", h("a", { href: scope.link("rules") }, rule), ", for ", describeMatch(found.match)];
    });
  }
  if (gates.length === 0) return reasons.length > 0 && reasons.map((reason) => el("div", reason));
  return gates.map((id) => {
    const named = lookedUp(scope, ["The gate ", mono(id)], async () => {
      const gate = (await get<Description>(contextUrl(context))).guards.find((guard) => guard.id === id);
      return gate && ["The gate on ", describeGate(gate)];
    });
    return el("div", named);
  });
}

/** A body as it will be sent. JSON is laid out only if nothing but white space would change. */
function body(text: string) {
  try {
    const value = parse(text);
    if (typeof value === "object" && JSON.stringify(value) === text) return json(value);
  } catch {
    // It is no JSON.
  }
  return code(text, { plain: true });
}

const section = (title: string, ...children: Child[]) => el("section", el("h3", title), children);

function theCall(call: Approval["call"]) {
  if (!("url" in call)) {
    const name = call.path
      .map((key) => (/^[A-Za-z_$][\w$]*$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`))
      .join("");
    const args = (call.args ?? []).map((arg) => JSON.stringify(arg, null, 2));
    return section("The call", code(`itx${name}(${args.join(", ")})`));
  }
  const head = [`${call.method} ${call.url}`, ...(call.headers ?? []).map(({ name, value }) => `${name}: ${value}`)];
  return [
    section("The request", code(head.join("\n"), { plain: true })),
    call.body && section("Its body", body(call.body)),
    call.bodyBase64 && section("Its body, in base64", code(call.bodyBase64, { plain: true })),
  ];
}

function theOutcome({ state, outcome }: Approval) {
  if (state === "withdrawn") return section("Outcome", el("p.muted", "It was withdrawn, so the call was not made."));
  if (state !== "approved") return null;
  if (!outcome) return section("Outcome", el("p.muted", "The call is being made…"));
  const [tone, text] = {
    completed: ["good", outcome.status ? `The server answered ${outcome.status}.` : "The call was made."],
    failed: ["bad", "The call failed."],
    unknown: ["warn", "The call may or may not have taken effect. Check at the other end before you repeat it."],
  }[outcome.kind];
  return section(
    "Outcome",
    h("p.notice", { "data-tone": tone }, text, " ", outcome.error?.message),
    outcome.body && body(outcome.body),
    outcome.result !== undefined && json(outcome.result),
  );
}

function decider(scope: Scope, { id }: Approval) {
  const reason = h("input", {
    "aria-label": "Reason",
    placeholder: "A reason, if you like",
    maxlength: 1000,
    autocomplete: "off",
  });
  const decide = (verdict: string) =>
    acting(async () => {
      const url = `${scope.url}/approvals/${id}:decide`;
      const reply = await post<{ approval: Approval }>(url, { verdict, reason: reason.value });
      scope.inbox.put(reply.approval);
    });
  return el(
    "div.decide",
    reason,
    h("button.reject", { onclick: decide("reject") }, icon("close"), "Reject"),
    h("button.primary", { onclick: decide("approve") }, icon("check"), "Approve"),
  );
}

export function approvalDetail(scope: Scope, approval: Approval) {
  const { call, context, decision, requestedBy, state } = approval;
  return [
    el("header.title.spread", el("h2", exact(summaryOf(approval))), stateBadge(approval)),
    facts(
      ["Asked by", who(scope, requestedBy)],
      ["From", context && where(scope, context)],
      ["Script run", requestedBy.executionId && mono(requestedBy.executionId)],
      ["Held by", why(scope, approval)],
      ["Secrets", "url" in call && call.secrets?.map((path) => el("div", mono(path)))],
      ["Asked", [when(approval.createdAt), state === "pending" && muted(" · expires ", when(approval.expiresAt))]],
      [
        state === "withdrawn" ? "Withdrawn by" : "Decided by",
        decision && [decision.by ? who(scope, decision.by) : "The platform", muted(" · ", when(decision.at))],
      ],
      ["Reason", decision?.reason],
    ),
    !isErased(call) && theCall(call),
    theOutcome(approval),
    state === "pending" && decider(scope, approval),
  ];
}
