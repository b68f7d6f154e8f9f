// What surrounds each page: the navigation, the state of the connection, and the routing.

import type { Project } from "itx";
import { Catalog } from "./agents/catalog.ts";
import { Inbox } from "./api/inbox.ts";
import { contextUrl, list } from "./api/rest.ts";
import { pagesFor } from "./pages/pages.ts";
import { noProjects } from "./pages/projects.ts";
import { openPalette } from "./palette.ts";
import { type Caller, linkTo, readLocation, type Scope } from "./place.ts";
import { closeSession, logo, nameOf } from "./signin.ts";
import { connectionBanner } from "./ui/connection.ts";
import { el, fill, h } from "./ui/dom.ts";
import { icon } from "./ui/icons.ts";
import { acting, iconButton, strong, toast } from "./ui/parts.ts";
import { Store } from "./ui/store.ts";
import { nextTheme, theme } from "./ui/theme.ts";

export function shell(caller: Caller, initial: Project[], signal: AbortSignal, restart: () => void) {
  const pages = pagesFor(caller);
  const projects = new Store(initial);
  const [projectId, pageName, item] = [new Store<string | undefined>(undefined), new Store(""), new Store("")];
  let scope: Scope | undefined;

  const main = h("main", { tabindex: -1 });
  const links = h("div.links");
  const picker: HTMLSelectElement = h("select", {
    "aria-label": "Project",
    onchange: () => location.assign(linkTo(picker.value, pageName.value)),
  });
  const palette = () => scope && openPalette(scope, pages, projects.value);
  const signOut = acting(() => closeSession().then(() => restart()));
  const changeTheme = () => {
    nextTheme();
    toast(`Theme: ${theme()}`);
  };
  const menu = iconButton("menu", "Menu", () => showMenu(menu.ariaExpanded !== "true"));
  const nav = h(
    "nav.stack",
    { "aria-label": "Pages", onclick: ({ target }) => (target as Element).closest("a") && showMenu(false) },
    picker,
    h(
      "button.find",
      { onclick: palette, "aria-keyshortcuts": "Control+K Meta+K" },
      icon("search"),
      "Go to…",
      el("kbd", shortcut()),
    ),
    links,
    el(
      "div.account.spread",
      el("span.muted", "Signed in as ", strong(nameOf(caller))),
      iconButton("theme", "Change the theme", changeTheme),
      iconButton("out", "Sign out", signOut),
    ),
  );
  const skip = h("button.skip", { onclick: () => main.focus() }, "Skip to the page");
  const element = el(
    "div.shell",
    el("header.rail.stack", skip, el("div.brand.spread", logo(), menu), nav),
    el("div.body.stack", connectionBanner(signal), main),
  );

  function showMenu(open: boolean) {
    menu.ariaExpanded = String(open);
    element.toggleAttribute("data-menu", open);
  }

  /** Makes the stores say what the URL does. Each is emptied before the one above it changes. */
  function route() {
    const at = readLocation();
    const all = projects.value;
    const named = (ref: string | null) => all.find(({ id, slug }) => ref === id || ref === slug);
    const project = named(at.project) ?? named(localStorage.getItem("project")) ?? named("default") ?? all[0];
    const page = pages.find(({ name }) => name === at.page) ?? pages[0];
    if (project && (project !== named(at.project) || page.name !== at.page)) {
      history.replaceState(null, "", linkTo(project.slug, page.name));
      at.item = "";
    }
    if (project?.id !== projectId.value || page.name !== pageName.value) pageName.value = "";
    projectId.value = project?.id;
    item.value = at.item;
    pageName.value = page.name;
    picker.value = project?.slug ?? "";
  }

  let [asked, answered] = [0, 0];
  async function reloadProjects() {
    const turn = ++asked;
    const all = await list<Project>("/v1/projects", "projects");
    // A reply that was overtaken may lack the project that is open.
    if (turn > answered) [answered, projects.value] = [turn, all];
  }

  function enter(project: Project, signal: AbortSignal) {
    localStorage.setItem("project", project.slug);
    const here: Scope = {
      caller,
      project,
      url: contextUrl(project.id),
      inbox: new Inbox(project.id, signal),
      catalog: new Catalog(project.id, signal),
      link: (page, item) => linkTo(project.slug, page, item),
      reloadProjects,
    };
    scope = here;
    const waiting = h("span.count");
    const anchors = pages.map(({ name, title }) =>
      h("a.line", { href: here.link(name), "data-page": name }, icon(name), title, name === "approvals" && waiting),
    );
    fill(links, anchors);
    pageName.watch(signal, (name, signal) => {
      const page = pages.find((page) => page.name === name);
      if (!page) return;
      for (const anchor of anchors) anchor.ariaCurrent = anchor.dataset.page === name ? "page" : null;
      here.inbox.approvals.watch(signal, () => {
        const { length } = here.inbox.pending;
        fill(waiting, length > 0 && [length, el("span.unseen", " waiting")]);
        menu.toggleAttribute("data-waiting", length > 0);
        document.title = `${length > 0 ? `(${length}) ` : ""}${page.title} · ${project.slug} · itx`;
      });
      for (const dialog of document.querySelectorAll("dialog")) dialog.close();
      fill(main, page.draw({ ...here, item, signal }));
      main.scrollTo(0, 0);
      (main.querySelector<HTMLElement>("[autofocus]") ?? main).focus();
    });
  }

  projects.watch(signal, (all) => {
    const options = all.map(({ slug }) => h("option", { value: slug }, slug));
    fill(picker, options);
    route();
  });
  projectId.watch(signal, (id, signal) => {
    const project = projects.value.find((project) => project.id === id);
    if (project) return enter(project, signal);
    scope = undefined;
    fill(links);
    fill(main, noProjects(caller, reloadProjects));
  });
  const navigated = () => {
    route();
    showMenu(false);
  };
  addEventListener("hashchange", navigated, { signal });
  const onKey = (event: KeyboardEvent) => {
    if (event.key !== "k" || !(event.ctrlKey || event.metaKey) || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    palette();
  };
  addEventListener("keydown", onKey, { signal });
  return element;
}

const shortcut = () => (/Mac|iPhone|iPad/.test(navigator.userAgent) ? "⌘K" : "Ctrl K");
