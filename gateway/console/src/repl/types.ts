// Completion, from the handle's types file and from what `describe` lists.

import type { Entry } from "itx";
import { mask, outline } from "./syntax.ts";

export interface Member {
  name: string;
  signature: string;
  about?: string;
  members(): Member[];
}

const DECLARATION = /\b(?:interface|type)\s+(\w+)([^{;]*)\{/g;
const MEMBER = /(?:^|[;,\n])\s*(?:readonly\s+)?([\w$]+)\??\s*(?=[(:<])/g;

/** The interfaces of some TypeScript declarations. */
export class Declarations {
  readonly #interfaces = new Map<string, { body: string; bases: string[] }>();
  readonly #read = new Map<string, Member[]>();

  constructor(text: string) {
    const top = outline(mask(text)).text;
    for (const { 0: head, 1: name, 2: clause, index } of top.matchAll(DECLARATION)) {
      const body = text.slice(index + head.length, top.indexOf("}", index));
      this.#interfaces.set(name, { body, bases: clause.match(/extends\s+(.*)/s)?.[1].match(/\w+/g) ?? [] });
    }
    // An entry's types may be a bare object type or a bare list of methods.
    const brace = top.indexOf("{");
    if (this.#interfaces.size === 0)
      this.#interfaces.set("", {
        body: /^[^(]*\{/.test(top) ? text.slice(brace + 1, top.indexOf("}")) : text,
        bases: [],
      });
  }

  /** Returns the members of an interface, by default the first. */
  of(name = this.#interfaces.keys().next().value as string): Member[] {
    const declared = this.#interfaces.get(name);
    if (declared && !this.#read.has(name)) {
      this.#read.set(name, []); // An interface that extends itself ends here.
      this.#read.set(name, [...this.#membersIn(declared.body), ...declared.bases.flatMap((base) => this.of(base))]);
    }
    return this.#read.get(name) ?? [];
  }

  #membersIn(body: string): Member[] {
    const top = outline(mask(body)).text;
    const found = [...top.matchAll(MEMBER)];
    return found.map(({ 0: head, 1: name, index }, i) => {
      const start = index + head.lastIndexOf(name);
      const end =
        index + head.length + top.slice(index + head.length, found[i + 1]?.index).replace(/[\s;,]+$/, "").length;
      const type = body.slice(top.indexOf(":", start) + 1, end).trim();
      return {
        name,
        signature: body
          .slice(start + name.length, end)
          .replace(/\/\*[\s\S]*?\*\/|\/\/.*/g, "")
          .replace(/\s+/g, " "),
        about: body
          .slice(index, start)
          .match(/\/\*\*([\s\S]*)\*\//)?.[1]
          .replace(/\s*\n\s*\*?\s*/g, " ")
          .trim(),
        members: () =>
          type.startsWith("{")
            ? this.#membersIn(type.slice(1, -1))
            : this.of(type.match(/^(?:Chain<)?(\w*)/)?.[1] ?? ""),
      };
    });
  }
}

/** Returns what a context's handle has: its entries, and the kernel's verbs. */
export function membersOfHandle(handle: Declarations, entries: Entry[]): Member[] {
  const below = (entries: Entry[], depth: number): Member[] =>
    [...Map.groupBy(entries, ({ path }) => path[depth])].map(([name, group]) => {
      const entry = group.find(({ path }) => path.length === depth + 1);
      const deeper = () =>
        below(
          group.filter(({ path }) => path.length > depth + 1),
          depth + 1,
        );
      // A shadow with no types of its own is taken to have those of its default.
      const known =
        depth === 0 && !entry?.types ? handle.of("Defaults").find((member) => member.name === name) : undefined;
      const own = () => known?.members() ?? (entry?.types ? new Declarations(entry.types).of() : []);
      return {
        name,
        signature: known?.signature ?? "",
        about: entry?.instructions,
        members: () => [...deeper(), ...own()],
      };
    });
  return [...below(entries, 0), ...handle.of("Kernel")];
}

/** Returns the members that may end a text such as `await itx.streams.get("/x").app`, and the part of them that it has. */
export function complete(text: string, roots: Member[]) {
  const masked = mask(text);
  // Only the innermost open bracket counts, with the arguments of its calls left out.
  const opened: number[] = [];
  for (const { 0: bracket, index } of masked.matchAll(/[()[\]{}]/g)) {
    if ("([{".includes(bracket)) opened.push(index + 1);
    else opened.pop();
  }
  const start = opened.at(-1) ?? 0;
  const bare = outline(masked.slice(start)).text.replace(/\( *\)|\s+(?=\.)/g, "");
  const path = bare.match(/(?<![\w$.])itx\.([\w$.]*)$/)?.[1].split(".");
  if (!path) return { typed: "", members: [] };
  const typed = path.pop() as string;
  const all = path.reduce((members, name) => members.find((member) => member.name === name)?.members() ?? [], roots);
  const unique = [...Map.groupBy(all, ({ name }) => name).values()].map(([first]) => first);
  const members = unique.filter(({ name }) => name.toLowerCase().startsWith(typed.toLowerCase()));
  return { typed, members: members.sort((a, b) => a.name.localeCompare(b.name)).slice(0, 100) };
}
