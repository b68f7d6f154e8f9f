// The forms that write and delete a secret.

import type { Hook, Project } from "itx";
import { parse } from "../api/json.ts";
import { contextUrl, ignoreGone, list, post } from "../api/rest.ts";
import { type Directory, withDirectory } from "../contexts/directory.ts";
import { mono } from "../ui/code.ts";
import { confirmDestroy } from "../ui/destroy.ts";
import { ask, type Field, jsonOf } from "../ui/dialog.ts";
import { words } from "../ui/format.ts";
import { toast } from "../ui/parts.ts";
import { allSecrets, type Labelled, type Secret, titleOf } from "./api.ts";
import { makeRoom, originsField, partsOf, placeFields, secretPath, sharingField } from "./placing.ts";

const onlyVerifies = (secret?: Secret) => secret?.origins.length === 0;

const contentFields = (directory: Directory, secret?: Secret) =>
  ({
    material: { label: "Value", kind: "secret" },
    file: { label: "Or a file that has it", kind: "file" },
    format: {
      label: "The value is",
      options: { text: "Text", json: "A JSON object, whose fields are named one by one" },
      value: secret?.hasFields ? "json" : "text",
    },
    origins: { ...originsField(secret?.origins), required: !onlyVerifies(secret) },
    places: {
      label: "Places",
      hint: "Any of headers, path, query and body.",
      value: secret?.places.join(", ") ?? "headers",
    },
    sharedWith: sharingField(directory, secret?.sharedWith),
  }) satisfies Record<string, Field>;

type Content = Record<keyof ReturnType<typeof contentFields>, string>;

function contentOf(directory: Directory, { material, file, format, origins, places, sharedWith }: Content) {
  if (!material === !file) throw new Error("Give either the value or a file that has it.");
  const text = material || file.replaceAll("\r\n", "\n").replace(/\n$/, "");
  const value = format === "json" ? jsonOf("The value", text, parse) : text;
  if (format === "json" && !text.trimStart().startsWith("{")) throw new Error("The value is not a JSON object.");
  return { material: value, origins: words(origins), places: words(places), sharedWith: directory.idsOf(sharedWith) };
}

async function save(context: string, body: object, signal: AbortSignal, done: () => void) {
  await post(`${contextUrl(context)}/secrets`, body, signal).finally(done);
  toast("The secret is saved");
}

/** Adds a secret, by default to a given context. */
export const addSecret = (project: Project, home: string, done: () => void) =>
  withDirectory(project, (directory) =>
    ask("Add a secret", "It is encrypted, and nobody can read it back.", {
      fields: { ...placeFields(directory, "stripe", home), ...contentFields(directory) },
      verb: "Save",
      async submit({ context, ...values }, submission) {
        const [path, content] = [secretPath(values.path, context !== project.id), contentOf(directory, values)];
        const ifMatch = await makeRoom(directory, context, path, submission);
        await save(context, { path, ...content, ifMatch }, submission.signal, done);
      },
    }),
  );

/** Gives a secret a new value. What the form does not show stays, but for a renewal that the old value was part of. */
export function replaceSecret(project: Project, secret: Labelled, done: () => void) {
  const { path, context = project.id, aws, publicFields, refresh, revision } = secret;
  const about =
    refresh && !refresh.grant
      ? "This ends its OAuth renewal, which secrets.set can set up again."
      : "The old value cannot be brought back.";
  withDirectory(project, (directory) =>
    ask(`Replace the secret ${titleOf(secret)}`, about, {
      fields: contentFields(directory, secret),
      verb: "Save",
      async submit(values, submission) {
        const content = contentOf(directory, values);
        const kept = {
          aws,
          publicFields: values.format === "json" ? publicFields : [],
          refresh: refresh?.grant && refresh,
        };
        const ifMatch = submission.resent ? await makeRoom(directory, context, path, submission) : revision;
        const verifyOnly = content.origins.length === 0;
        await save(context, { path, ...content, ...kept, verifyOnly, ifMatch }, submission.signal, done);
      },
    }),
  );
}

/** Says what stops working without a secret, as far as the server can tell. */
async function dependentsOf(project: Project, { path, absolutePath, context = project.id }: Secret) {
  const isIt = (named?: string, from = project.id) => named === absolutePath || (named === path && from === context);
  const [secrets, hooks] = await Promise.all([
    allSecrets(project),
    list<Hook>(`${contextUrl(context)}/hooks`, "hooks").catch(() => []), // A narrowed context may have none to list.
  ]);
  return [
    ...secrets
      .filter((other) => isIt(other.refresh?.clientSecret, other.context))
      .map((other) => ["the renewal of ", mono(other.path)]),
    ...hooks
      .filter(({ verify }) => isIt(verify.secret, context))
      .map(({ name }) => ["the deliveries to the hook ", mono(name)]),
  ];
}

export const deleteSecret = (project: Project, secret: Labelled, done: () => void) =>
  withDirectory(project, (directory) =>
    confirmDestroy({
      verb: "Delete",
      kind: secret.account ? "account" : "secret",
      name: titleOf(secret),
      about: [
        "Scripts and mounts that name ",
        mono(secret.path),
        secret.context ? " there will get that of a context above, or fail." : " will fail.",
        secret.account?.perContext && " The accounts that contexts have connected stay.",
      ],
      losses: async () => [...partsOf(secret, directory), ...(await dependentsOf(project, secret))],
      submit: ({ signal }) =>
        post(`${contextUrl(project.id)}/secrets:delete`, { path: secret.absolutePath }, signal)
          .catch(ignoreGone)
          .then(done),
    }),
  );
