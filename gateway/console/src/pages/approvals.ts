import type { Approval } from "itx";
import { isOwner } from "../access/names.ts";
import { decidedAt, type Inbox } from "../api/inbox.ts";
import { argumentsOf } from "../approvals/call.ts";
import type { Part } from "../approvals/decide.ts";
import { stateBadge } from "../approvals/outcome.ts";
import { linkTo, type Place } from "../place.ts";
import { exact } from "../ui/code.ts";
import { el, fill, h, sync, view } from "../ui/dom.ts";
import { clip, count, number, when } from "../ui/format.ts";
import { badge, choices, empty, failure, line, linkButton, muted, strong } from "../ui/parts.ts";
import { isWide, linkRow, split } from "../ui/split.ts";
import { Store } from "../ui/store.ts";
import { approvalDetail, askerOf, summaryOf } from "./approval.ts";

/** How many of those that wait are listed. The rest follow as these are decided. */
const LISTED = 300;

type Tab = "waiting" | "decided";

/** What the pane has in place of a call: where calls wait, or nothing while one is being read. */
type Blank = "here" | "elsewhere" | "nowhere" | "unknown";

function row({ link }: Place, approval: Approval, current: boolean) {
  const { id, call, state, createdAt } = approval;
  const waits = state === "pending";
  const gist = "url" in call ? call.body : argumentsOf(call.args);
  return linkRow(
    link("approvals", id),
    current,
    line(strong(exact(summaryOf(approval))), !waits && stateBadge(approval)),
    gist && line(muted(clip(gist, 100))),
    line(muted(askerOf(approval)), muted(when(waits ? createdAt : decidedAt(approval)))),
  );
}

function otherProjects(inbox: Inbox, signal: AbortSignal) {
  const element = h("div.elsewhere");
  const show = view<Inbox["elsewhere"]["value"]>(element, (waiting) => {
    const links = waiting.map(({ project: { slug }, count }) =>
      h("a.line", { href: linkTo(slug, "approvals") }, slug, " ", badge(number(count), "warn")),
    );
    return [muted("Waiting in other projects"), links];
  });
  inbox.elsewhere.watch(signal, (waiting) => {
    element.hidden = waiting.length === 0;
    show(waiting);
  });
  return element;
}

function blank(place: Place, state: Blank) {
  if (state === "unknown") return null;
  if (state === "here") return empty("approvals", "Choose a call", "You will see exactly what it would do.");
  const about = "A held call appears here at once, and goes out only if you approve it.";
  const ways = el(
    "div.actions",
    linkButton("Hold requests with a rule", place.link("rules")),
    linkButton("Gate a capability", place.link("contexts")),
  );
  const title = state === "elsewhere" ? "Nothing is waiting in this project" : "Nothing is waiting for you";
  return empty("approvals", title, about, isOwner(place) && ways);
}

export function approvalsPage(place: Place) {
  const { inbox, item, link, signal } = place;
  const tab = new Store<Tab>("waiting");
  const tabs = choices<Tab>("Show", { waiting: "Waiting", decided: "Decided" }, tab.value, (chosen) => {
    tab.value = chosen;
  });
  const { element, detail, open, show, fail } = split<Approval>({
    title: "Approvals",
    back: link("approvals"),
    controls: [tabs, otherProjects(inbox, signal)],
    keyOf: ({ id }) => id,
    draw: (approval, current) => row(place, approval, current),
  });
  const shown = h("article.approval.stack");
  const next = h("p.next");
  const parts = new Map<string, Part>();
  fill(detail, shown);
  const showDetail = view<Approval | Blank>(shown, (state) =>
    typeof state === "string" ? blank(place, state) : approvalDetail(place, state, parts, next),
  );

  let historyKnown = false;
  function drawList() {
    const { pending, decided } = inbox;
    if (tab.value === "decided")
      return show(decided, item.value, historyKnown && decided.length === 0 && "None has been decided.");
    const later = pending.length > LISTED && `And ${count(pending.length - LISTED, "later call")}.`;
    show(pending.slice(0, LISTED), item.value, later || (pending.length === 0 && "No call is waiting."));
  }

  function blankState(): Blank {
    if (inbox.pending.length > 0) return "here";
    return inbox.elsewhere.value.length > 0 ? "elsewhere" : "nowhere";
  }

  /** The id that is being read, or could not be. */
  let asked: string | undefined;
  function load(id: string) {
    if (asked === id) return;
    asked = id;
    showDetail("unknown");
    inbox.load(id).catch((error) => asked === id && fill(shown, failure(error)));
  }

  /** The call in view, and whether it waits. */
  let stage = "";
  function drawCall(approval: Approval) {
    const waits = approval.state === "pending";
    if (waits && !parts.has(approval.id)) parts.set(approval.id, "read");
    const following = inbox.pending.slice(0, 1).map(({ id }) => link("approvals", id));
    const hadFocus = shown.contains(document.activeElement);
    const linkToNext = (href: string) => linkButton("Next waiting call", href);
    sync(next, following, () => "", linkToNext);
    const before = stage;
    stage = `${approval.id} ${waits}`;
    if (stage !== before) fill(shown); // The focus must not pass to whichever button takes its place.
    showDetail(approval);
    if (stage === before) return;
    // A call is read from its top, and that is also where its outcome is.
    detail.scrollTo(0, 0);
    if (hadFocus) (shown.querySelector<HTMLElement>(".next a") ?? shown.querySelector("h2"))?.focus();
  }

  function draw() {
    const all = inbox.approvals.value;
    if (!all) return;
    const [first] = inbox.pending;
    // What is in view never changes by itself, so a click cannot land on another call than the one that was read.
    if (!item.value && first && isWide()) return location.replace(link("approvals", first.id));
    drawList();
    open(item.value !== "");
    const current = all.get(item.value);
    if (item.value && !current) return load(item.value);
    asked = undefined;
    if (current) return drawCall(current);
    stage = "";
    showDetail(blankState());
  }

  item.watch(signal, (id, turn) => {
    for (const [other, part] of parts) if (other !== id && part === "read") parts.delete(other);
    inbox.approvals.watch(turn, draw);
  });
  // What was decided while the inbox was not following is read each time that it begins to.
  inbox.connections.watch(signal, (connections, turn) => {
    asked = undefined;
    tab.watch(turn, async (chosen, turn) => {
      draw();
      if (connections === 0 || chosen !== "decided") return;
      try {
        await inbox.loadDecided();
        historyKnown = true;
        if (!turn.aborted) draw();
      } catch (error) {
        if (!turn.aborted) fail(error);
      }
    });
  });
  inbox.elsewhere.watch(signal, draw);
  inbox.error.watch(signal, (error) => error && fail(error));
  return element;
}
