import type { Project, Secret as Public } from "itx";
import { contextUrl, list } from "../api/rest.ts";
import { Directory } from "../contexts/directory.ts";

export type Secret = Public & { absolutePath: string; revision: string };

/** A secret with the names of its context and of those that it is shared with. */
export type Labelled = Secret & { owner?: string; sharers: string[] };

/** Returns a project's secrets and those of all its contexts. */
export const allSecrets = ({ id }: Project) => list<Secret>(`${contextUrl(id)}/secrets`, "secrets", { all: true });

/** Returns a context's `~/` secrets. */
export const secretsOf = (context: string) => list<Secret>(`${contextUrl(context)}/secrets`, "secrets", { after: "~" });

/** Returns the secret at a path of a context, if there is one. */
export async function secretAt(context: string, path: string) {
  const after = path.slice(0, -1);
  return (await list<Secret>(`${contextUrl(context)}/secrets`, "secrets", { after })).find((it) => it.path === path);
}

/** Gives secrets their contexts' names, and puts the project's first. */
export async function labelled(project: Project, reading: Promise<Secret[]>): Promise<Labelled[]> {
  const [secrets, directory] = await Promise.all([reading, Directory.read(project)]);
  const label = (id: string) => directory.label(id);
  return secrets
    .map((secret) => ({
      ...secret,
      owner: secret.context && label(secret.context),
      sharers: secret.sharedWith.map(label),
    }))
    .sort((a, b) => (a.owner ?? "").localeCompare(b.owner ?? "") || a.path.localeCompare(b.path));
}

export const titleOf = ({ path, owner }: Pick<Labelled, "path" | "owner">) => (owner ? `${path} of ${owner}` : path);
