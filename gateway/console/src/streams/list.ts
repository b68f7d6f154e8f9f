import { eachFrame, el, fill, h, newId, sync } from "../ui/dom.ts";
import type { Log, Row } from "./log.ts";

const ROW_HEIGHT = 28;
/** Browsers cap an element's height. A longer list scrolls faster in place of growing. */
const MAX_HEIGHT = 8_000_000;
const SPARE_ROWS = 15;

const clock = new Intl.DateTimeFormat(undefined, {
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
});
const dated = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

/** Types differ at their ends, so it is the start of a long one that is cut. */
const typeCell = (type = "") =>
  h("span.type", { title: type }, el("bdi", type.replace(/^events\.iterate\.com\//, "…/")));

/** The events of a log. It has elements only for the rows in view, and stays at the end until the reader leaves it. */
export class EventList extends HTMLElement {
  /** Called with the offset of the row that is chosen. */
  onchoose = (_offset: number) => {};
  /** Called after each drawing. */
  ondraw = () => {};
  following = true;

  #log?: Log;
  #chosen = -1;
  /** How many rows the track stands for, and the index of the one at the top, with a fraction. */
  #length = 0;
  #first = 0;
  #lastTop = 0;
  readonly #id = newId();
  readonly #rows = h("div.window");
  readonly #track = el("div.track", this.#rows);
  readonly #soon = eachFrame(() => this.#draw());
  readonly #resizes = new ResizeObserver(this.#soon);

  connectedCallback() {
    Object.assign(this, { className: "framed", role: "listbox", ariaLabel: "Events", tabIndex: 0 });
    fill(this, this.#track);
    this.#resizes.observe(this);
    this.onkeydown = (event) => this.#onKey(event);
    this.onscroll = this.#soon;
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
  }

  show(log: Log) {
    [this.#log, this.#chosen] = [log, -1];
    log.onchange = this.#soon;
    this.follow();
  }

  follow() {
    [this.following, this.#lastTop] = [true, this.scrollTop];
    this.#soon();
  }

  /** Chooses a row and brings it into view, or with -1 chooses none. */
  choose(index: number) {
    this.#chosen = index;
    if (this.#log && index >= 0) {
      this.following = false;
      this.onchoose(this.#log.offsetAt(index));
      this.#placeAt(Math.min(Math.max(this.#first, index + 1 - this.#inView), index));
    }
    this.#soon();
  }

  get #range() {
    return Math.max(0, this.scrollHeight - this.clientHeight);
  }

  get #inView() {
    return this.clientHeight / ROW_HEIGHT;
  }

  get #lastFirst() {
    return Math.max(0, this.#length - this.#inView);
  }

  #placeAt(first: number) {
    this.#first = Math.min(first, this.#lastFirst);
    this.scrollTop = this.#first && (this.#first / this.#lastFirst) * this.#range;
    this.#lastTop = this.scrollTop;
  }

  /** Takes in what the reader has scrolled, and then what the log has gained. */
  #settle(length: number) {
    if (this.scrollTop !== this.#lastTop) {
      this.following = this.scrollTop >= this.#range - 2;
      this.#first = this.#range && (this.scrollTop / this.#range) * this.#lastFirst;
      this.#lastTop = this.scrollTop;
    }
    const rescaled = length !== this.#length && length * ROW_HEIGHT > MAX_HEIGHT;
    this.#length = length;
    this.#track.style.height = `${Math.min(length * ROW_HEIGHT, MAX_HEIGHT)}px`;
    if (this.following || rescaled) this.#placeAt(this.following ? length : this.#first);
  }

  #onKey(event: KeyboardEvent) {
    const [page, length] = [Math.floor(this.#inView), this.#log?.length ?? 0];
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -length, End: length }[event.key];
    if (!step) return;
    event.preventDefault();
    const from = this.#chosen >= 0 ? this.#chosen : Math.min(Math.floor(this.#first + this.#inView), length);
    this.choose(Math.max(0, Math.min(from + step, length - 1)));
    if (event.key === "End") this.follow();
  }

  #draw() {
    const log = this.#log;
    if (!log || !this.isConnected) return;
    this.#settle(log.length);
    const first = this.#first;
    const from = Math.max(0, Math.floor(first) - SPARE_ROWS);
    const length = Math.max(0, Math.min(log.length - from, Math.ceil(this.#inView) + 2 * SPARE_ROWS));
    this.#rows.style.top = `${this.scrollTop - (first - from) * ROW_HEIGHT}px`;
    const shown = Array.from({ length }, (_, i) => from + i).map((index) => ({
      index,
      offset: log.offsetAt(index),
      row: log.at(index),
      chosen: index === this.#chosen,
    }));
    sync(
      this.#rows,
      shown,
      ({ offset }) => String(offset),
      (item) => this.#row(item),
    );
    if (shown.some(({ chosen }) => chosen)) this.setAttribute("aria-activedescendant", `${this.#id}-${this.#chosen}`);
    else this.removeAttribute("aria-activedescendant");
    this.ondraw();
  }

  #row({ index, offset, row, chosen }: { index: number; offset: number; row?: Row; chosen: boolean }) {
    const at = row?.createdAt ? new Date(row.createdAt) : undefined;
    return h(
      "div",
      {
        role: "option",
        id: `${this.#id}-${index}`,
        "aria-selected": String(chosen),
        "aria-posinset": index + 1,
        "aria-setsize": -1,
        // A row that is moving would not get the click.
        onpointerdown: ({ pointerType }) => pointerType === "mouse" && this.choose(index),
        onclick: () => this.#chosen !== index && this.choose(index),
      },
      el("span.offset", offset),
      el("span.time", at && (Date.now() - at.getTime() < 86_400_000 ? clock : dated).format(at)),
      typeCell(row?.type),
      el("span.gist", row?.gist),
    );
  }
}

customElements.define("itx-event-list", EventList);
