import type { Approval } from "itx";
import { HISTORY } from "../api/inbox.ts";
import type { Place } from "../place.ts";
import { code, exact } from "../ui/code.ts";
import { fill, h, sync, view } from "../ui/dom.ts";
import { clip, count, when } from "../ui/format.ts";
import { choices, empty, failure, isWide, linkRow, muted, split, toast } from "../ui/parts.ts";
import { approvalDetail, stateBadge, summaryOf } from "./approval.ts";

/** How many of those that wait are listed. The rest follow as these are decided. */
const LISTED = 300;

const EXAMPLE = `await itx.gate({ name: "shop.refund", verdict: "hold" });`;

export function approvalsPage(place: Place) {
  const { inbox, item, link, signal, caller } = place;
  let tab = "waiting" as "waiting" | "decided";
  const rows = h("ul.rows");
  const note = h("p.note");
  const tabs = choices<typeof tab>("Show", { waiting: "Waiting", decided: "Decided" }, tab, (chosen) => {
    tab = chosen;
    if (tab === "decided") inbox.loadHistory(caller.kind !== "approver").catch((error) => toast(error.message, "bad"));
    draw();
  });
  const { element, detail, open } = split(
    "Approvals",
    link("approvals"),
    h("header", null, h("h1", null, "Approvals"), tabs),
    rows,
    note,
  );
  const shown = h("article.approval");
  const next = h("p.next");
  fill(detail, shown, next);

  const nothingWaits = () =>
    empty(
      "approvals",
      "Nothing is waiting for you",
      "A call that a rule or a gate holds appears here at once, and goes out only if you approve it.",
      caller.kind !== "approver" && [
        h(
          "div.actions",
          null,
          h("a.button", { href: link("rules") }, "Hold requests with a rule"),
          h("a.button", { href: link("contexts") }, "Gate a capability"),
        ),
        code(EXAMPLE),
      ],
    );
  const showDetail = view<Approval | "none" | "some" | "unknown">(shown, (state) => {
    if (state === "none") return nothingWaits();
    if (state === "some") return empty("approvals", "Choose a call", "You will see exactly what it would do.");
    return state !== "unknown" && approvalDetail(place, state);
  });

  const row = ({ approval, current }: { approval: Approval; current: boolean }) => {
    const { call } = approval;
    const gist = "url" in call ? (call.body ?? `rule ${approval.rule}`) : JSON.stringify(call.args ?? []).slice(1, -1);
    return linkRow(
      link("approvals", approval.id),
      current,
      h(
        "span.line",
        null,
        h("strong", null, exact(summaryOf(approval))),
        approval.state !== "pending" && stateBadge(approval),
      ),
      h("span.line", null, muted(clip(gist, 100)), muted(when(approval.createdAt))),
    );
  };

  let asked: string | undefined;
  function draw() {
    const all = inbox.approvals.value;
    if (!all) return;
    const { pending } = inbox;
    // What is in view never changes by itself, so a click cannot land on another call than the one that was read.
    if (!item.value && pending.length > 0 && isWide()) return location.replace(link("approvals", pending[0].id));
    const decided = [...all.values()].filter(({ state }) => state !== "pending").sort((a, b) => (a.id < b.id ? 1 : -1));
    const listed = tab === "waiting" ? pending.slice(0, LISTED) : decided.slice(0, HISTORY);
    sync(
      rows,
      listed.map((approval) => ({ approval, current: approval.id === item.value })),
      ({ approval }) => approval.id,
      row,
    );
    if (listed.length === 0) fill(note, tab === "waiting" ? "No call is waiting." : "None has been decided.");
    else
      fill(
        note,
        tab === "waiting" && pending.length > LISTED && `And ${count(pending.length - LISTED, "later call")}.`,
      );

    const current = all.get(item.value);
    const hadFocus = shown.contains(document.activeElement);
    open(item.value !== "");
    if (item.value && !current && asked !== item.value) {
      asked = item.value;
      showDetail("unknown");
      inbox.load(item.value).catch((error) => asked === item.value && fill(shown, failure(error)));
    } else if (current || !item.value) {
      asked = undefined;
      showDetail(current ?? (pending.length > 0 ? "some" : "none"));
    }
    const following = current && current.state !== "pending" && pending[0];
    sync(
      next,
      following ? [following.id] : [],
      () => "",
      (id) => h("a.button", { href: link("approvals", id) }, "Next waiting call"),
    );
    if (hadFocus && following) next.querySelector("a")?.focus();
  }

  item.watch(signal, (_, turn) => inbox.approvals.watch(turn, draw));
  inbox.error.watch(signal, (error) => error && fill(note, failure(error)));
  return element;
}
