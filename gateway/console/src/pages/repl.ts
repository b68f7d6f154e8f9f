import type { ContextInfo, Description } from "itx";
import { poll } from "../api/live.ts";
import { contextUrl, get, isItxError, list, post, send } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { CodeEditor } from "../repl/editor.ts";
import { remember } from "../repl/history.ts";
import { scriptOf } from "../repl/syntax.ts";
import { Declarations, membersOfHandle } from "../repl/types.ts";
import { code, json, mono } from "../ui/code.ts";
import { optionsOf } from "../ui/dialog.ts";
import { el, fill, h, stickToEnd } from "../ui/dom.ts";
import { duration } from "../ui/format.ts";
import { icon } from "../ui/icons.ts";
import { button, empty, failure, heading, muted, quietButton, scrollingRegion, toast } from "../ui/parts.ts";

interface LogLine {
  level: string;
  message: string;
}

type Run = { result?: unknown; logs: LogLine[] };

function logLines(logs: LogLine[] = []) {
  const lines = logs.map(({ level, message }) => h("pre", { "data-level": level }, message));
  return lines.length > 0 && el("div.logs", lines);
}

const EXAMPLES = [
  "(await itx.describe()).capabilities.map((entry) => entry.name)",
  'await itx.streams.get("/notes").append({ type: "hello" })',
];
const KEYS = { Enter: "runs", "Shift Enter": "adds a line", Tab: "completes", "↑": "recalls" };
const TIMEOUT_MS = 300_000;
/** A larger result is not sent back as `_`. */
const CARRIED = 100_000;

let types: Declarations | undefined;
/** Each project's entries, which outlast a visit to another page, such as to approve what one is waiting for. */
const transcripts = new Map<string, { element: HTMLElement; last?: unknown }>();

export function replPage({ project, url, item, link, signal, inbox }: Place) {
  const context = () => item.value || project.id;
  const transcript = transcripts.get(project.id) ?? {
    element: h("div.transcript", { role: "log", "aria-label": "Entries" }),
  };
  transcripts.set(project.id, transcript);
  signal.addEventListener("abort", () => queueMicrotask(() => document.querySelector(".shell") || transcripts.clear()));
  const editor = new CodeEditor();
  const picker: HTMLSelectElement = h("select", {
    "aria-label": "Context",
    onchange: () => location.assign(link("repl", picker.value)),
  });

  async function run() {
    const entry = editor.value.trim();
    if (!entry) return;
    editor.value = "";
    remember(entry);
    const stop = new AbortController();
    const held = h("a", { href: link("approvals"), hidden: true }, "A call is waiting for approval");
    const stopButton = quietButton([icon("stop"), "Stop"], () => stop.abort());
    const outcome = el("div.outcome", el("p.line", h("span.spinner"), muted("Running…"), held, stopButton));
    const footer = h("p.muted.took");
    transcript.element.append(el("div.entry.framed", code(entry, { bare: true }), outcome, footer));
    toEnd();
    const waiting = inbox.pending.length;
    inbox.approvals.watch(stop.signal, () => {
      held.hidden = inbox.pending.length <= waiting;
    });
    const [began, name] = [performance.now(), picker.selectedOptions[0]?.text];
    try {
      const request = {
        code: scriptOf(entry),
        vars: { _: transcript.last },
        timeoutMs: TIMEOUT_MS,
        filename: "entry.ts",
      };
      const { result, logs } = await post<Run>(`${contextUrl(context())}:run`, request, stop.signal);
      if (result !== undefined) transcript.last = JSON.stringify(result).length < CARRIED ? result : undefined;
      fill(outcome, logLines(logs), result === undefined ? muted(mono("undefined")) : json(result, { bare: true }));
    } catch (error) {
      // A column counts what the entry was wrapped in.
      if (isItxError(error)) error.message = error.message.replace(/entry\.ts:(\d+):\d+/g, "line $1");
      if (stop.signal.aborted) fill(outcome, muted("Stopped. What it had done by then stays done."));
      else fill(outcome, isItxError(error) && logLines(error.details?.logs as LogLine[]), failure(error));
    }
    stop.abort();
    fill(footer, duration(performance.now() - began), name && ` in ${name}`);
    describeAgain();
  }
  editor.onrun = run;

  async function read() {
    types ??= new Declarations(await (await send("/itx.d.ts")).text());
    const [{ capabilities }, contexts] = await Promise.all([
      get<Description>(contextUrl(context())),
      list<ContextInfo>(`${url}/contexts`, "contexts").catch(() => []),
    ]);
    return { members: membersOfHandle(types, capabilities), contexts };
  }
  let listed = "";
  const describeAgain = poll(signal, {
    read,
    everyMs: 15_000,
    fail: (error) => toast((error as Error).message, "bad"),
    show({ members, contexts }) {
      editor.members = members;
      const options = Object.fromEntries([
        ["", project.slug],
        ...contexts.map(({ id, name }) => [id, name ?? `unnamed ${id.slice(-6)}`]),
      ]);
      if (listed !== JSON.stringify(options)) fill(picker, optionsOf(options));
      listed = JSON.stringify(options);
      picker.value = item.value;
    },
  });
  item.watch(signal, () => listed && describeAgain());

  const tips = ["Type ", mono("itx."), " to see what there is, and ", mono("_"), " for the last result."];
  const advice = empty(
    "repl",
    "Try something",
    ["Each entry runs as a script, as you. ", tips],
    EXAMPLES.map((example) =>
      h("button.example", { onclick: () => Object.assign(editor, { value: example }) }, mono(example)),
    ),
  );
  const scroller = scrollingRegion("Transcript", transcript.element, advice);
  const toEnd = stickToEnd(scroller, transcript.element, signal);
  const clear = button("Clear", () => fill(transcript.element));
  const keys = Object.entries(KEYS).map(([key, effect]) => [el("kbd", key), ` ${effect} `]);
  return el(
    "div.page.stack.full.repl",
    heading("REPL", "TypeScript against a context's handle, in the sandbox.", picker, clear),
    scroller,
    el("div.composer.line", editor, h("button.primary", { onclick: run }, "Run")),
    el("p.hint.keys", keys),
  );
}
