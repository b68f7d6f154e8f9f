import type { Secret } from "itx";
import { list, parse, post } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { mono } from "../ui/code.ts";
import { ask, confirmFirst, jsonOf } from "../ui/dialog.ts";
import { el } from "../ui/dom.ts";
import { count, when, words } from "../ui/format.ts";
import { addButton, badge, copyButton, empty, muted, page, quietButton, strong, toast } from "../ui/parts.ts";
import { liveTable } from "../ui/table.ts";

export function secretsPage({ url, signal }: Place) {
  function write(secret?: Secret) {
    const about = secret?.refresh
      ? "This ends its OAuth renewal, which secrets.set can set up again."
      : "It is encrypted, and nobody can read it back.";
    ask(secret ? "Replace the secret" : "Add a secret", about, {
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
    });
  }

  function drop({ path }: Secret) {
    const about = ["Requests that name ", mono(path), " will fail. It cannot be brought back."];
    confirmFirst("Delete the secret?", about, "Delete", () => post(`${url}/secrets:delete`, { path }).then(refresh));
  }

  const { element, refresh } = liveTable<Secret>(signal, {
    read: () => list<Secret>(`${url}/secrets`, "secrets"),
    keyOf: ({ path }) => path,
    columns: {
      Secret: ({ path, refresh, updatedAt }) => [
        el("div.line", strong(path), refresh && badge("OAuth", "info")),
        muted("written ", when(updatedAt)),
      ],
      "Sent to": ({ origins, places }) => [
        origins.map((origin) => el("div", origin)),
        muted(`in ${places.join(", ")}`),
      ],
      "Shared with": ({ sharedWith }) =>
        sharedWith.length > 0 ? count(sharedWith.length, "context") : el("span.muted.whole", "members only"),
      Used: ({ useCount, lastUsedAt }) =>
        lastUsedAt ? [el("div", count(useCount, "time")), muted(when(lastUsedAt))] : muted("never"),
      Actions: (secret) => [
        copyButton(`getSecret(${JSON.stringify(secret.path)})`, "Copy its placeholder"),
        quietButton("Replace", () => write(secret)),
        quietButton("Delete", () => drop(secret)),
      ],
    },
    whenEmpty: empty(
      "secrets",
      "No secrets yet",
      "Add a key, and it is filled in as a request leaves for one of its origins. No script or model sees it.",
    ),
  });
  const add = addButton("Add a secret", () => write());
  const about = ["Written and never read. Scripts name one as ", mono('getSecret("/secrets/x")'), "."];
  return page("Secrets", about, add, element);
}
