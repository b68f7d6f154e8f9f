// An agent's configuration as the fields of a form.

import type { AgentConfig } from "itx";
import { type Field, jsonOf } from "../ui/dialog.ts";
import { number, words } from "../ui/format.ts";
import type { Template } from "./api.ts";

export const DEFAULT_LIMITS = { maxAutonomousTurns: 50, tokenBudget: 10_000_000 };

/** A path is dotted, unless that would be read as another. */
export const spell = (path: string[]) =>
  path.some((segment) => !/^[^\s.,[]+$/.test(segment)) ? JSON.stringify(path) : path.join(".");

const pathsOf = (text: string) =>
  text
    .split("\n")
    .flatMap((line) =>
      line.trim().startsWith("[")
        ? [jsonOf("A line of May use only", line) as string[]]
        : words(line).map((name) => name.split(".")),
    );

export function limitFields(config: AgentConfig) {
  const field = (name: keyof typeof DEFAULT_LIMITS, label: string, hint: string): Field => ({
    label,
    hint,
    kind: "number",
    placeholder: number(DEFAULT_LIMITS[name]),
    value: config[name]?.toString(),
  });
  return {
    maxAutonomousTurns: field("maxAutonomousTurns", "Turns", "It pauses after this many with no word from outside."),
    tokenBudget: field("tokenBudget", "Token budget", "It pauses at this many since it was made or resumed."),
  };
}

export const modelFields = ({ instructions, model }: AgentConfig): Record<"instructions" | "model", Field> => ({
  instructions: {
    label: "Instructions",
    kind: "lines",
    placeholder: "You answer questions about orders.",
    value: instructions,
  },
  model: { label: "Model", hint: "By default, the server's own.", value: model },
});

export function allowField({ allow }: AgentConfig, whenBlank = "it inherits every capability"): { allow: Field } {
  const hint = `Dotted paths. With none, ${whenBlank}.`;
  const value = allow?.map(spell).join("\n");
  return { allow: { label: "May use only", kind: "lines", placeholder: "streams, shop.orders", hint, value } };
}

/** A choice of templates, if there is any to make. */
export function templateField(templates: Template[], value = ""): Record<string, Field> {
  const names = [...new Set([...templates.map(({ name }) => name), value])].filter(Boolean);
  const options = { "": "None", ...Object.fromEntries(names.map((name) => [name, name])) };
  const hint = "It supplies what the agent does not set itself, now and whenever it changes.";
  return names.length > 0 ? { template: { label: "Template", options, value, hint } } : {};
}

/** Returns the configuration that some fields have. A blank one is what `blanks` says, or else absent. */
export function configOf(values: Partial<Record<string, string>>, blanks: AgentConfig = {}): AgentConfig {
  const read = (name: string, text?: string) => {
    if (!text) return blanks[name as keyof AgentConfig];
    return name === "allow" ? pathsOf(text) : name in DEFAULT_LIMITS ? Number(text) : text;
  };
  return Object.fromEntries(Object.entries(values).map(([name, text]) => [name, read(name, text)]));
}
