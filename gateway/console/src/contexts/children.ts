// Making and deleting contexts.

import type { ContextInfo, Project, Token } from "itx";
import { contextUrl, ignoreGone, list, post, remove } from "../api/rest.ts";
import { allSecrets } from "../secrets/api.ts";
import { confirmDestroy } from "../ui/destroy.ts";
import { ask } from "../ui/dialog.ts";
import { readChain } from "./api.ts";
import { Directory, withDirectory } from "./directory.ts";
import { kindOf } from "./entries.ts";
import { allowField } from "./gates.ts";
import { pathsOf, spell } from "./paths.ts";
import { some } from "./words.ts";

export const makeChild = (directory: Directory, parent: string, done: (id: string) => void) =>
  ask("Make a child context", `It inherits from ${directory.label(parent)}, and can shadow any of it.`, {
    fields: {
      name: { label: "Name", required: true, placeholder: "support" },
      allow: allowField("Without any, it inherits everything."),
    },
    verb: "Make the context",
    async submit({ name, allow }, { resent, signal }) {
      // The server answers a name in use with the context that has it.
      const siblings = resent ? [] : (await Directory.read(directory.project)).below(parent);
      if (siblings.some((other) => other.depth === 1 && other.name === name))
        throw new Error(`${directory.label(parent)} has a child named ${name} already.`);
      const [verb, body] = allow ? ["narrow", { name, allow: pathsOf(allow) }] : ["extend", { name }];
      done((await post<{ context: ContextInfo }>(`${contextUrl(parent)}:${verb}`, body, signal)).context.id);
    },
  });

/** Says what a context and its descendants have of each kind. */
async function contentsOf(directory: Directory, id: string) {
  const { project } = directory;
  const [[own], secrets, tokens] = await Promise.all([
    readChain(id),
    allSecrets(project),
    list<Token>(`${contextUrl(project.id)}/tokens`, "tokens"),
  ]);
  const base = directory.get(id)?.base;
  if (!base) throw new Error("The context has been deleted meanwhile.");
  const streams = await list<{ path: string }>(`/v1/streams/${project.id}`, "streams", { prefix: `${base}/` });
  const below = directory.below(id).map((context) => context.id);
  const going = new Set([id, ...below]);
  const goes = ({ context = "" }) => going.has(context);
  const kinds = {
    "descendant context": below.map((id) => directory.label(id)),
    gate: own.guards.flatMap(({ path }) => (path ? spell(path) : [])),
    secret: secrets.filter(goes).map(({ path }) => path),
    token: tokens.filter(goes).map(({ id, name }) => name ?? id),
    stream: streams.map(({ path }) => path.slice(base.length + 1)),
  };
  const entries = own.entries.map(({ entry }) => `the ${kindOf(entry)} ${entry.name}`);
  return [
    ...Object.entries(kinds).map(([kind, names]) => some(kind, names)),
    ...entries,
    "its files, stored state, runs and held calls",
  ];
}

export const deleteContext = (project: Project, id: string, done: () => void) =>
  withDirectory(project, (directory) =>
    confirmDestroy({
      verb: "Delete",
      kind: "context",
      name: directory.label(id),
      about: "This cannot be undone.",
      losses: () => contentsOf(directory, id),
      submit: ({ signal }) =>
        remove(`${contextUrl(project.id)}/contexts/${encodeURIComponent(id)}`, signal)
          .catch(ignoreGone)
          .then(done),
    }),
  );
