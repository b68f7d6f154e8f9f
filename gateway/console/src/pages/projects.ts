import type { Project } from "itx";
import { list, post, remove } from "../api/rest.ts";
import { type Caller, linkTo, type Place } from "../place.ts";
import { mono } from "../ui/code.ts";
import { ask } from "../ui/dialog.ts";
import { type Child, h } from "../ui/dom.ts";
import { when } from "../ui/format.ts";
import { addButton, badge, empty, line, muted, page, quietButton, strong } from "../ui/parts.ts";
import { liveTable } from "../ui/table.ts";

function creator({ kind }: Caller, made: () => Promise<void>) {
  const create = () =>
    ask("Make a project", "", {
      fields: {
        slug: { label: "Slug", required: true, placeholder: "shop", hint: "Lower-case letters, digits and hyphens." },
      },
      verb: "Make the project",
      submit: ({ slug }) => post("/v1/projects", { slug }).then(made),
    });
  return kind === "admin" && addButton("Make a project", create);
}

const noneYet = (action?: Child) =>
  empty("projects", "There is no project", "Everything lives in a project, which the admin makes.", action);

export const noProjects = (caller: Caller, reload: () => Promise<void>) =>
  page("Projects", "", null, noneYet(creator(caller, reload)));

export function projectsPage({ caller, project: current, reloadProjects, signal }: Place) {
  const changed = () => reloadProjects().then(refresh);
  function drop({ id, slug }: Project) {
    const about = ["All the streams, secrets, contexts, agents and tokens of ", mono(slug), " go with it, for good."];
    ask("Delete the project?", about, {
      fields: { typed: { label: "Type its slug", required: true } },
      verb: "Delete",
      danger: true,
      async submit({ typed }) {
        if (typed !== slug) throw new Error(`That is not ${slug}.`);
        await remove(`/v1/projects/${id}`);
        await changed();
      },
    });
  }

  let known = "";
  /** Reads the projects, and tells the shell when they have changed. */
  async function read() {
    const all = await list<Project>("/v1/projects", "projects");
    if (known !== JSON.stringify(all)) reloadProjects().catch(() => {});
    known = JSON.stringify(all);
    return all;
  }
  const { element, refresh } = liveTable<Project>(signal, {
    read,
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
  const about = "Each has its own contexts, streams, secrets and tokens, and sees no other's.";
  return page("Projects", about, creator(caller, changed), element);
}
