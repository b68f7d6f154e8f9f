import type { AgentInfo, AgentRuntime } from "itx";
import { hasCode } from "itx/src/errors.js";
import { subscribe } from "../api/capnweb.ts";
import { parse } from "../api/json.ts";
import { keep, lost, poll, readEvents } from "../api/live.ts";
import { get, streamUrl, withQuery } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { eachFrame, el, fill, h, stickToEnd, view } from "../ui/dom.ts";
import { acting, empty, failure, linkButton, scrollingRegion } from "../ui/parts.ts";
import { Store } from "../ui/store.ts";
import { agentUrl } from "./api.ts";
import { composer } from "./composer.ts";
import { infoOf, stopAgent } from "./dialogs.ts";
import { Feed } from "./feed.ts";
import { type Identity, identity, type Timer, type Waits, waits } from "./status.ts";

/** How many events a conversation starts with, and goes back by. */
const WINDOW = 1000;
/** The events after which an agent's cost, pause, waiting scripts or timers may be different. */
const CHANGES =
  /\/(turn-ended|(un)?paused|resumed|configured|charged|script-settled|run-waiting|message-(received|scheduled)|timer-cancelled)$/;

type LiveState = { runtimeChange: { runtime: AgentRuntime } };
type Status = { info: AgentInfo; timers: Timer[] };

/** Says what a runtime is doing, or returns undefined if it is at rest. */
function workOf({ triggers, llmRequests, runningScripts }: AgentRuntime) {
  if (runningScripts > 0) return "Running a script…";
  if (llmRequests.started > 0) return "Thinking…";
  if (llmRequests.requested > 0) return "Waiting to ask the model again…";
  return llmRequests.scheduled > 0 || triggers.runnable > 0 ? "Starting…" : undefined;
}

/** Follows an agent's journal into a feed, from some events before its end. */
function followJournal(
  url: string,
  feed: Feed,
  back: number,
  outer: AbortSignal,
  on: { start(offset: number): void; change(): void; fail(error: unknown): void },
) {
  const drawStreamed = eachFrame(() => feed.drawStreamed());
  let cursor: number | undefined;
  async function attempt(signal: AbortSignal, reached: () => void) {
    const { headOffset } = await get<{ headOffset: number }>(url, { beforeOffset: 1 });
    if (cursor === undefined) {
      cursor = Math.max(0, headOffset - back);
      on.start(cursor);
    }
    if (cursor === headOffset) feed.caughtUp();
    await readEvents(withQuery(url, { afterOffset: cursor }), signal, (messages) => {
      reached();
      let changed = false;
      for (const { name, data } of messages) {
        const item = parse(data);
        if (name === "signal") {
          feed.signal(item);
          continue;
        }
        feed.add(item);
        cursor = item.offset;
        if (cursor === headOffset) feed.caughtUp();
        changed ||= cursor === headOffset || (item.offset > headOffset && CHANGES.test(item.type));
      }
      if (changed) on.change();
      drawStreamed();
    });
  }
  keep(outer, attempt, on.fail);
}

/** Shows what an agent is doing, and returns whether it has work under way. Neither is known with the server away. */
function followWork(project: string, path: string, shown: Element, outer: AbortSignal, fail: (error: unknown) => void) {
  const [work, working] = [new Store<string | undefined>(undefined), new Store(false)];
  const attempt = (signal: AbortSignal, reached: () => void) =>
    subscribe<LiveState>(project, ["agents", path, "liveState"], signal, ({ runtimeChange }) => {
      reached();
      work.value = workOf(runtimeChange.runtime);
    });
  keep(outer, attempt, fail);
  work.watch(outer, (text, turn) =>
    lost.watch(turn, (count) => {
      working.value = count === 0 && text !== undefined;
      fill(shown, working.value && [h("span.spinner"), text]);
    }),
  );
  return working;
}

function talk(place: Place, status: Store<Status>, signal: AbortSignal, changed: () => void) {
  const { project, catalog, inbox } = place;
  const { path } = status.value.info;
  const [header, notices, problem, content] = [h("header.title.spread"), h("div.notices"), h("div.contents"), h("div")];
  const work = h("p.work.line.muted", { role: "status" });
  const fail = (error: unknown) => fill(problem, failure(error));
  const working = followWork(project.id, path, work, signal, fail);

  const back = new Store(WINDOW);
  back.watch(signal, (events, turn) => {
    const feed = new Feed(place, path, turn);
    const goBack = () => Object.assign(back, { value: events + WINDOW });
    const earlier = h("button.earlier", { onclick: goBack }, "Show earlier messages");
    const start = (offset: number) =>
      fill(
        content,
        offset > 0 && earlier,
        el("div.feed", feed.element, work),
        el("p.note.first", "Say what you want done."),
      );
    followJournal(streamUrl(project.id, path), feed, events, turn, { start, change: changed, fail });
  });

  const agents = catalog.follow();
  const showHeader = view<Identity>(header, (state) => identity(place, state));
  const showNotices = view<Waits>(notices, (state) => waits(place, state));
  function draw() {
    const { info, timers } = status.value;
    const held = inbox.waitingByAgent.get(path) ?? [];
    showHeader({ info, record: agents.value?.[path], ancestors: catalog.ancestorsOf(path), held: held.length });
    showNotices({ path, paused: info.paused, held, runs: info.waitingRuns?.length ?? 0, timers });
  }
  for (const store of [status, agents, inbox.approvals]) store.watch(signal, draw);

  const scroller = scrollingRegion("Messages", content);
  const options = { working, stop: acting(() => stopAgent(place, path)), sent: stickToEnd(scroller, content, signal) };
  const field = composer(place, agentUrl(project.id, path), signal, options);
  return el("article.full.stack.conversation", header, problem, scroller, notices, field);
}

/** The conversation with the agent that a path or a name means. `changed` is called when it has had news. */
export function conversation(place: Place, ref: string, signal: AbortSignal, changed: () => void) {
  const { project, link } = place;
  const element = h("div.contents");
  let status: Store<Status> | undefined;
  const readTimers = () => get<{ timers: Timer[] }>(`${agentUrl(project.id, ref)}:timers`);
  const refresh = poll(signal, {
    everyMs: 30_000,
    read: () => Promise.all([infoOf(place, ref), readTimers()]),
    show([info, { timers }]) {
      if (info.path !== ref) return location.replace(link("agents", info.path));
      if (status) status.value = { info, timers };
      else {
        status = new Store({ info, timers });
        fill(
          element,
          talk(place, status, signal, () => [refresh(), changed()]),
        );
      }
    },
    fail(error) {
      const missing = hasCode(error, "NOT_FOUND") || hasCode(error, "BAD_REQUEST");
      const title = missing ? `There is no agent ${ref}` : "The agent cannot be shown";
      fill(element, empty("agents", title, (error as Error).message, linkButton("All agents", link("agents"))));
    },
  });
  return element;
}
