import type { Project } from "itx";
import { contextUrl, list, MOST, post, remove } from "../api/rest.ts";
import { type Caller, linkTo, type Place } from "../place.ts";
import { mono } from "../ui/code.ts";
import { confirmDestroy } from "../ui/destroy.ts";
import { ask } from "../ui/dialog.ts";
import { type Child, h } from "../ui/dom.ts";
import { count, when } from "../ui/format.ts";
import { addButton, badge, empty, line, linkButton, muted, page, quietButton, strong } from "../ui/parts.ts";
import { table } from "../ui/table.ts";

function creator({ kind }: Caller, made: () => unknown) {
  const create = () =>
    ask("Make a project", "", {
      fields: {
        slug: { label: "Slug", required: true, placeholder: "shop", hint: "Lower-case letters, digits and hyphens." },
      },
      verb: "Make the project",
      submit: ({ slug }, { signal }) => post("/v1/projects", { slug }, signal).then(made),
    });
  return kind === "admin" && addButton("Make a project", create);
}

const noneYet = (action?: Child) =>
  empty("projects", "There is no project", "Everything lives in a project, which the admin makes.", action);

export const noProjects = (caller: Caller, reload: () => unknown) =>
  page("Projects", "", null, noneYet(creator(caller, reload)));

/** What a link shows when its project is not among the caller's. */
export function missingProject(ref: string, others: Project[]) {
  const advice = ["The project ", mono(ref), " has been deleted, was never made, or is not yours to see."];
  const links = others.slice(0, 5).map(({ slug }) => linkButton(`Open ${slug}`, linkTo(slug, "")));
  return page("Projects", "", null, empty("projects", "No such project", advice, h("div.actions", {}, links)));
}

const NAMED = 5;

/** Says what a project has of each kind, with the first few names. */
function contentsOf({ id }: Project) {
  const url = contextUrl(id);
  const kinds = {
    agent: `/v1/agents/${id}`,
    context: `${url}/contexts`,
    secret: `${url}/secrets`,
    token: `${url}/tokens`,
    stream: `/v1/streams/${id}`,
  };
  async function describe([kind, url]: [string, string]): Promise<Child> {
    const all = await list<{ id?: string; name?: string; path?: string }>(url, `${kind}s`).catch(() => undefined);
    if (!all) return `its ${kind}s, which cannot be listed now`;
    const names = all.slice(0, NAMED).map(({ id, name, path }) => path ?? name ?? id);
    const total = `${all.length === MOST ? "at least " : ""}${count(all.length, kind)}`;
    return all.length > 0 && [total, muted(`: ${names.join(", ")}${all.length > NAMED ? ", …" : ""}`)];
  }
  const rest = "its mounts, rules, approvals, runs and people's roles";
  return Promise.all([...Object.entries(kinds).map(describe), rest]);
}

export function projectsPage({ caller, project: current, projects, reloadProjects, signal }: Place) {
  const drop = (project: Project) =>
    confirmDestroy({
      verb: "Delete",
      kind: "project",
      name: project.slug,
      about: "This cannot be undone.",
      losses: () => contentsOf(project),
      typed: true,
      async submit({ signal }) {
        await remove(`/v1/projects/${project.id}`, signal);
        const other = projects.value.find(({ id }) => id !== project.id);
        if (project.id === current.id) location.replace(linkTo(other?.slug ?? "", "projects"));
        reloadProjects();
      },
    });

  const { element, show } = table<Project>({
    keyOf: ({ id }) => id,
    columns: {
      Project: ({ id, slug }) =>
        line(h("a", { href: linkTo(slug, "contexts") }, strong(slug)), id === current.id && badge("open", "info")),
      Id: ({ id }) => muted(mono(id)),
      Made: ({ createdAt }) => when(createdAt),
      Actions: (project) => caller.kind === "admin" && quietButton("Delete", () => drop(project)),
    },
    whenEmpty: noneYet(),
  });
  projects.watch(signal, show);
  reloadProjects();
  const about = "Each has its own contexts, streams, secrets and tokens, and sees no other's.";
  return page("Projects", about, creator(caller, reloadProjects), element);
}
