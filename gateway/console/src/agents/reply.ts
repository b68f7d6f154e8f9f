import { code } from "../ui/code.ts";
import { type Child, el, fill, h } from "../ui/dom.ts";
import type { Markdown } from "./markdown.ts";

/** Returns the script in a tool's arguments, of which only the start has come. */
function codeSoFar(json: string) {
  const literal = json.match(/"code"\s*:\s*("(?:[^"\\\n]|\\["\\/bfnrt]|\\u[\da-fA-F]{4})*)/)?.[1];
  try {
    return literal ? (JSON.parse(`${literal}"`) as string) : "";
  } catch {
    return json;
  }
}

/** A model's reply, which stays in one place from its first word on, however it ends. */
export class Reply {
  readonly #markdown: Markdown;
  readonly #text = h("div.markdown");
  readonly #script = h("div.contents");
  readonly element = h("div.said", { hidden: true, "aria-busy": "true" }, this.#text, this.#script);
  /** What has streamed since the request began. */
  readonly streamed = { text: "", code: "" };
  /** What the journal has. A reply that was cut off by its length comes in several requests. */
  #settled = "";
  #drawn = "";

  constructor(markdown: Markdown) {
    this.#markdown = markdown;
  }

  get text() {
    return this.#settled + this.streamed.text;
  }

  draw() {
    const [text, script] = [this.text, codeSoFar(this.streamed.code)];
    if (text !== this.#drawn) this.#markdown.show(this.#text, text);
    this.#drawn = text;
    fill(this.#script, script && code(script));
    this.element.hidden = !text.trim() && !script;
  }

  /** Puts what the journal has in place of what has streamed. */
  settle(text = "") {
    this.#settled += text;
    Object.assign(this.streamed, { text: "", code: "" });
    this.draw();
  }

  /** Ends it, with something to show below it. */
  end(...footer: Child[]) {
    this.draw();
    this.element.ariaBusy = null;
    if (footer.length > 0) this.element.append(el("div.about.line.muted", footer));
  }
}
