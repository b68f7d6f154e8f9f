import { el, fill, h } from "../ui/dom.ts";
import { clip } from "../ui/format.ts";
import { Listbox } from "../ui/listbox.ts";
import { muted, strong } from "../ui/parts.ts";
import { readHistory } from "./history.ts";
import { isUnfinished } from "./syntax.ts";
import { complete, type Member } from "./types.ts";

/** A field for code, with completion and history. */
export class CodeEditor extends HTMLElement {
  #members: Member[] = [];
  /** Called on Enter. */
  onrun = () => {};

  readonly #field = h("textarea", {
    "aria-label": "Code",
    rows: 1,
    placeholder: "await itx.describe()",
    spellcheck: "false",
    autocapitalize: "off",
    autocorrect: "off",
    autofocus: true,
  });
  readonly #suggestions = new Listbox<Member>(this.#field, "Completions", {
    keyOf: ({ name }) => name,
    draw: ({ name, signature, about }) => [
      el("code", strong(name), clip(signature, 120)),
      about && muted(clip(about, 160)),
    ],
    choose: ({ name }) => this.#insert(name),
  });
  #typed = "";
  /** How far back in the history the field is, and what it had before. */
  #back = 0;
  #draft = "";

  connectedCallback() {
    fill(this, this.#suggestions.element, this.#field);
    this.#field.oninput = () => this.#suggest();
    this.#field.onblur = this.#field.onclick = () => this.#suggestions.show([]);
    this.#field.onkeydown = (event) => this.#onKey(event);
  }

  /** What `itx.` completes to. What was typed before they first came is completed then. */
  set members(members: Member[]) {
    const first = this.#members.length === 0;
    this.#members = members;
    if (first && this.#field.matches(":focus")) this.#suggest();
  }

  get value() {
    return this.#field.value;
  }

  set value(code: string) {
    [this.#field.value, this.#back] = [code, 0];
    this.#suggestions.show([]);
    this.#field.focus();
  }

  #suggest() {
    const { typed, members } = complete(this.value.slice(0, this.#field.selectionStart), this.#members);
    this.#typed = typed;
    this.#suggestions.reset();
    this.#suggestions.show(members.some(({ name }) => name === typed) && members.length === 1 ? [] : members);
  }

  #insert(name: string) {
    const end = this.#field.selectionStart;
    const start = end - this.#typed.length;
    if (/^[A-Za-z_$][\w$]*$/.test(name)) this.#field.setRangeText(name, start, end, "end");
    else this.#field.setRangeText(`[${JSON.stringify(name)}]`, start - 1, end, "end");
    this.#suggestions.show([]);
  }

  #onKey(event: KeyboardEvent) {
    const { key, shiftKey } = event;
    const forced = event.ctrlKey || event.metaKey;
    if (event.isComposing || (!forced && !shiftKey && this.#suggestions.handle(event, "Tab", "Enter"))) return;
    const { value, selectionStart } = this.#field;
    if (key === "Enter" && (forced || !(shiftKey || isUnfinished(value)))) this.onrun();
    else if (key === " " && event.ctrlKey) this.#suggest();
    else if (key === "ArrowUp" && !value.slice(0, selectionStart).includes("\n")) this.#recall(1);
    else if (key === "ArrowDown" && !value.slice(selectionStart).includes("\n")) this.#recall(-1);
    else {
      if (/^(Escape|Home|End|Arrow)/.test(key)) this.#suggestions.show([]);
      return;
    }
    event.preventDefault();
  }

  #recall(step: number) {
    const history = readHistory();
    if (this.#back === 0) this.#draft = this.value;
    this.#back = Math.max(0, Math.min(this.#back + step, history.length));
    this.#field.value = this.#back === 0 ? this.#draft : history[history.length - this.#back];
  }
}

customElements.define("itx-code-editor", CodeEditor);
