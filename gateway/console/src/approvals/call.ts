// A held call, exactly as it would be made.

import type { Approval } from "itx";
import { compact, indent, stringify, Written } from "../api/json.ts";
import { code, json } from "../ui/code.ts";
import { type Child, el } from "../ui/dom.ts";

export const section = (title: string, ...children: Child[]) => el("section", el("h3", title), children);

/** What a deleted context had asked for is withdrawn, and only its id and its state are kept. */
export const isErased = (call: Approval["call"]) => !("url" in call || call.path?.length);

/** A path as a script would write it after `itx`. */
export const accessorOf = (path: string[]) =>
  path.map((key) => (/^[A-Za-z_$][\w$]*$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`)).join("");

/** Arguments as they were written, with commas between. */
export const argumentsOf = (args: unknown[] = []) => (stringify(args) as string).slice(1, -1);

/** A body as it is sent. JSON is laid out only if it has no white space of its own. */
export function body(text: string) {
  try {
    if (compact(text) === text) return json(new Written(text));
  } catch {
    // It is no JSON.
  }
  return code(text, { plain: true });
}

export function theCall(call: Approval["call"]) {
  if (isErased(call)) return null;
  if (!("url" in call))
    return section("The call", code(`itx${accessorOf(call.path)}(${indent(argumentsOf(call.args))})`));
  const head = [`${call.method} ${call.url}`, ...(call.headers ?? []).map(({ name, value }) => `${name}: ${value}`)];
  return [
    section("The request", code(head.join("\n"), { plain: true })),
    call.body && section("Its body", body(call.body)),
    call.bodyBase64 && section("Its body, in base64", code(call.bodyBase64, { plain: true })),
  ];
}
