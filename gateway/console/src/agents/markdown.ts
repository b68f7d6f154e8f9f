// A model's text. The server parses it, and this file only draws the nodes.

import { isTransient } from "itx/src/errors.js";
import { sleep } from "itx/src/sleep.js";
import { post } from "../api/rest.ts";
import { code, exact } from "../ui/code.ts";
import { type Child, el, fill, h, sync } from "../ui/dom.ts";

interface Part {
  kind: string;
  text?: string;
  url?: string;
  number?: number;
  align?: string;
  children?: Part[];
}

/** The kinds that are drawn as the element of the same name. */
const ELEMENTS = new Set(["p", "blockquote", "ul", "li", "hr", "tr", "th", "td", "strong", "em", "del"]);
/** The characters of one request, unless a single text has more. In UTF-8 they are within the server's limit. */
const BATCH = 200_000;
/** The pause between requests, which bounds what a streaming text costs. */
const PAUSE_MS = 120;

function draw({ kind, text = "", url, number = 0, align, children = [] }: Part): Child {
  const inner = children.map(draw);
  switch (kind) {
    case "a":
      return h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, url);
    case "code":
      return el("code", exact(text));
    case "pre":
      return code(text);
    case "h": // Whatever its level, it lies directly under the page's own headings.
      return h("h3", { "data-level": number }, inner);
    case "ol":
      return h("ol", { start: number }, inner);
    case "table":
      return h("div.grid", { tabindex: 0 }, el("table", el("tbody", inner)));
    default:
      return ELEMENTS.has(kind) ? h(kind, { "data-align": align }, inner) : [text, inner];
  }
}

/** A block that has not changed keeps its element, so a text can be selected while it grows. */
function drawInto(element: Element, parts: Part[]) {
  sync(
    element,
    [...parts.entries()],
    ([index]) => String(index),
    ([, part]) => el("div.contents", draw(part)),
  );
}

/** Draws Markdown into elements. It has one request open at a time, with all the texts that wait. */
export class Markdown {
  readonly #url: string;
  readonly #signal: AbortSignal;
  readonly #waiting = new Map<Element, string>();
  #working = false;

  constructor(contextUrl: string, signal: AbortSignal) {
    [this.#url, this.#signal] = [`${contextUrl}/markdown:parse`, signal];
  }

  /** Makes an element show a text. Until the first one has been parsed, that is as it was written. */
  show(element: Element, text: string) {
    if (!element.querySelector(":scope > .contents")) fill(element, text && el("p.source", text));
    this.#waiting.set(element, text);
    if (!this.#working) this.#work();
    return element;
  }

  async #work() {
    this.#working = true;
    await sleep(0, this.#signal); // The events that came with this one have texts too.
    while (this.#waiting.size > 0 && !this.#signal.aborted) {
      const batch = this.#nextBatch();
      try {
        const { trees } = await post<{ trees: Part[][] }>(this.#url, { texts: [...batch.values()] }, this.#signal);
        for (const [i, element] of [...batch.keys()].entries()) drawInto(element, trees[i]);
      } catch (error) {
        for (const [element, text] of batch) fill(element, el("p.prose", text));
        if (isTransient(error)) {
          await sleep(2000, this.#signal);
          continue;
        }
      }
      for (const [element, text] of batch) if (this.#waiting.get(element) === text) this.#waiting.delete(element);
      await sleep(PAUSE_MS, this.#signal);
    }
    this.#working = false;
  }

  /** The latest texts come first, since they are the ones in view. */
  #nextBatch() {
    const batch = new Map<Element, string>();
    let size = 0;
    for (const [element, text] of [...this.#waiting].reverse().slice(0, 1000)) {
      size += text.length;
      if (size > BATCH && batch.size > 0) break;
      batch.set(element, text);
    }
    return batch;
  }
}
