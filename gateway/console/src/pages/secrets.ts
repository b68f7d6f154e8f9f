import type { Secret } from "itx";
import { poll } from "../api/live.ts";
import { list, parse, post } from "../api/rest.ts";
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
          material: { label: "Value", kind: "secret" },
          file: { label: "Or a file that has it", kind: "file" },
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
        async submit({ path, material, file, format, origins, places, sharedWith }) {
          if (!material === !file) throw new Error("Give either the value or a file that has it.");
          const value = material || file.replaceAll("\r\n", "\n").replace(/\n$/, "");
          await post(`${url}/secrets`, {
            path: /^[/~]/.test(path) ? path : `/secrets/${path}`,
            material: format === "json" ? jsonOf("The value", value, parse) : value,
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
      Secret: ({ path, refresh, updatedAt }) => [
        h("div.line", null, h("strong", null, path), refresh && badge("OAuth", "info")),
        muted("written ", when(updatedAt)),
      ],
      "Sent to": ({ origins, places }) => [
        origins.map((origin) => h("div", null, origin)),
        muted(`in ${places.join(", ")}`),
      ],
      "Shared with": ({ sharedWith }) =>
        sharedWith.length > 0 ? count(sharedWith.length, "context") : h("span.muted.whole", null, "members only"),
      Used: ({ useCount, lastUsedAt }) =>
        lastUsedAt ? [h("div", null, count(useCount, "time")), muted(when(lastUsedAt))] : muted("never"),
      Actions: (secret) =>
        rowActions(
          copyButton(`getSecret(${JSON.stringify(secret.path)})`, "Copy its placeholder"),
          h("button.quiet", { onclick: () => write(secret) }, "Replace"),
          h("button.quiet", { onclick: () => drop(secret) }, "Delete"),
        ),
    },
    ({ path }) => path,
    empty(
      "secrets",
      "No secrets yet",
      "Add a key, and it is filled in as a request leaves for one of its origins. No script or model sees it.",
    ),
  );
  const refresh: () => void = poll(signal, () => list<Secret>(`${url}/secrets`, "secrets"), secrets);
  return h(
    "div.page",
    null,
    heading(
      "Secrets",
      ["Written and never read. Scripts name one as ", mono('getSecret("/secrets/x")'), "."],
      primary("Add a secret", () => write()),
    ),
    secrets.element,
  );
}
