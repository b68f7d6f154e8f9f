import { type Child, el, fill, h, newId } from "./dom.ts";
import { failure } from "./parts.ts";

export interface Field {
  label: string;
  hint?: Child;
  required?: boolean;
  placeholder?: string;
  value?: string;
  /** A line of text by default. */
  kind?: "lines" | "secret" | "number" | "file";
  /** Makes it a choice, of values and their labels. */
  options?: Record<string, string>;
}

/** The attributes of a field whose text the browser must not complete or correct. */
export const VERBATIM = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

type Control = HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement;

function controlOf({ kind, options, required, placeholder, value }: Field): Control {
  const common = { id: newId(), required, placeholder, ...VERBATIM };
  let control: Control;
  if (options) control = h("select", { id: common.id }, optionsOf(options));
  else if (kind === "lines") control = h("textarea", { ...common, rows: 4 });
  else if (kind === "number") control = h("input", { ...common, type: "number", min: 0, step: "any" });
  // A browser would otherwise fill in a token that it has saved.
  else if (kind === "secret") control = h("input", { ...common, type: "password", autocomplete: "new-password" });
  else control = h("input", { ...common, type: kind ?? "text" });
  if (value !== undefined) control.value = value;
  return control;
}

export const optionsOf = (options: Record<string, string>) =>
  Object.entries(options).map(([value, label]) => h("option", { value }, label));

async function textOf(control: Control) {
  const file = (control as HTMLInputElement).files?.[0];
  if (!file) return control.type === "password" ? control.value : control.value.trim();
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { 255: "utf-16le", 254: "utf-16be" }[bytes[0]];
  return new TextDecoder(encoding).decode(bytes);
}

/** Shows a modal dialog, which is removed when it closes. */
export function showDialog(title: string, ...children: Child[]) {
  const id = newId();
  const dialog: HTMLDialogElement = h(
    "dialog",
    { "aria-labelledby": id, onclose: () => dialog.remove() },
    h("h2", { id }, title),
    children,
  );
  document.body.appendChild(dialog).showModal();
  return dialog;
}

interface Form<Name extends string> {
  fields?: Record<Name, Field>;
  verb: string;
  danger?: boolean;
  /** If it throws, the form stays as it is, with the error. */
  submit(values: Record<Name, string>): Promise<unknown>;
}

export function form<Name extends string>({ fields, verb, danger, submit }: Form<Name>, ...buttons: Child[]) {
  const controls = new Map<string, Control>();
  const rows = Object.entries<Field>(fields ?? {}).map(([name, field]) => {
    const control = controlOf(field);
    controls.set(name, control);
    const hint = field.hint && h("p.hint", { id: newId() }, field.hint);
    if (hint) control.setAttribute("aria-describedby", hint.id);
    return el("div.field", h("label", { for: control.id }, field.label), control, hint);
  });
  const problem = h("div.contents");
  const button = h(danger ? "button.danger" : "button.primary", { type: "submit" }, verb);
  async function onsubmit(event: Event) {
    event.preventDefault();
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    fill(problem);
    try {
      const values = await Promise.all([...controls].map(async ([name, control]) => [name, await textOf(control)]));
      await submit(Object.fromEntries(values));
    } catch (error) {
      fill(problem, failure(error));
    }
    button.ariaDisabled = null;
  }
  return h("form", { onsubmit }, rows, problem, el("div.actions", buttons, button));
}

/** Asks for a form in a dialog. */
export function ask<Name extends string>(title: string, about: Child, spec: Form<Name>) {
  const cancel = h("button", { onclick: () => dialog.close() }, "Cancel");
  const submit = (values: Record<Name, string>) => spec.submit(values).then(() => dialog.close());
  const dialog = showDialog(title, about && el("p.muted", about), form({ ...spec, submit }, cancel));
}

/** Asks before doing what cannot be undone. */
export const confirmFirst = (title: string, about: Child, verb: string, submit: () => Promise<unknown>) =>
  ask(title, about, { verb, danger: true, submit });

/** Reads JSON from a field, with an error that names it. The text itself may be a secret, and is not repeated. */
export function jsonOf(label: string, text: string, parse: (text: string) => unknown = JSON.parse) {
  try {
    return parse(text);
  } catch {
    throw new Error(`${label} is not valid JSON.`);
  }
}
