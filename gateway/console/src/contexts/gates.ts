// The forms that set guards.

import type { Guard } from "itx";
import { contextUrl, post } from "../api/rest.ts";
import { ask, type Field } from "../ui/dialog.ts";
import { duration } from "../ui/format.ts";
import { readChain } from "./api.ts";
import { holdFields, holdOf } from "./hold.ts";
import { offerFor } from "./offers.ts";
import { pathOf, pathsOf, spell, spellAll } from "./paths.ts";

const [HOUR, DAY] = [3_600_000, 86_400_000];
const WINDOWS = [DAY, 60_000, HOUR, 7 * DAY, 30 * DAY];

function memoryFields({ limit, after, per }: Partial<Guard>) {
  const section = "Only past a limit, or after another call";
  const windows = Object.fromEntries([...WINDOWS, limit?.windowMs ?? DAY].map((ms) => [`${ms}ms`, duration(ms)]));
  return {
    max: {
      section,
      label: "Limit",
      kind: "number",
      hint: "The verdict applies only to a call that would go past it.",
      value: limit?.max.toString(),
    },
    sum: { section, label: "Of the sum of", hint: "CEL over args. Without it, calls are counted.", value: limit?.sum },
    window: { section, label: "In any", options: windows, value: limit && `${limit.windowMs}ms` },
    after: {
      section,
      label: "Only after",
      placeholder: "mail.read",
      hint: "The verdict applies only once one of these paths has been called.",
      value: spellAll(after),
    },
    per: {
      section,
      label: "Remember",
      options: { "": "For all callers together", child: "For each child" },
      value: per,
    },
  } satisfies Record<string, Field>;
}

function memoryOf({ max, sum, window, after, per }: Record<keyof ReturnType<typeof memoryFields>, string>) {
  if (sum && !max) throw new Error("Give the limit of that sum.");
  const limit = max ? { max: Number(max), sum, windowMs: Number.parseInt(window, 10) } : undefined;
  return { limit, after: pathsOf(after), per };
}

/** Returns a key for a new gate that none of a context's has. A gate can be edited only by its key. */
async function freeKey(context: string, path: string[]) {
  const [{ guards }] = await readChain(context);
  const [taken, base] = [new Set(guards.map(({ key }) => key)), spell(path).slice(0, 60)];
  for (let n = 1; ; n++) {
    const key = n > 1 ? `${base}-${n}` : base;
    if (!taken.has(key)) return key;
  }
}

/** Changes a gate that has an id and a key, or else adds one that starts from the given fields. */
export function editGate(context: string, gate: Partial<Guard>, done: () => void) {
  const section = "More";
  const about = gate.id
    ? "What it has counted stays counted."
    : "It guards every call under the path, from this context and its descendants.";
  let key = gate.key;
  return ask(gate.id ? `Edit the gate ${gate.key}` : "Gate a path", about, {
    fields: {
      path: { label: "Path", required: true, placeholder: "shop.refund", value: spell(gate.path ?? []) },
      verdict: { label: "Verdict", options: { hold: "Hold for approval", deny: "Deny" }, value: gate.verdict },
      condition: { label: "Only when", hint: "CEL over args. Without it, every call.", value: gate.condition },
      ...memoryFields(gate),
      ...holdFields(gate),
      early: {
        section,
        label: "If nothing answers the path",
        options: { "": "Refuse the gate", yes: "Set it even so" },
      },
    },
    wire: (controls) => offerFor(context, controls),
    verb: gate.id ? "Save" : "Add the gate",
    async submit(values, { resent, signal }) {
      const { verdict, condition, early } = values;
      const fields = { path: pathOf(values.path), verdict, condition, ...memoryOf(values), ...holdOf(values) };
      // Under the same key, the server takes a gate that is sent again for the one that it has.
      if (!gate.id && !resent) key = undefined;
      key ??= await freeKey(context, fields.path);
      const body = { ...fields, key, beforeProvided: Boolean(early), ifMatch: gate.id ?? "none" };
      await post(`${contextUrl(context)}:gate`, body, signal).finally(done);
    },
  });
}

export const allowField = (hint: string, allow?: string[][]): Field => ({
  label: "Inherit only",
  placeholder: "streams, slack.chat",
  hint: `Dotted paths. ${hint}`,
  value: spellAll(allow),
});

export const editNarrowing = (context: string, { id, allow }: Guard, done: () => void) =>
  ask("Change what it inherits", "Its own entries stay. What came through a path that you take off ends.", {
    fields: { allow: allowField("Without any, it inherits nothing.", allow) },
    verb: "Save",
    submit: ({ allow }, { signal }) =>
      post(`${contextUrl(context)}:setAllow`, { allow: pathsOf(allow), ifMatch: id }, signal).finally(done),
  });
