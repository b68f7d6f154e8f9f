import { type Child, fill, h, newId } from "./dom.ts";

interface Options<T> {
  draw(item: T): Child;
  keyOf(item: T): string;
  choose(item: T): void;
}

/** Suggestions for a text field, which keeps the focus while the arrow keys move among them. */
export class Listbox<T> {
  readonly element: HTMLElement;
  readonly #field: HTMLElement;
  readonly #options: Options<T>;
  #items: T[] = [];
  #active = 0;

  constructor(field: HTMLElement, label: string, options: Options<T>) {
    this.element = h("div.listbox", { role: "listbox", id: newId(), "aria-label": label, hidden: true, tabindex: -1 });
    this.element.onmousedown = (event) => event.preventDefault();
    this.#field = field;
    this.#options = options;
    field.setAttribute("aria-controls", this.element.id);
    field.ariaAutoComplete = "list";
  }

  get open() {
    return this.#items.length > 0;
  }

  /** Makes the next list start from its first item. */
  reset() {
    this.#items = [];
  }

  /** Shows items. The active one stays so, if the reader had moved to it. */
  show(items: T[]) {
    const { draw, keyOf, choose } = this.#options;
    const was = this.#active > 0 && this.#items[this.#active];
    this.#items = items;
    this.element.hidden = !this.open;
    fill(
      this.element,
      items.map((item) => h("div", { role: "option", id: newId(), onclick: () => choose(item) }, draw(item))),
    );
    this.#activate(was ? Math.max(0, items.map(keyOf).indexOf(keyOf(was))) : 0);
  }

  #activate(index: number) {
    this.#active = index;
    this.#field.removeAttribute("aria-activedescendant");
    for (const [i, option] of [...this.element.children].entries()) {
      option.ariaSelected = String(i === index);
      if (i !== index) continue;
      this.#field.setAttribute("aria-activedescendant", option.id);
      option.scrollIntoView({ block: "nearest" });
    }
  }

  /** Takes the arrow keys and those that choose, and reports whether it took this one. */
  handle(event: KeyboardEvent, ...choosing: string[]) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!this.open || event.isComposing || (!step && !choosing.includes(event.key))) return false;
    event.preventDefault();
    if (step) this.#activate((this.#active + step + this.#items.length) % this.#items.length);
    else this.#options.choose(this.#items[this.#active]);
    return true;
  }
}
