import type { AgentCatalogRecord, AgentInfo, AgentRuntime } from "itx";
import { subscribe } from "../api/capnweb.ts";
import { keep, readEvents } from "../api/live.ts";
import { get, parse, post, remove, streamUrl, withQuery } from "../api/rest.ts";
import { summaryOf } from "../pages/approval.ts";
import type { Place } from "../place.ts";
import { mono } from "../ui/code.ts";
import { ask, confirmFirst } from "../ui/dialog.ts";
import { type Child, eachFrame, el, fill, h, stickToEnd, view } from "../ui/dom.ts";
import { count } from "../ui/format.ts";
import { icon } from "../ui/icons.ts";
import { acting, button, failure, linkButton, muted, quietButton, scrollingRegion } from "../ui/parts.ts";
import { Store } from "../ui/store.ts";
import { agentState, titleOf } from "./catalog.ts";
import { AGENT_EVENTS, Feed, workOf } from "./feed.ts";

/** How many events a conversation starts with, and goes back by. */
const WINDOW = 1000;

type LiveState = { runtimeChange: { runtime: AgentRuntime } };

export const agentUrl = (project: string, path: string) => streamUrl(project, path).replace("/streams/", "/agents/");

export const CONFIG_FIELDS = {
  instructions: { label: "Instructions", kind: "lines", placeholder: "You answer questions about orders." },
  model: { label: "Model", hint: "By default, the server's own." },
} as const;

/** Follows an agent's journal into a feed, from some events before its end. */
function followJournal(
  url: string,
  feed: Feed,
  back: number,
  outer: AbortSignal,
  on: { start(offset: number): void; turn(): void; fail(error: unknown): void },
) {
  const drawDraft = eachFrame(() => feed.drawDraft());
  let cursor: number | undefined;
  async function attempt(signal: AbortSignal, reached: () => void) {
    const { headOffset } = await get<{ headOffset: number }>(url, { beforeOffset: 1 });
    if (cursor === undefined) {
      cursor = Math.max(0, headOffset - back);
      on.start(cursor);
    }
    if (cursor === headOffset) feed.interrupted();
    await readEvents(withQuery(url, { afterOffset: cursor }), signal, (messages) => {
      reached();
      for (const { name, data } of messages) {
        const item = parse(data);
        if (name === "signal") {
          feed.signal(item);
          continue;
        }
        feed.add(item);
        cursor = item.offset;
        if (cursor === headOffset) feed.interrupted();
        if (item.offset > headOffset && /\/(turn-ended|paused|resumed|configured)$/.test(item.type)) on.turn();
      }
      drawDraft();
    });
  }
  keep(outer, attempt, on.fail);
}

function composer(url: string, runtime: Store<AgentRuntime | undefined>, signal: AbortSignal, sent: () => void) {
  const field = h("textarea", { "aria-label": "Message", rows: 1, placeholder: "Write to the agent" });
  const send = (interrupt: boolean) =>
    acting(async () => {
      const typed = field.value;
      const text = typed.trim() || (interrupt ? "Stop, and wait for my next message." : "");
      if (!text) return;
      await post(`${url}:message`, { text, interrupt });
      if (field.value.startsWith(typed)) field.value = field.value.slice(typed.length);
      field.focus();
      sent();
    });
  const submit = send(false);
  const interrupt = h(
    "button",
    { onclick: send(true), title: "Stops the work under way, and sends what you have written" },
    icon("stop"),
    "Interrupt",
  );
  field.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    submit();
  };
  runtime.watch(signal, (now) => {
    interrupt.hidden = !now || !workOf({ ...now, triggers: { pending: 0, runnable: now.triggers.runnable } });
  });
  return el("div.composer.line", field, interrupt, h("button.primary", { onclick: submit }, "Send"));
}

export function conversation(place: Place, path: string, signal: AbortSignal) {
  const { project, catalog, inbox, link } = place;
  const url = agentUrl(project.id, path);
  const runtime = new Store<AgentRuntime | undefined>(undefined);
  const info = new Store<AgentInfo | undefined>(undefined);
  const back = new Store(WINDOW);
  const [header, notices, problem, content] = [h("header.title.spread"), h("div.notices"), h("div.contents"), h("div")];
  const fail = (error: unknown) => fill(problem, failure(error));
  const loadInfo = () =>
    get<{ agent: AgentInfo }>(url).then(
      ({ agent }) => {
        info.value = agent;
      },
      () => {}, // The live state says why.
    );

  function followRuntime(signal: AbortSignal, reached: () => void) {
    loadInfo();
    return subscribe<LiveState>(project.id, ["agents", path, "liveState"], signal, ({ runtimeChange }) => {
      reached();
      runtime.value = runtimeChange.runtime;
    });
  }
  keep(signal, followRuntime, fail);
  back.watch(signal, (events, turn) => {
    const feed = new Feed(place);
    const goBack = () => Object.assign(back, { value: events + WINDOW });
    const earlier = h("button.earlier", { onclick: goBack }, "Show earlier messages");
    const start = (offset: number) =>
      fill(content, offset > 0 && earlier, feed.element, el("p.note.first", "Say what you want done."));
    followJournal(streamUrl(project.id, path), feed, events, turn, { start, turn: loadInfo, fail });
    runtime.watch(turn, (now) => now && feed.present(now));
  });

  const pin = (pinned: boolean) =>
    acting(() => post(`${url}:append`, { events: [{ type: `${AGENT_EVENTS}summary-updated`, payload: { pinned } }] }));
  const configure = (config: AgentInfo["config"]) =>
    ask("Configure the agent", "", {
      fields: {
        instructions: { ...CONFIG_FIELDS.instructions, value: config.instructions },
        model: { ...CONFIG_FIELDS.model, value: config.model },
      },
      verb: "Save",
      submit: (config) => post(`${url}:configure`, { config }),
    });
  const loss = "Its conversation, its data and the agents below it go with it, for good.";
  const drop = () => confirmFirst("Delete the agent?", loss, "Delete", () => remove(url));
  const agents = catalog.follow();
  const state = () => ({ record: agents.value?.[path], ancestors: catalog.ancestorsOf(path), info: info.value });
  const crumb = (agent: AgentCatalogRecord) => [h("a", { href: link("agents", agent.path) }, titleOf(agent)), " / "];
  const showHeader = view<ReturnType<typeof state>>(header, ({ record, ancestors, info }) => [
    el(
      "div",
      ancestors.length > 0 && el("p.muted", ancestors.map(crumb)),
      el("div.toolbar", el("h2", record ? titleOf(record) : path), record && agentState(record)),
      el(
        "p.muted",
        record?.summary.activity ?? record?.summary.description ?? mono(path),
        info?.spent?.tokens ? muted(` · ${count(info.spent.tokens, "token")}`) : null,
      ),
    ),
    el(
      "div.actions",
      record && quietButton(record.summary.pinned ? "Unpin" : "Pin", pin(!record.summary.pinned)),
      info && quietButton("Configure", () => configure(info.config)),
      info && h("a.button.quiet", { href: link("contexts", info.context) }, "Context"),
      h("a.button.quiet", { href: link("streams", path) }, "Journal"),
      record && quietButton("Delete", drop),
    ),
  ]);
  const waits = () => ({
    paused: info.value?.paused,
    held: inbox.pending.filter(({ context }) => context === info.value?.context).slice(0, 3),
  });
  const resume = acting(() => post(`${url}:resume`, {}));
  const notice = (text: Child, action: Child) => h("p.notice.line", { "data-tone": "warn" }, el("span", text), action);
  const review = (id: string) => linkButton("Review", link("approvals", id));
  const showNotices = view<ReturnType<typeof waits>>(notices, ({ paused, held }) => [
    paused && notice(paused.message, button("Resume", resume)),
    held.map((approval) => notice(["Waiting for your approval: ", mono(summaryOf(approval))], review(approval.id))),
  ]);
  info.watch(signal, (_, turn) => {
    agents.watch(turn, () => showHeader(state()));
    inbox.approvals.watch(turn, () => showNotices(waits()));
  });

  const scroller = scrollingRegion("Messages", content);
  const toEnd = stickToEnd(scroller, content, signal);
  return el(
    "article.full.stack.conversation",
    header,
    problem,
    scroller,
    notices,
    composer(url, runtime, signal, toEnd),
  );
}
