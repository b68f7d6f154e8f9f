// What surrounds each page: the navigation, with what waits for a person, and the state of the connection.

import type { Project } from "itx";
import { isOwner } from "./access/names.ts";
import { Catalog } from "./agents/catalog.ts";
import { Inbox } from "./api/inbox.ts";
import { contextUrl } from "./api/rest.ts";
import { pagesFor } from "./pages/pages.ts";
import { missingProject, noProjects } from "./pages/projects.ts";
import { isFirstVisit } from "./pages/start.ts";
import { openPalette } from "./palette.ts";
import { type Caller, linkTo, type Scope } from "./place.ts";
import { Route } from "./route.ts";
import { closeSession, logo, nameOf } from "./signin.ts";
import { Halted } from "./streams/halted.ts";
import { connectionBanner } from "./ui/connection.ts";
import { el, fill, h } from "./ui/dom.ts";
import { icon } from "./ui/icons.ts";
import { acting, iconButton, strong, toast } from "./ui/parts.ts";
import { nextTheme, theme } from "./ui/theme.ts";

export function shell(caller: Caller, initial: Project[], signal: AbortSignal, restart: () => void) {
  const pages = pagesFor(caller);
  const route = new Route(pages, initial, signal);
  const { projects, pageName, item } = route;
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

  function show(page: Node | undefined) {
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    fill(main, page);
    main.scrollTo(0, 0);
    (main.querySelector<HTMLElement>("[autofocus]") ?? main).focus();
  }

  function enter(project: Project, signal: AbortSignal) {
    const here: Scope = {
      caller,
      project,
      url: contextUrl(project.id),
      inbox: new Inbox(project.id, signal),
      catalog: new Catalog(project.id, signal),
      halted: new Halted(project.id),
      link: (page, item) => linkTo(project.slug, page, item),
      projects,
      reloadProjects: route.reload,
    };
    scope = here;
    if (route.landed) welcome(here);
    if (isOwner(here)) here.halted.follow(signal);
    const counts: Record<string, HTMLElement> = { approvals: h("span.count"), streams: h("span.count.alarm") };
    const anchors = pages.map(({ name, title }) =>
      h("a.line", { href: here.link(name), "data-page": name }, icon(name), title, counts[name]),
    );
    fill(links, anchors);
    here.halted.streams.watch(signal, () => showCount(counts.streams, here.halted.under(""), "halted"));
    projects.watch(signal, () => showProjects(project));
    pageName.watch(signal, (name, signal) => {
      const page = pages.find((page) => page.name === name);
      if (!page) return;
      for (const anchor of anchors) anchor.ariaCurrent = anchor.dataset.page === name ? "page" : null;
      here.inbox.approvals.watch(signal, () => {
        const { length } = here.inbox.pending;
        showCount(counts.approvals, length, "waiting");
        menu.toggleAttribute("data-waiting", length > 0);
        document.title = `${length > 0 ? `(${length}) ` : ""}${page.title} · ${project.slug} · itx`;
      });
      show(page.draw({ ...here, item, signal }));
    });
  }

  /** Shows why no project is open. */
  function stayOutside(signal: AbortSignal) {
    scope = undefined;
    fill(links);
    menu.toggleAttribute("data-waiting", false);
    document.title = "Projects · itx";
    projects.watch(signal, (all, turn) => {
      showProjects();
      route.missing.watch(turn, (ref) => {
        if (all.length === 0) show(noProjects(caller, route.reload));
        else show(ref ? missingProject(ref, all) : undefined);
      });
    });
  }

  function showProjects(open?: Project) {
    const options = projects.value.map(({ slug }) => h("option", { value: slug }, slug));
    fill(picker, !open && h("option", { value: "", disabled: true }, "Choose a project"), options);
    picker.value = open?.slug ?? "";
  }

  route.projectId.watch(signal, (id, signal) => {
    const project = route.named(id);
    if (project) enter(project, signal);
    else stayOutside(signal);
  });
  addEventListener("hashchange", () => showMenu(false), { signal });
  const onKey = (event: KeyboardEvent) => {
    if (event.key !== "k" || !(event.ctrlKey || event.metaKey) || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    palette();
  };
  addEventListener("keydown", onKey, { signal });
  return element;
}

/** Opens the first steps on a first visit, unless the person has gone elsewhere or has been asked something meanwhile. */
async function welcome(scope: Scope) {
  const { hash } = location;
  const first = await isFirstVisit(scope).catch(() => false);
  if (first && location.hash === hash && !document.querySelector("dialog[open]")) location.replace(scope.link("start"));
}

const showCount = (element: Element, n: number, what: string) =>
  fill(element, n > 0 && [n, el("span.unseen", ` ${what}`)]);

const shortcut = () => (/Mac|iPhone|iPad/.test(navigator.userAgent) ? "⌘K" : "Ctrl K");
