import type { Approval } from "itx";
import { HISTORY } from "../api/inbox.ts";
import type { Place } from "../place.ts";
import { code, exact } from "../ui/code.ts";
import { el, fill, h, sync, view } from "../ui/dom.ts";
import { clip, count, when } from "../ui/format.ts";
import { choices, empty, failure, line, linkButton, muted, strong, toast } from "../ui/parts.ts";
import { isWide, linkRow, split } from "../ui/split.ts";
import { approvalDetail, stateBadge, summaryOf } from "./approval.ts";

/** How many of those that wait are listed. The rest follow as these are decided. */
const LISTED = 300;

const EXAMPLE = `await itx.gate({ name: "shop.refund", verdict: "hold" });`;

export function approvalsPage(place: Place) {
  const { inbox, item, link, signal, caller } = place;
  let tab = "waiting" as "waiting" | "decided";
  const tabs = choices<typeof tab>("Show", { waiting: "Waiting", decided: "Decided" }, tab, (chosen) => {
    tab = chosen;
    if (tab === "decided") inbox.loadHistory(caller.kind !== "approver").catch((error) => toast(error.message, "bad"));
    draw();
  });
  const { element, detail, open, show, fail } = split<Approval>({
    title: "Approvals",
    back: link("approvals"),
    controls: tabs,
    keyOf: ({ id }) => id,
    draw(approval, current) {
      const { id, call, rule, state, createdAt } = approval;
      const cause = rule ? `rule ${rule}` : "";
      const gist = "url" in call ? (call.body ?? cause) : JSON.stringify(call.args ?? []).slice(1, -1);
      const name = line(strong(exact(summaryOf(approval))), state !== "pending" && stateBadge(approval));
      return linkRow(link("approvals", id), current, name, line(muted(clip(gist, 100)), muted(when(createdAt))));
    },
  });
  const shown = h("article.approval.stack");
  const next = h("p.next");
  fill(detail, shown, next);

  const nothingWaits = () =>
    empty(
      "approvals",
      "Nothing is waiting for you",
      "A call that a rule or a gate holds appears here at once, and goes out only if you approve it.",
      caller.kind !== "approver" && [
        el(
          "div.actions",
          linkButton("Hold requests with a rule", link("rules")),
          linkButton("Gate a capability", link("contexts")),
        ),
        code(EXAMPLE),
      ],
    );
  const showDetail = view<Approval | "none" | "some" | "unknown">(shown, (state) => {
    if (state === "none") return nothingWaits();
    if (state === "some") return empty("approvals", "Choose a call", "You will see exactly what it would do.");
    return state !== "unknown" && approvalDetail(place, state);
  });

  let asked: string | undefined;
  function draw() {
    const all = inbox.approvals.value;
    if (!all) return;
    const { pending } = inbox;
    // What is in view never changes by itself, so a click cannot land on another call than the one that was read.
    if (!item.value && pending.length > 0 && isWide()) return location.replace(link("approvals", pending[0].id));
    const decided = [...all.values()].filter(({ state }) => state !== "pending").sort((a, b) => (a.id < b.id ? 1 : -1));
    const listed = tab === "waiting" ? pending.slice(0, LISTED) : decided.slice(0, HISTORY);
    const none = listed.length === 0 && (tab === "waiting" ? "No call is waiting." : "None has been decided.");
    const later = tab === "waiting" ? pending.length - LISTED : 0;
    show(listed, item.value, later > 0 ? `And ${count(later, "later call")}.` : none);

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
    const linkToNext = (id: string) => linkButton("Next waiting call", link("approvals", id));
    sync(next, following ? [following.id] : [], () => "", linkToNext);
    if (hadFocus && following) next.querySelector("a")?.focus();
  }

  item.watch(signal, (_, turn) => inbox.approvals.watch(turn, draw));
  inbox.error.watch(signal, (error) => error && fail(error));
  return element;
}
