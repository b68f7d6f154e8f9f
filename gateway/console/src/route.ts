// Where the URL says the tab is, among the projects that there are now.

import type { Project } from "itx";
import { keptInBrowser } from "./api/kept.ts";
import { poll } from "./api/live.ts";
import { list } from "./api/rest.ts";
import type { Page } from "./pages/pages.ts";
import { linkTo, readLocation } from "./place.ts";
import { Store } from "./ui/store.ts";

export class Route {
  readonly projects: Store<Project[]>;
  /** The open project's id, and "" if none is. */
  readonly projectId = new Store("");
  /** What the URL names in place of a project, once the server has said that there is none such. */
  readonly missing = new Store("");
  readonly pageName = new Store("");
  readonly item = new Store("");
  /** Whether the URL named no page when the project was opened. */
  landed = false;
  /** Reads the projects again at once. */
  readonly reload: () => void;
  readonly #pages: Page[];
  readonly #last = keptInBrowser("project", "");

  constructor(pages: Page[], projects: Project[], signal: AbortSignal) {
    [this.#pages, this.projects] = [pages, new Store(projects)];
    this.#follow(true);
    this.reload = poll(signal, {
      read: () => list<Project>("/v1/projects", "projects"),
      show: (all) => {
        if (JSON.stringify(all) !== JSON.stringify(this.projects.value)) this.projects.value = all;
        this.#follow(true);
      },
      fail() {}, // The session has ended, and the sign-in page says so.
      everyMs: 5000,
    });
    addEventListener("hashchange", () => this.#follow(false), { signal });
  }

  named(ref: string) {
    return this.projects.value.find(({ id, slug }) => ref === id || ref === slug);
  }

  /**
   * Makes the stores say what the URL does. Each is emptied before the one above it changes. A URL that names a
   * project never opens another. `fresh` says that the projects have just been read.
   */
  #follow(fresh: boolean) {
    const at = readLocation();
    const usual = this.named(this.#last.value) ?? this.named("default") ?? this.projects.value.at(0);
    const project = at.project ? this.named(at.project) : usual;
    const page = this.#pages.find(({ name }) => name === at.page) ?? this.#pages[0];
    if (project && (!at.project || page.name !== at.page)) {
      at.item = page.name === at.page ? at.item : "";
      history.replaceState(null, "", linkTo(project.slug, page.name, at.item));
    }
    const moved = (project?.id ?? "") !== this.projectId.value;
    if (moved) this.landed = at.page === "";
    if (moved && project) this.#last.value = project.slug;
    if (moved || page.name !== this.pageName.value) this.pageName.value = "";
    this.missing.value = fresh && !project ? at.project : "";
    this.projectId.value = project?.id ?? "";
    this.item.value = at.item;
    this.pageName.value = page.name;
    if (!project && !fresh) this.reload();
  }
}
