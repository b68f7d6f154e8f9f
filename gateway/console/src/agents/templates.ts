// A project's templates: configurations that agents follow.

import { post, remove } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { mono } from "../ui/code.ts";
import { confirmDestroy } from "../ui/destroy.ts";
import { ask, type Field } from "../ui/dialog.ts";
import { el } from "../ui/dom.ts";
import { clip } from "../ui/format.ts";
import { acting, addButton, muted, quietButton, strong } from "../ui/parts.ts";
import { liveTable } from "../ui/table.ts";
import { type Template, templatesAt } from "./api.ts";
import { allowField, configOf, limitFields, modelFields, spell } from "./config.ts";
import { createAgent } from "./dialogs.ts";

export function templatesView(place: Place, signal: AbortSignal) {
  const url = `${place.url}/templates`;

  function edit(template?: Template) {
    const { config = {}, version = 0 } = template ?? {};
    const name: Record<string, Field> = template ? {} : { name: { label: "Name", required: true } };
    ask<string>(
      template ? `Edit the template ${template.name}` : "Add a template",
      template && "Its agents change with it.",
      {
        fields: { ...name, ...modelFields(config), ...limitFields(config), ...allowField(config) },
        verb: "Save",
        submit(_, { changed: { name = template?.name, ...changed }, signal }) {
          const request = { name, config: { ...config, ...configOf(changed) }, expectedVersion: version };
          return post(url, request, signal).finally(refresh);
        },
      },
    );
  }

  const drop = ({ name }: Template): unknown =>
    confirmDestroy({
      verb: "Delete",
      kind: "template",
      name,
      about: "Its agents keep the configuration that they have. No new one can be made from it, by a channel either.",
      submit: ({ signal }) => remove(`${url}/${encodeURIComponent(name)}`, signal).then(refresh),
    });

  const { element, refresh } = liveTable<Template>(signal, {
    read: () => templatesAt(place.project.id),
    keyOf: ({ name }) => name,
    columns: {
      Template: ({ name, config }) => [strong(name), el("p.muted", clip(config.instructions ?? "", 160))],
      "May use": ({ config: { allow } }) =>
        allow?.length ? mono(clip(allow.map(spell).join(", "), 120)) : muted(allow ? "nothing" : "everything"),
      Actions: (template) => [
        quietButton(
          "Use",
          acting(() => createAgent(place, template.name)),
        ),
        quietButton("Edit", () => edit(template)),
        quietButton("Delete", () => drop(template)),
      ],
    },
    whenEmpty: el("p.note", "No templates yet."),
  });
  const about = el("p.muted", "Many agents can follow one template, and change when it does.");
  const header = el(
    "header.title.spread",
    el("div", el("h2", "Templates"), about),
    addButton("Add a template", () => edit()),
  );
  return el("article.stack", header, element);
}
