// The forms that mount a server in a context.

import { contextUrl, post } from "../api/rest.ts";
import { mono } from "../ui/code.ts";
import { confirmReplace, MAY_BE_YOURS } from "../ui/destroy.ts";
import { ask, type Field, type Submission } from "../ui/dialog.ts";
import { toast } from "../ui/parts.ts";
import { ownEntry } from "./api.ts";
import { endsWith, kindOf } from "./entries.ts";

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

const ASK: Field = {
  label: "When confined code would write",
  options: { writes: "Ask for approval first", never: "Let it" },
};

/** Mounts under a name. It asks before it replaces an entry, and then replaces only the one that it asked about. */
async function mount(context: string, kind: string, options: { name: string }, { resent, signal }: Submission<string>) {
  const taken = await ownEntry(context, options.name);
  signal.throwIfAborted();
  if (taken) {
    const about = [
      "This context has that name in use. Its gates stay, and apply to the new mount. ",
      resent && MAY_BE_YOURS,
    ];
    await confirmReplace({ kind: kindOf(taken.entry), name: options.name, about, losses: endsWith(taken.entry) });
  }
  const args = [{ ...options, ifMatch: taken?.provisionId ?? "none" }];
  await post(`${contextUrl(context)}:invoke`, { path: [kind, "mount"], args }, signal);
}

export const mountMcp = (context: string, done: () => void) =>
  ask("Mount an MCP server", "Each of its tools becomes a method.", {
    fields: {
      name: nameField("linear"),
      url: { label: "URL", required: true, placeholder: "https://mcp.example.com/mcp" },
      signIn: {
        label: "Sign-in",
        options: {
          "": "None, or a key in a header",
          one: "One account for all",
          each: "An account for each context below",
        },
      },
      headers: headersField(),
      ask: ASK,
    },
    verb: "Mount",
    async submit({ signIn, headers, ...given }, submission) {
      const oauth = signIn ? { perContext: signIn === "each" } : undefined;
      const options = { ...given, oauth, headers: headersOf(headers) };
      await mount(context, "mcp", options, submission);
      if (oauth) toast("It is mounted. Its tools are listed once its account is connected, under Accounts.");
      done();
    },
  });

export const mountOpenApi = (context: string, done: () => void) =>
  ask("Mount an OpenAPI document", "Each of its operations becomes a method.", {
    fields: {
      name: nameField("petstore"),
      specUrl: { label: "URL of the document", placeholder: "https://api.example.com/openapi.json" },
      spec: { label: "Or its file", kind: "file" },
      baseUrl: { label: "Base URL", hint: "By default, the server that the document names." },
      headers: headersField(),
      ask: ASK,
    },
    verb: "Mount",
    async submit({ name, headers, ...given }, submission) {
      if (!given.spec === !given.specUrl) throw new Error("Give either the document's URL or its file.");
      const filled = Object.fromEntries(Object.entries(given).filter(([, value]) => value));
      const options = { ...filled, name, headers: headersOf(headers) };
      await mount(context, "openapi", options, submission);
      done();
    },
  });
