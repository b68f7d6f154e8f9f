import type { ContextInfo, Description } from "itx";
import { keptInTab } from "../api/kept.ts";
import { poll } from "../api/live.ts";
import { contextUrl, get, list, send } from "../api/rest.ts";
import { unnamed } from "../contexts/directory.ts";
import type { Caller, Place } from "../place.ts";
import { CodeEditor } from "../repl/editor.ts";
import { Entry } from "../repl/entry.ts";
import { remember } from "../repl/history.ts";
import { Declarations, membersOfHandle } from "../repl/types.ts";
import { mono } from "../ui/code.ts";
import { optionsOf } from "../ui/dialog.ts";
import { el, fill, h, stickToEnd } from "../ui/dom.ts";
import { button, empty, failure, heading, scrollingRegion } from "../ui/parts.ts";

const EXAMPLES = [
  "(await itx.describe()).capabilities.map((entry) => entry.name)",
  'await itx.streams.get("/notes").append({ type: "hello" })',
];
const KEYS = { Enter: "runs", "Shift Enter": "adds a line", Tab: "completes", "↑": "recalls" };

interface Transcript {
  element: HTMLElement;
  /** The latest result, and what has been typed since. Either may hold a secret, so both are only in memory. */
  last?: unknown;
  unsent: string;
}

let types: Declarations | undefined;
/** By project. They outlast a visit to another page, such as to approve a call, and end with the sign-in. */
const transcripts = new WeakMap<Caller, Record<string, Transcript>>();

function transcriptOf({ caller, project }: Place) {
  const all = transcripts.get(caller) ?? {};
  transcripts.set(caller, all);
  all[project.id] ??= { element: h("div.transcript", { role: "log", "aria-label": "Entries" }), unsent: "" };
  return all[project.id];
}

/** Chooses where entries run. Only the person changes that: a URL that names no context means the one chosen last. */
function contextPicker({ project, item, link, signal }: Place) {
  const chosen = keptInTab(`repl/context/${project.id}`, project.id);
  const element: HTMLSelectElement = h("select", {
    "aria-label": "Context",
    onchange: () => choose(element.value),
  });
  let [id, listed] = [chosen.value, ""];
  let names: Record<string, string> = {};
  function draw() {
    const options = { [project.id]: project.slug, ...names, ...(id !== project.id && { [id]: names[id] ?? id }) };
    if (listed !== JSON.stringify(options)) fill(element, optionsOf(options));
    listed = JSON.stringify(options);
    element.value = id;
  }
  function choose(context: string) {
    chosen.value = id = context;
    draw();
    if (item.value !== id && (item.value || id !== project.id)) location.replace(link("repl", id));
  }
  item.watch(signal, (named) => choose(named || id));
  return {
    element,
    current: () => ({ id, name: element.selectedOptions[0].text }),
    offer(contexts: ContextInfo[]) {
      names = Object.fromEntries(contexts.map(({ id, name }) => [id, name ?? unnamed(id)]));
      draw();
    },
  };
}

export function replPage(place: Place) {
  const { url, item, signal } = place;
  const transcript = transcriptOf(place);
  const picker = contextPicker(place);
  const problem = h("div.contents");
  const editor = new CodeEditor();
  editor.value = transcript.unsent;
  signal.addEventListener("abort", () => Object.assign(transcript, { unsent: editor.value }));

  async function run() {
    const text = editor.value.trim();
    if (!text) return;
    editor.value = "";
    remember(text);
    const entry = new Entry(place, text, picker.current());
    transcript.element.append(entry.element);
    toEnd();
    const result = await entry.run(transcript.last);
    if (result !== undefined) transcript.last = result;
    describeAgain();
  }
  editor.onrun = run;

  const describeAgain = poll(signal, {
    async read() {
      types ??= new Declarations(await (await send("/itx.d.ts")).text());
      picker.offer(await list<ContextInfo>(`${url}/contexts`, "contexts").catch(() => []));
      return membersOfHandle(types, (await get<Description>(contextUrl(picker.current().id))).capabilities);
    },
    everyMs: 15_000,
    fail: (error) => fill(problem, failure(error)),
    show(members) {
      editor.members = members;
      fill(problem);
    },
  });
  item.watch(signal, (_, turn) => turn.addEventListener("abort", () => queueMicrotask(describeAgain)));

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
    heading("REPL", "TypeScript against a context's handle, in the sandbox.", picker.element, clear),
    problem,
    scroller,
    el("div.composer.line", editor, h("button.primary", { onclick: run }, "Run")),
    el("p.hint.keys", keys),
  );
}
