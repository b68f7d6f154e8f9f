// What the forms of secrets and of accounts share: where one is kept, and who may name it.

import type { Directory } from "../contexts/directory.ts";
import { some } from "../contexts/words.ts";
import { confirmReplace, MAY_BE_YOURS } from "../ui/destroy.ts";
import type { Field, Submission } from "../ui/dialog.ts";
import type { Child } from "../ui/dom.ts";
import { count, when } from "../ui/format.ts";
import { type Secret, secretAt, titleOf } from "./api.ts";

export const placeFields = (directory: Directory, example: string, context?: string) =>
  ({
    path: {
      label: "Path",
      required: true,
      placeholder: example,
      hint: "A bare name is /secrets/NAME, or ~/NAME in a context.",
    },
    context: { label: "Belongs to", options: directory.options("The whole project"), value: context },
  }) satisfies Record<string, Field>;

export const originsField = (origins?: string[]): Field => ({
  label: "Origins",
  required: true,
  placeholder: "https://api.example.com",
  hint: "It is sent nowhere else.",
  value: origins?.join(", "),
});

export const sharingField = (directory: Directory, ids: string[] = []): Field => ({
  label: "Shared with",
  placeholder: "acme, acme/support",
  hint: "The contexts whose confined code may name it. A mount needs no sharing.",
  value: directory.spell(ids),
});

/** Returns the path that a person means, for a secret of the project or of a context. */
export function secretPath(typed: string, ofContext: boolean) {
  if (ofContext && typed.startsWith("/")) throw new Error("The path of a context's secret starts with ~/.");
  return /^[/~]/.test(typed) ? typed : `${ofContext ? "~" : "/secrets"}/${typed}`;
}

/** What is lost with a secret. */
export const partsOf = (
  { account, refresh, origins, sharedWith, useCount, lastUsedAt }: Secret,
  directory: Directory,
): Child[] => [
  account ? account.connected && "the connection to its account" : "its value, which nobody can read back",
  refresh && "its OAuth settings",
  origins.length > 0 && [
    `its use at ${origins.join(", ")}`,
    lastUsedAt && [` (${count(useCount, "request")}, the last `, when(lastUsedAt), ")"],
  ],
  sharedWith.length > 0 &&
    `its sharing with ${some(
      "context",
      sharedWith.map((id) => directory.label(id)),
    )}`,
];

/** Returns the `ifMatch` of a new secret. If its path is in use, it first asks whether to replace what is there. */
export async function makeRoom(
  directory: Directory,
  context: string,
  path: string,
  { resent, signal }: Submission<string>,
) {
  const taken = await secretAt(context, path);
  signal.throwIfAborted();
  if (!taken) return "none";
  await confirmReplace({
    kind: taken.account ? "account" : "secret",
    name: titleOf({ path, owner: taken.context && directory.label(taken.context) }),
    about: ["That path is in use, by one that was written ", when(taken.updatedAt), ". ", resent && MAY_BE_YOURS],
    losses: partsOf(taken, directory),
  });
  return taken.revision;
}
