// A guard in the picture of a chain, with what it remembers.

import type { Guard } from "itx";
import { contextUrl, post } from "../api/rest.ts";
import { verdictBadge } from "../pages/rules.ts";
import { confirmDestroy } from "../ui/destroy.ts";
import { type Child, el, h } from "../ui/dom.ts";
import { count, number } from "../ui/format.ts";
import { badge, meter, muted } from "../ui/parts.ts";
import { type Link, remembers } from "./api.ts";
import { editGate, editNarrowing } from "./gates.ts";
import { spell } from "./paths.ts";
import { describeGate, listPaths, nameIn } from "./words.ts";

const CHILDREN = 8;

type History = { child?: string; used?: number; triggered?: boolean };

/** A button of a row, whose name for a screen reader says which row. */
export const rowButton = (label: string, subject: string, onclick: () => unknown) =>
  h("button.quiet", { onclick, "aria-label": `${label} ${subject}` }, label);

function describeGuard(guard: Guard): Child {
  if (guard.verdict) return [verdictBadge(guard.verdict), " Gate on ", describeGate(guard)];
  return [badge("narrowed", "info"), " Inherits ", guard.allow?.length ? ["only ", listPaths(guard.allow)] : "nothing"];
}

function historyOf({ limit, after }: Guard, { used = 0, triggered }: History): Child {
  return [
    limit && meter(limit.max > 0 ? used / limit.max : 1),
    limit && el("span", `${number(used)} of ${number(limit.max)} used`),
    after && (triggered ? badge("triggered", "warn") : badge("not triggered")),
  ];
}

/** Draws a guard. It can be changed only on the page of the context that has it, which is the chain's first. */
export function guardRow(chain: Link[], { context }: Link, guard: Guard, changed: () => void) {
  const isOwn = context === chain[0].context;
  const home = nameIn(chain, context);
  const name = guard.key ?? spell(guard.path ?? []);
  const send = <T>(verb: string, body: object, signal: AbortSignal) =>
    post<T>(`${contextUrl(context)}:${verb}`, { guardId: guard.id, ...body }, signal).finally(changed);

  const lift = () =>
    confirmDestroy({
      verb: "Lift",
      ...(guard.verdict ? { kind: "gate", name: `${name} of ${home}` } : { kind: "narrowing of", name: home }),
      about: [
        describeGuard(guard),
        guard.verdict
          ? `. Calls from ${home} and all below it will no longer meet it.`
          : `. ${home} and all below it will inherit everything.`,
      ],
      losses: [remembers(guard) && "all that it has counted or seen"],
      async submit({ resent, signal }) {
        const { lifted } = await send<{ lifted: boolean }>("liftGuard", {}, signal);
        if (!lifted && !resent) throw new Error("Someone has changed or lifted it meanwhile. Nothing was lifted.");
      },
    });

  const reset = (child?: string) =>
    confirmDestroy({
      verb: "Reset",
      kind: "gate",
      name: child ? `${name} for ${child}` : name,
      about: `It forgets the calls that it has seen${child ? " from there" : ""}, and lets as much through again.`,
      submit: ({ signal }) => send("resetGuard", { child }, signal),
    });

  const children = (guard.children ?? []).toSorted(
    (a, b) => (b.used ?? 0) - (a.used ?? 0) || Number(b.triggered ?? 0) - Number(a.triggered ?? 0),
  );
  const histories = remembers(guard) && [
    el("div.history.toolbar", guard.per && el("span.whose", "Calls from here"), historyOf(guard, guard)),
    children.slice(0, CHILDREN).map((history) => {
      const forget = rowButton("Reset", `${name} for ${history.child}`, () => reset(history.child));
      return el("div.history.toolbar", el("span.whose", history.child), historyOf(guard, history), forget);
    }),
    children.length > CHILDREN &&
      el(
        "p.muted",
        `And ${count(children.length - CHILDREN, "more context")}, with no more used. Each one's page has its own.`,
      ),
  ];
  const subject = guard.verdict ? `the gate ${name}` : "the narrowing";
  const edit = () => (guard.verdict ? editGate : editNarrowing)(context, guard, changed);
  const actions = [
    (guard.key || !guard.verdict) && rowButton("Edit", subject, edit),
    remembers(guard) && rowButton("Reset", subject, () => reset()),
    rowButton("Lift", subject, lift),
  ];
  const approvers = guard.approvers && el("p", muted(`Decided by ${guard.approvers.join(" or ")}`));
  return el(
    "li.spread",
    el("div", el("div", describeGuard(guard)), approvers, histories),
    isOwn && el("div.actions", actions),
  );
}
