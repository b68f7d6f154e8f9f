import type { Secret } from "itx";
import { poll } from "../api/live.ts";
import { list, post } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { mono } from "../ui/code.ts";
import { ask, jsonOf } from "../ui/dialog.ts";
import { h } from "../ui/dom.ts";
import { count, when, words } from "../ui/format.ts";
import { badge, copyButton, empty, heading, muted, primary, rowActions, table, toast } from "../ui/parts.ts";

export function secretsPage({ url, signal }: Place) {
  const write = (secret?: Secret) =>
    ask(
      secret ? "Replace the secret" : "Add a secret",
      secret?.refresh
        ? "This ends its OAuth renewal, which secrets.set can set up again."
        : "It is encrypted, and nobody can read it back.",
      {
        fields: {
          path: { label: "Path", required: true, placeholder: "/secrets/stripe", value: secret?.path },
          material: { label: "Value", kind: "secret", required: true },
          format: {
            label: "The value is",
            options: { text: "Text", json: "A JSON object, whose fields are named one by one" },
          },
          origins: {
            label: "Origins",
            required: true,
            placeholder: "https://api.stripe.com",
            hint: "It is sent nowhere else.",
            value: secret?.origins.join(", "),
          },
          places: {
            label: "Places",
            hint: "Any of headers, path, query and body.",
            value: secret?.places.join(", ") ?? "headers",
          },
          sharedWith: {
            label: "Shared with",
            placeholder: "ctx_…",
            hint: "The ids of the contexts whose confined code may name it.",
            value: secret?.sharedWith.join(", "),
          },
        },
        verb: "Save",
        async submit({ path, material, format, origins, places, sharedWith }) {
          await post(`${url}/secrets`, {
            path: /^[/~]/.test(path) ? path : `/secrets/${path}`,
            material: format === "json" ? jsonOf("The value", material) : material,
            origins: words(origins),
            places: words(places),
            sharedWith: words(sharedWith),
          });
          toast("The secret is saved");
          refresh();
        },
      },
    );

  const drop = ({ path }: Secret) =>
    ask("Delete the secret?", ["Requests that name ", mono(path), " will fail. It cannot be brought back."], {
      verb: "Delete",
      danger: true,
      submit: () => post(`${url}/secrets:delete`, { path }).then(refresh),
    });

  const secrets = table<Secret>(
    {
      Secret: ({ path, refresh }) => {
        const placeholder = `getSecret(${JSON.stringify(path)})`;
        return h("span.line", null, mono(placeholder), refresh && badge("OAuth", "info"), copyButton(placeholder));
      },
      "Sent to": ({ origins, places }) => [
        origins.map((origin) => h("div", null, origin)),
        muted(`in ${places.join(", ")}`),
      ],
      "Shared with": ({ sharedWith }) =>
        sharedWith.length > 0 ? count(sharedWith.length, "context") : muted("members only"),
      Used: ({ useCount, lastUsedAt }) =>
        lastUsedAt ? [h("div", null, count(useCount, "time")), muted(when(lastUsedAt))] : muted("never"),
      Written: ({ updatedAt }) => when(updatedAt),
      Actions: (secret) =>
        rowActions(
          h("button.quiet", { onclick: () => write(secret) }, "Replace"),
          h("button.quiet", { onclick: () => drop(secret) }, "Delete"),
        ),
    },
    ({ path }) => path,
    empty("secrets", "No secrets yet", [
      "Add a key, and scripts write ",
      mono('getSecret("/secrets/x")'),
      " in a header where it belongs. They never see it.",
    ]),
  );
  const refresh: () => void = poll(signal, () => list<Secret>(`${url}/secrets`, "secrets"), secrets);
  return h(
    "div.page",
    null,
    heading(
      "Secrets",
      "Written once and never read. Each is filled in as a request leaves for one of its origins.",
      primary("Add a secret", () => write()),
    ),
    secrets.element,
  );
}
