import { isTransient } from "itx/src/errors.js";
import { type Attempt, attemptAt } from "../api/attempt.ts";
import { type Child, el, fill, h, newId } from "./dom.ts";
import { failure, toast } from "./parts.ts";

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
  /** The heading under which it is folded away, with the others that have it, unless one of them has a value. */
  section?: string;
}

/** The attributes of a field whose text the browser must not complete or correct. */
export const VERBATIM = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

export type Control = HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement;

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

/** What a form's `submit` is given besides the values. */
export interface Submission<Name extends string> {
  /** The values that differ from those that the form opened with. Saving only these undoes nobody else's change. */
  changed: Partial<Record<Name, string>>;
  /** An idempotency key. It stays the same while the same values are sent again. */
  key: string;
  /** The same values were sent before and got no reply, so this may have been done already. */
  resent: boolean;
  /** Aborts on Cancel. Every request of `submit` takes it. */
  signal: AbortSignal;
}

/** Thrown by a `submit` that did nothing because the person said no. */
export class Declined extends Error {}

interface Form<Name extends string> {
  /** What comes before the fields. */
  preface?: Child;
  fields?: Record<Name, Field>;
  verb: string;
  danger?: boolean;
  /** Is given the fields' controls before they are shown, so that one can follow another. */
  wire?(controls: Record<Name, Control>): void;
  /** If it throws, the form stays as it is, with the error. */
  submit(values: Record<Name, string>, submission: Submission<Name>): Promise<unknown>;
}

export function form<Name extends string>(
  { preface, fields, verb, danger, wire, submit }: Form<Name>,
  otherButton?: Child,
  signal = new AbortController().signal,
) {
  const controls = new Map<string, Control>();
  function rowOf([name, field]: [string, Field]) {
    const control = controlOf(field);
    controls.set(name, control);
    const hint = field.hint && h("p.hint", { id: newId() }, field.hint);
    if (hint) control.setAttribute("aria-describedby", hint.id);
    return el("div.field", h("label", { for: control.id }, field.label), control, hint);
  }
  const sections = Map.groupBy(Object.entries<Field>(fields ?? {}), ([, { section }]) => section);
  const rows = [...sections].map(([title, members]) => {
    if (!title) return members.map(rowOf);
    const open = members.some(([, { value }]) => value);
    return h("details.section", { open }, el("summary", title), el("div.items", members.map(rowOf)));
  });
  wire?.(Object.fromEntries(controls) as Record<Name, Control>);
  const opened = new Map([...controls].map(([name, { value }]) => [name, value]));
  const problem = h("div.contents");
  const button = h(danger ? "button.danger" : "button.primary", { type: "submit" }, verb);
  let attempt: Attempt | undefined;
  let lost: Attempt | undefined;
  async function onsubmit(event: Event) {
    event.preventDefault();
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    fill(problem);
    try {
      const values = await Promise.all([...controls].map(async ([name, control]) => [name, await textOf(control)]));
      const changed = Object.fromEntries(values.filter(([name]) => controls.get(name)?.value !== opened.get(name)));
      attempt = attemptAt(JSON.stringify(values), attempt);
      signal.throwIfAborted();
      await submit(Object.fromEntries(values), { changed, key: attempt.key, resent: attempt === lost, signal });
      attempt = undefined;
    } catch (error) {
      if (isTransient(error)) lost = attempt;
      if (!(error instanceof Declined)) fill(problem, failure(error));
    }
    button.ariaDisabled = null;
  }
  return h("form", { onsubmit }, preface, rows, problem, el("div.actions", otherButton, button));
}

/** Asks for a form in a dialog. Cancel stops what is under way, and says so if that was or may have been too late. */
export function ask<Name extends string>(title: string, about: Child, spec: Form<Name>) {
  const cancelled = new AbortController();
  const warn = (outcome: string) => toast(`${title.replace(/\?$/, "")}: ${outcome}`, "warn");
  const warnOfUnknown = () => warn("this was sent before you cancelled, and may have been done.");
  let unanswered = false;
  async function submit(values: Record<Name, string>, submission: Submission<Name>) {
    unanswered = false;
    try {
      await spec.submit(values, submission);
    } catch (error) {
      unanswered = isTransient(error) || error === cancelled.signal.reason;
      if (cancelled.signal.aborted && unanswered) warnOfUnknown();
      // The page was left, and the form with it.
      else if (!dialog.open && !(error instanceof Declined)) toast((error as Error).message, "bad");
      throw error;
    }
    if (cancelled.signal.aborted) warn("this was done before you cancelled.");
    dialog.close();
  }
  function cancel() {
    if (unanswered) warnOfUnknown();
    cancelled.abort();
    dialog.close();
  }
  const button = h("button", { onclick: cancel }, "Cancel");
  const content = form({ ...spec, submit }, button, cancelled.signal);
  const dialog = showDialog(title, about && el("p.muted", about), content);
  dialog.oncancel = ({ target }) => target === dialog && cancel(); // A file chooser's cancel comes here too.
  return dialog;
}

/** Reads JSON from a field, with an error that names it. The text itself may be a secret, and is not repeated. */
export function jsonOf(label: string, text: string, parse: (text: string) => unknown = JSON.parse) {
  try {
    return parse(text);
  } catch {
    throw new Error(`${label} is not valid JSON.`);
  }
}
