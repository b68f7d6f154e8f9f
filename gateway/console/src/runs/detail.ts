// One run: who asked, what it waits for, its calls, and how it ended.

import type { Run, TracedCall } from "itx";
import { agentLink, contextLink, pageLink } from "../access/names.ts";
import { poll } from "../api/live.ts";
import { get, post } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { code, exact, mono } from "../ui/code.ts";
import { confirmDestroy } from "../ui/destroy.ts";
import { type Child, el, fill, h, view } from "../ui/dom.ts";
import { count, joined, when } from "../ui/format.ts";
import { icon } from "../ui/icons.ts";
import { acting, button, facts, failure, line, muted, toast } from "../ui/parts.ts";
import { valueBlock } from "../ui/value.ts";
import { askerOf, runBadge, titleOf, took } from "./state.ts";
import { timeline } from "./timeline.ts";

const section = (title: string, content: Child) => el("section", el("h2", title), content);

interface Trace {
  calls: TracedCall[];
  code?: string;
}

/** Reads a trace on from its first call that had no outcome. */
async function readTrace(url: string, known: Trace): Promise<Trace> {
  const open = known.calls.findIndex(({ outcome }) => !outcome);
  const trace = { ...known, calls: known.calls.slice(0, open < 0 ? undefined : open) };
  for (let more = true; more; ) {
    const page = await get<Trace & { more?: boolean }>(`${url}/trace`, { after: trace.calls.at(-1)?.number });
    [trace.calls, trace.code, more] = [trace.calls.concat(page.calls), trace.code ?? page.code, page.more === true];
  }
  return trace;
}

function waitOf(place: Place, { kind, approvalIds = [], on = "", until }: NonNullable<Run["waitingFor"]>): Child {
  const what = {
    approval: () => joined(approvalIds.map((id) => pageLink(place, "approvals", id, "An approval"))),
    sleep: () => "A timer",
    event: () => ["An event on ", pageLink(place, "streams", on, mono(on))],
    agent: () => ["The agent ", agentLink(place, on)],
    run: () => ["The run ", pageLink(place, "runs", on, mono(on))],
    release: () => "An owner's release, since a backup was restored and the original may have gone on",
  }[kind]();
  return [what, until && muted(" · ends ", when(until))];
}

function summary(place: Place, run: Run, actions: Child) {
  const { executionId, agent, person, tokenId, context, createdAt, settledAt, waitingFor } = run;
  const others = (agent && `agent:${agent}`) || (person && `person:${person}`) || (tokenId && `token:${tokenId}`);
  return [
    el("header.title.spread", line(el("h1", exact(titleOf(run))), runBadge(run)), el("div.actions", actions)),
    facts(
      ["Run", mono(executionId)],
      ["Asked by", [askerOf(place, run), others && muted(" · ", pageLink(place, "runs", others, "All their runs"))]],
      ["Context", context && contextLink(place, context)],
      ["Started", [when(createdAt), muted(` · ${new Date(createdAt).toLocaleString()}`)]],
      ["Took", took(run)],
      ["Waits for", waitingFor && waitOf(place, waitingFor)],
      ["A restart", !settledAt && (run.resumable ? "It would go on." : `It would fail: ${run.notResumable}`)],
    ),
    run.error && failure({ ...run.error, message: run.error.message ?? "" }),
  ];
}

const ending = ({ result, logs }: Run, source?: string) => [
  result !== undefined && section("Its result", valueBlock(result)),
  logs?.length > 0 &&
    section("Its logs", code(logs.map(({ level, message }) => `[${level}] ${message}`).join("\n"), { plain: true })),
  source && section("Its script", code(source)),
];

export function runDetail(place: Place, id: string, signal: AbortSignal) {
  const url = `${place.url}/runs/${encodeURIComponent(id)}`;
  const [top, bottom] = [h("div.contents"), h("div.contents")];
  const calls = timeline(place);
  const content = h("div.contents");

  const cancel = ({ waitingFor }: Run) =>
    confirmDestroy({
      verb: "End",
      kind: "run",
      name: id,
      about: "It stops where it is, and cannot go on. The calls that it has made are not undone.",
      losses: [waitingFor?.approvalIds && `${count(waitingFor.approvalIds.length, "call")} waiting for approval`],
      async submit({ signal }) {
        const { run } = await post<{ run: Run }>(`${url}:cancel`, {}, signal);
        if (run.state !== "cancelled") toast(`It was too late to cancel: the run had ${run.state}.`, "warn");
        refresh();
      },
    });
  const release = acting(() => post(`${place.url}/runs:release`, { executionId: id }).then(refresh));
  const showSummary = view<Run>(top, (run) =>
    summary(place, run, [
      run.waitingFor?.kind === "release" && button("Let it go on", release),
      !run.settledAt && h("button.reject", { onclick: () => cancel(run) }, icon("stop"), "Cancel the run"),
    ]),
  );
  const showEnding = view<[Run, string?]>(bottom, ([run, source]) => ending(run, source));

  let trace: Trace = { calls: [] };
  const settled = new AbortController();
  const refresh = poll(AbortSignal.any([signal, settled.signal]), {
    everyMs: 1500,
    async read() {
      const run = await get<Run>(url);
      trace = await readTrace(url, trace);
      return run;
    },
    show(run) {
      if (!top.isConnected) fill(content, top, section("Its calls", calls.element), bottom);
      showSummary(run);
      calls.show(run, trace.calls);
      showEnding([run, trace.code]);
      if (run.settledAt) settled.abort();
    },
    fail: (error) => fill(content, el("h1", "A run"), failure(error)),
  });
  return el("article.page.run.stack", h("a.up.line", { href: place.link("runs") }, icon("back"), "Runs"), content);
}
