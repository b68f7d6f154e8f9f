import type { Project } from "itx";
import { poll } from "../api/live.ts";
import { list, post, remove } from "../api/rest.ts";
import { type Caller, linkTo, type Place } from "../place.ts";
import { mono } from "../ui/code.ts";
import { ask } from "../ui/dialog.ts";
import { h } from "../ui/dom.ts";
import { when } from "../ui/format.ts";
import { badge, empty, heading, muted, primary, rowActions, table } from "../ui/parts.ts";

function creator({ kind }: Caller, made: () => Promise<void>) {
  const create = () =>
    ask("Make a project", "", {
      fields: {
        slug: { label: "Slug", required: true, placeholder: "shop", hint: "Lower-case letters, digits and hyphens." },
      },
      verb: "Make the project",
      submit: ({ slug }) => post("/v1/projects", { slug }).then(made),
    });
  return kind === "admin" && primary("Make a project", create);
}

export const noProjects = (caller: Caller, reload: () => Promise<void>) =>
  h(
    "div.page",
    null,
    heading("Projects", ""),
    empty(
      "projects",
      "There is no project",
      "Everything lives in a project, which the admin makes.",
      creator(caller, reload),
    ),
  );

export function projectsPage({ caller, project: current, reloadProjects, signal }: Place) {
  const changed = () => reloadProjects().then(refresh);
  const drop = ({ id, slug }: Project) =>
    ask(
      "Delete the project?",
      ["All the streams, secrets, contexts, agents and tokens of ", mono(slug), " go with it, for good."],
      {
        fields: { typed: { label: "Type its slug", required: true } },
        verb: "Delete",
        danger: true,
        async submit({ typed }) {
          if (typed !== slug) throw new Error(`That is not ${slug}.`);
          await remove(`/v1/projects/${id}`);
          await changed();
        },
      },
    );

  const projects = table<Project>(
    {
      Project: ({ id, slug }) =>
        h(
          "span.line",
          null,
          h("a", { href: linkTo(slug, "contexts") }, h("strong", null, slug)),
          id === current.id && badge("open", "info"),
        ),
      Id: ({ id }) => muted(mono(id)),
      Made: ({ createdAt }) => when(createdAt),
      Actions: (project) =>
        caller.kind === "admin" && rowActions(h("button.quiet", { onclick: () => drop(project) }, "Delete")),
    },
    ({ id }) => id,
    empty("projects", "There is no project", "Everything lives in a project, which the admin makes."),
  );
  let known = "";
  const refresh: () => void = poll(signal, () => list<Project>("/v1/projects", "projects"), {
    fail: projects.fail,
    show(all) {
      projects.show(all);
      if (known !== JSON.stringify(all)) reloadProjects().catch(() => {});
      known = JSON.stringify(all);
    },
  });
  return h(
    "div.page",
    null,
    heading(
      "Projects",
      "Each has its own contexts, streams, secrets and tokens, and sees no other's.",
      creator(caller, changed),
    ),
    projects.element,
  );
}
