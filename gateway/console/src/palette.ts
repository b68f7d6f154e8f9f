import type { ContextInfo, Project } from "itx";
import { isOwner } from "./access/names.ts";
import { agentState, titleOf } from "./agents/catalog.ts";
import { list } from "./api/rest.ts";
import { summaryOf } from "./pages/approval.ts";
import type { Page } from "./pages/pages.ts";
import { linkTo, type Scope } from "./place.ts";
import { showDialog } from "./ui/dialog.ts";
import { type Child, el, h } from "./ui/dom.ts";
import { type IconName, icon } from "./ui/icons.ts";
import { Listbox } from "./ui/listbox.ts";
import { muted } from "./ui/parts.ts";

interface Destination {
  kind: IconName;
  title: string;
  about?: string;
  marks?: Child;
  href: string;
}

const to = (kind: IconName, title: string, href: string, about?: string): Destination => ({ kind, title, href, about });

/** Opens the dialog that goes to any page, agent, approval, project, context or stream. */
export function openPalette(scope: Scope, pages: Page[], projects: Project[]) {
  const { link, inbox, catalog, project } = scope;
  const loaded: Destination[] = [];
  const destinations = (): Destination[] => [
    ...catalog.list.map((agent) => {
      const about = [agent.summary.activity, agent.path].filter(Boolean).join(" · ");
      return { ...to("agents", titleOf(agent), link("agents", agent.path), about), marks: agentState(agent) };
    }),
    ...pages.map(({ name, title }) => to(name, title, link(name))),
    ...inbox.pending.map((held) => to("approvals", summaryOf(held), link("approvals", held.id), "waits for approval")),
    ...projects.map(({ slug }) => to("projects", slug, linkTo(slug, pages[0].name), "project")),
    ...loaded,
  ];

  const input = h("input", {
    role: "combobox",
    "aria-label": "Go to",
    placeholder: "An agent, a page, a stream…",
    autocomplete: "off",
  });
  const results = new Listbox<Destination>(input, "Results", {
    draw: ({ kind, title, about, marks }) => [icon(kind), el("span.title", title), muted(about), marks],
    keyOf: ({ href, kind }) => kind + href,
    choose({ href }) {
      dialog.close();
      location.assign(href);
    },
  });
  const nothing = h("p.muted", { role: "status" });
  function search() {
    const query = input.value.toLowerCase().trim();
    const terms = query.split(/\s+/);
    const found = destinations().filter(({ title, about }) =>
      terms.every((term) => `${title} ${about ?? ""}`.toLowerCase().includes(term)),
    );
    const leads = ({ title }: Destination) => Number(title.toLowerCase().startsWith(query));
    results.show(found.sort((a, b) => leads(b) - leads(a)).slice(0, 50));
    input.ariaExpanded = String(found.length > 0);
    nothing.textContent = found.length > 0 ? "" : "Nothing has that name.";
  }
  input.oninput = () => {
    results.reset();
    search();
  };
  input.addEventListener("keydown", (event) => results.handle(event, "Enter"));

  const dialog = showDialog("Go to", input, results.element, nothing);
  dialog.className = "palette";
  dialog.onclick = ({ target }) => target === dialog && dialog.close();
  const open = new AbortController();
  dialog.addEventListener("close", () => open.abort());
  search();
  if (!isOwner(scope)) return;

  catalog.follow().watch(open.signal, search);
  const load = async <T>(
    url: string,
    kind: "contexts" | "streams",
    name: (item: T) => [title: string, item: string],
  ) => {
    for (const [title, item] of (await list<T>(url, kind).catch(() => [])).map(name)) {
      loaded.push(to(kind, title, link(kind, item), kind.slice(0, -1)));
    }
    search();
  };
  load<ContextInfo>(`${scope.url}/contexts`, "contexts", ({ id, name }) => [name ?? id, id]);
  load<{ path: string }>(`/v1/streams/${project.id}`, "streams", ({ path }) => [path, path]);
}
