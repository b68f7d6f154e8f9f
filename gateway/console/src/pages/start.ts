// A first visit: from an empty project to one approved call. Each step is a script, shown as it is run.

import type { ContextInfo, Run } from "itx";
import { isOwner } from "../access/names.ts";
import { keptInBrowser } from "../api/kept.ts";
import { poll } from "../api/live.ts";
import { contextUrl, get, list, post, remove } from "../api/rest.ts";
import type { Place, Scope } from "../place.ts";
import { code, mono } from "../ui/code.ts";
import { confirmDestroy } from "../ui/destroy.ts";
import { type Child, el, fill, h, view } from "../ui/dom.ts";
import { icon } from "../ui/icons.ts";
import { acting, failure, linkButton, page, quietButton } from "../ui/parts.ts";

const NAME = "getting-started";
const GATE = "ask-first";

const SET_UP = `const demo = await itx.extend({ name: "${NAME}" });
await demo.provideCapability({ name: "notes", capability: await demo.streams.get("notes") });
await demo.gate({ name: "notes.append", verdict: "hold", key: "${GATE}" });`;

const CALL = `await itx.notes.append({ type: "note", payload: { text: "Hello from a script" } });`;

/** How far the example has come. It is read from the server, so every tab and person sees the same. */
interface Progress {
  context?: ContextInfo;
  gated?: boolean;
  run?: Run;
}

const skipped = ({ project }: Scope) => keptInBrowser(`start/skipped/${project.id}`, false);

/** Reports whether a visit to a project should begin here: none of its calls has been held yet. */
export async function isFirstVisit(scope: Scope) {
  if (!isOwner(scope) || skipped(scope).value) return false;
  return (await get<{ approvals: unknown[] }>(`${scope.url}/approvals`, { limit: 1 })).approvals.length === 0;
}

async function readProgress({ project, url }: Scope): Promise<Progress> {
  const all = await list<ContextInfo>(`${url}/contexts`, "contexts");
  const context = all.find(({ name, parent }) => name === NAME && parent === project.id);
  if (!context) return {};
  const [{ guards }, { runs }] = await Promise.all([
    get<{ guards: { key?: string }[] }>(`${contextUrl(context.id)}/guards`),
    get<{ runs: Run[] }>(`${contextUrl(context.id)}/runs`, { limit: 1 }),
  ]);
  return { context, gated: guards.some(({ key }) => key === GATE), run: runs[0] };
}

const primary = (label: string, work: () => Promise<unknown>) => h("button.primary", { onclick: acting(work) }, label);

/** `done` is how many steps are done. Only the next one has its action. */
function steps(done: number, ...all: { title: string; about: Child; script?: string; action: Child }[]) {
  const items = all.map(({ title, about, script, action }, i) => {
    const mark =
      i < done ? h("span.mark", { role: "img", "aria-label": "done" }, icon("check")) : el("span.mark", i + 1);
    const body = [el("h2", title), el("p.muted", about), script && code(script), i === done && action];
    return h("li.card", { "aria-current": i === done && "step" }, mark, el("div.stack", body));
  });
  return el("ol.steps", items);
}

function nextSteps({ link }: Scope) {
  const to = (page: string, title: string, about: string) => el("li", h("a", { href: link(page) }, title), about);
  return [
    el("h2", "Now with your own tools"),
    el(
      "ul.onward",
      to("secrets", "Store a key", ", which scripts can use and cannot read."),
      to("contexts", "Mount an MCP server or an OpenAPI document", ", and gate what should wait for you."),
      to("agents", "Make an agent", " that uses them."),
      el("li", "Or give them to any MCP client, with ", mono("itx mcp"), "."),
    ),
  ];
}

export function startPage(place: Place) {
  const { url, link, signal } = place;
  const content = h("div.stack.start");

  const drop = ({ id }: ContextInfo) =>
    confirmDestroy({
      verb: "Delete",
      kind: "context",
      name: NAME,
      losses: ["Its tool and its gate", "Its notes, runs and approvals, and anything else that was made in it"],
      async submit({ signal }) {
        await remove(`${url}/contexts/${id}`, signal);
        skipped(place).value = true;
        refresh();
      },
    });

  const show = view<Progress>(content, ({ context, gated, run }) => {
    const open = run && !["succeeded", "failed", "cancelled"].includes(run.state);
    const done = !context || !gated ? 0 : run?.state === "succeeded" ? 3 : open ? 2 : 1;
    const [held] = run?.waitingFor?.approvalIds ?? [];
    // The key makes a second press, or one after a lost reply, start nothing more.
    const request = { code: CALL, key: `after ${run?.executionId ?? "none"}`, filename: "hello.ts" };
    const call = () => post(`${contextUrl(context?.id ?? "")}/runs`, request).then(refresh);
    const again = run && h("p.notice", { "data-tone": "warn" }, "That call was not made, so no note was written.");
    return [
      steps(
        done,
        {
          title: "Put a tool behind a gate",
          about:
            "A context is a set of tools. This one gets a notebook, and a gate that holds each write for a person.",
          script: SET_UP,
          action: primary("Set it up", () => post(`${url}:run`, { code: SET_UP }).then(refresh)),
        },
        {
          title: "Call it from a script",
          about:
            "An agent acts in the same way. The script waits at the gate, for a day if need be, and through restarts.",
          script: CALL,
          action: [again, primary(run ? "Run it again" : "Run the script", call)],
        },
        {
          title: "Approve the call",
          about: "You see exactly what it would do. It is made once if you approve, and never if you reject it.",
          action: held
            ? h("a.button.primary", { href: link("approvals", held) }, "Review the call")
            : el("p.line.muted", h("span.spinner"), "The script is running…"),
        },
      ),
      done === 3 &&
        context &&
        run && [
          h(
            "p.notice",
            { "data-tone": "good", role: "status" },
            "You approved the call, and the script went on from there.",
          ),
          el(
            "div.actions",
            linkButton("See the note", link("streams", `${context.base}/notes`)),
            linkButton("See the script's trace", link("runs", run.executionId)),
            quietButton("Remove the example", () => drop(context)),
          ),
        ],
      nextSteps(place),
    ];
  });
  const read = () => readProgress(place);
  const refresh: () => void = poll(signal, {
    read,
    show,
    fail: (error) => fill(content, failure(error)),
    everyMs: 2000,
  });
  place.inbox.approvals.watch(signal, refresh);

  const skip = quietButton("Skip this", () => {
    skipped(place).value = true;
    location.assign(link("approvals"));
  });
  return page("Get started", "Three steps to one approved call. They need no key, model or network.", skip, content);
}
