import type { ContextInfo, Project } from "itx";
import { contextUrl, list } from "../api/rest.ts";
import { commaSeparated } from "../ui/format.ts";
import { toast } from "../ui/parts.ts";

export const unnamed = (id: string) => `unnamed ${id.slice(-6)}`;

const byName = (a: ContextInfo, b: ContextInfo) =>
  Number(!a.name) - Number(!b.name) || (a.name ?? "").localeCompare(b.name ?? "");

/** A project's contexts, and the names that people know them by. */
export class Directory {
  readonly project: Project;
  readonly #byId: Map<string, ContextInfo>;
  readonly #byParent: Map<string, ContextInfo[]>;

  constructor(project: Project, contexts: ContextInfo[] = []) {
    this.project = project;
    this.#byId = new Map(contexts.map((context) => [context.id, context]));
    this.#byParent = Map.groupBy(contexts.toSorted(byName), ({ parent }) => parent);
  }

  static async read(project: Project) {
    return new Directory(project, await list<ContextInfo>(`${contextUrl(project.id)}/contexts`, "contexts"));
  }

  get(id: string) {
    return this.#byId.get(id);
  }

  /** Returns a context's descendants, each before its own. */
  below(id: string, depth = 1): (ContextInfo & { depth: number })[] {
    return (this.#byParent.get(id) ?? []).flatMap((child) => [{ ...child, depth }, ...this.below(child.id, depth + 1)]);
  }

  /** Returns the names from the project down to a context, such as "acme/support". */
  label(id: string): string {
    const context = this.get(id);
    if (!context) return id === this.project.id ? this.project.slug : id;
    const own = context.name ?? unnamed(id);
    return context.parent === this.project.id ? own : `${this.label(context.parent)}/${own}`;
  }

  /** Returns the contexts as the options of a field, after the project's. */
  options(projectLabel: string): Record<string, string> {
    const contexts = this.below(this.project.id).map(({ id }) => [id, this.label(id)]);
    return Object.fromEntries([[this.project.id, projectLabel], ...contexts]);
  }

  /** Writes contexts so that [idsOf] reads them back: by their labels, where those are plain. */
  spell(ids: string[]) {
    const labelled = this.#labelled();
    const isPlain = (label: string) => labelled.get(label)?.length === 1 && !/[,\n\r]|^\s|\s$|^(ctx|prj)_/.test(label);
    return ids.map((id) => (isPlain(this.label(id)) ? this.label(id) : id)).join(", ");
  }

  /** Reads labels or ids that have commas between them. */
  idsOf(text: string) {
    const labelled = this.#labelled();

    return commaSeparated(text).map((name) => {
      if (/^(ctx|prj)_/.test(name)) return name;
      const ids = labelled.get(name) ?? [];
      if (ids.length === 1) return ids[0];
      throw new Error(
        ids.length > 1 ? `Several contexts are named ${name}. Give an id.` : `There is no context ${name}.`,
      );
    });
  }

  #labelled() {
    return Map.groupBy(this.#byId.keys(), (id) => this.label(id));
  }
}

/** Opens a dialog with the contexts that there are now, unless another has opened while they were read. */
export const withDirectory = (project: Project, open: (directory: Directory) => unknown) =>
  Directory.read(project).then(
    (directory) => document.querySelector("dialog[open]") ?? open(directory),
    (error) => toast(error.message, "bad"),
  );
