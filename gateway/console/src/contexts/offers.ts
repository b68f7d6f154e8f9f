// What the form of a gate offers for its path: the members under it, and the fields of their argument.

import type { Control } from "../ui/dialog.ts";
import { el, fill, h, newId } from "../ui/dom.ts";
import { type ArgumentField, explain, readChain } from "./api.ts";
import { pathOf } from "./paths.ts";

const SHOWN = 12;

const isNumber = ({ type }: ArgumentField) => type === "number" || type === "integer";

function exampleCondition(fields: ArgumentField[]) {
  const field = fields.find(isNumber) ?? fields.find(({ type }) => type === "string" || type === "boolean");
  if (!field) return "";
  return `${field.expression} ${isNumber(field) ? "> 100" : field.type === "string" ? '== "…"' : "== true"}`;
}

/** Buttons that write a field where the caret is. A list of them all completes what is typed. */
function fieldButtons(input: HTMLInputElement, fields: ArgumentField[]) {
  function insert(expression: string) {
    input.setRangeText(expression, input.selectionStart ?? 0, input.selectionEnd ?? 0, "end");
    input.focus();
  }
  const buttons = fields
    .slice(0, SHOWN)
    .map(({ expression, type }) => h("button", { title: type, onclick: () => insert(expression) }, expression));
  return [buttons, fields.length > SHOWN && el("span.hint", "Type to find the others.")];
}

/** Gives an input a list of suggestions, and returns the function that fills it. */
function suggester(input: Control) {
  const list = h("datalist", { id: newId() });
  input.setAttribute("list", list.id);
  input.after(list);
  return (values: string[]) => fill(list, ...[...new Set(values)].map((value) => h("option", { value })));
}

/** Gives the input of a CEL expression the fields that it can read, and returns the function that says which. */
function fieldOfferer(input: Control, example: (fields: ArgumentField[]) => string) {
  const [suggest, buttons] = [suggester(input), h("div.offers.toolbar")];
  input.parentElement?.append(buttons);
  return (fields: ArgumentField[]) => {
    input.setAttribute("placeholder", example(fields));
    suggest(fields.map(({ expression }) => expression));
    fill(buttons, fieldButtons(input as HTMLInputElement, fields));
  };
}

/** Makes what a gate's form offers follow its path. The form works without it, so a failure only offers nothing. */
export function offerFor(context: string, { path, condition, sum }: Record<"path" | "condition" | "sum", Control>) {
  const suggestPaths = suggester(path);
  const offerCondition = fieldOfferer(condition, exampleCondition);
  const offerSum = fieldOfferer(sum, ([first]) => first?.expression ?? "");
  const entries = readChain(context).then(
    (chain) => chain.flatMap(({ entries }) => entries.map(({ entry }) => entry.name)),
    () => [],
  );
  const explained = (path: string[]) => (path.length > 0 ? explain(context, path).catch(() => undefined) : undefined);
  async function follow() {
    const typed = path.value;
    const whole = await explained(pathOf(typed));
    // While a member's name is half typed, its siblings are offered.
    const around = whole?.answerer ? whole : await explained(pathOf(typed).slice(0, -1));
    const paths = [...(around?.members ?? []), ...(await entries)];
    if (typed !== path.value) return;
    const fields = (whole?.fields ?? []).toSorted((a, b) => Number(isNumber(b)) - Number(isNumber(a)));
    suggestPaths(paths);
    offerCondition(fields);
    offerSum(fields.filter(isNumber));
  }
  path.addEventListener("input", follow);
  follow();
}
