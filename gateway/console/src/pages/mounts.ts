// The forms that change a context.

import type { ContextInfo } from "itx";
import { contextUrl, invoke, post } from "../api/rest.ts";
import { mono } from "../ui/code.ts";
import { ask, type Field } from "../ui/dialog.ts";
import { words } from "../ui/format.ts";
import { HOLD_MINUTES, msOfMinutes } from "./rules.ts";

const nameField = (placeholder: string): Field => ({
  label: "Name",
  required: true,
  placeholder,
  hint: ["Scripts call it as ", mono("itx.NAME"), "."],
});

const headersField = (): Field => ({
  label: "Headers",
  kind: "lines",
  placeholder: 'Authorization: Bearer getSecret("/secrets/x")',
  hint: "One to a line. Name a secret in place of pasting a key.",
});

function headersOf(text: string) {
  const lines = text.split("\n").filter((line) => line.trim());
  const pairs = lines.map((line, i) => {
    const [, name, value] = line.match(/^\s*([^\s:]+)\s*:(.*)$/) ?? [];
    if (!name) throw new Error(`Header ${i + 1} must be written as Name: value.`);
    return [name, value.trim()];
  });
  return pairs.length > 0 ? Object.fromEntries(pairs) : undefined;
}

export const mountMcp = (context: string, done: () => void) =>
  ask("Mount an MCP server", "Each of its tools becomes a method.", {
    fields: {
      name: nameField("linear"),
      url: { label: "URL", required: true, placeholder: "https://mcp.example.com/mcp" },
      headers: headersField(),
    },
    verb: "Mount",
    submit: async ({ name, url, headers }) =>
      invoke(context, ["mcp", "mount"], { name, url, headers: headersOf(headers) }).then(done),
  });

export const mountOpenApi = (context: string, done: () => void) =>
  ask("Mount an OpenAPI document", "Each of its operations becomes a method.", {
    fields: {
      name: nameField("petstore"),
      specUrl: { label: "URL of the document", placeholder: "https://api.example.com/openapi.json" },
      spec: { label: "Or its file", kind: "file" },
      baseUrl: { label: "Base URL", hint: "By default, the server that the document names." },
      headers: headersField(),
    },
    verb: "Mount",
    async submit({ headers, ...given }) {
      if (!given.spec === !given.specUrl) throw new Error("Give either the document's URL or its file.");
      const filled = Object.fromEntries(Object.entries(given).filter(([, value]) => value));
      await invoke(context, ["openapi", "mount"], { ...filled, headers: headersOf(headers) });
      done();
    },
  });

export const gatePath = (context: string, path: string, done: () => void) =>
  ask("Gate a path", "It guards every call under the path, from this context and its descendants.", {
    fields: {
      name: { label: "Path", required: true, placeholder: "shop.refund", value: path },
      verdict: { label: "Verdict", options: { hold: "Hold for approval", deny: "Deny" } },
      condition: {
        label: "Only when",
        placeholder: "args[0].amount > 100",
        hint: "CEL over args. Without it, every call.",
      },
      minutes: HOLD_MINUTES,
    },
    verb: "Add the gate",
    submit: ({ minutes, ...gate }) =>
      post(`${contextUrl(context)}:gate`, {
        ...gate,
        timeoutMs: gate.verdict === "hold" ? msOfMinutes(minutes) : undefined,
      }).then(done),
  });

export const makeChild = (context: string, done: (id: string) => void) =>
  ask("Make a child context", "It inherits from this one, and can shadow any of it.", {
    fields: {
      name: { label: "Name", required: true, placeholder: "support" },
      allow: {
        label: "Inherit only",
        placeholder: "streams, slack.chat",
        hint: "Dotted paths. Without any, it inherits everything.",
      },
    },
    verb: "Make the context",
    async submit({ name, allow }) {
      const [verb, body] = allow
        ? ["narrow", { name, allow: words(allow).map((path) => path.split(".")) }]
        : ["extend", { name }];
      done((await post<{ context: ContextInfo }>(`${contextUrl(context)}:${verb}`, body)).context.id);
    },
  });
