import type { Project } from "itx";
import type { Catalog } from "./agents/catalog.ts";
import type { Inbox } from "./api/inbox.ts";
import type { Halted } from "./streams/halted.ts";
import type { Store } from "./ui/store.ts";

export interface Caller {
  kind: "admin" | "member" | "approver";
  tokenId?: string;
  /** The email of the person who is signed in. */
  person?: string;
  /** The subtree that an approver is limited to. */
  context?: string;
}

/** Who is where, and what all of a project's pages share. */
export interface Scope {
  caller: Caller;
  project: Project;
  /** The REST URL of the project's context. */
  url: string;
  inbox: Inbox;
  catalog: Catalog;
  halted: Halted;
  /** Returns the link to a page of the project, or to an item on it. */
  link(page: string, item?: string): string;
  /** All that the caller can see, kept up to date. */
  projects: Store<Project[]>;
  reloadProjects(): void;
}

/** What a page is given. */
export interface Place extends Scope {
  /** What the URL names after the page, or "". */
  item: Store<string>;
  /** Aborts when the page is left. */
  signal: AbortSignal;
}

export const linkTo = (project: string, page: string, item = "") =>
  `#/${project}/${page}${item && `/${encodeURIComponent(item.replace(/^\//, "")).replaceAll("%2F", "/")}`}`;

export function readLocation() {
  const [, project = "", page = "", ...rest] = location.hash.split("/");
  try {
    return { project, page, item: decodeURIComponent(rest.join("/")) };
  } catch {
    return { project, page, item: "" };
  }
}
