import { compact, indent, stringify } from "../api/json.ts";
import { type Child, el, escaped, fill, h } from "./dom.ts";
import { number } from "./format.ts";
import { copyButton } from "./parts.ts";

const INVISIBLE = /(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu;
const TOKEN =
  /(\/\/.*|\/\*[\s\S]*?\*\/)|("(?:[^"\\\n]|\\.)*")(?=:)|("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`(?:[^`\\]|\\.)*`)|(\b(?:\d[\d._e+-]*|true|false|null|undefined)\b)|\b(async|await|const|let|return|if|else|for|of|while|try|catch|throw|new|function|export|default|interface|type|using)\b/g;
const TOKEN_CLASSES = ["comment", "key", "string", "literal", "keyword"];
/** A longer text is shown in full only on request, and with no colours. */
const LONG = 30_000;

/** Returns text in which each character that cannot be seen is an escape that can. */
export function exact(text: string): Child[] {
  const parts: Child[] = [];
  let from = 0;
  for (const { 0: character, index } of text.matchAll(INVISIBLE)) {
    const spelled = character === "\r" ? "\\r" : escaped(character);
    parts.push(text.slice(from, index), parts.length < 2000 ? el("span.escape", spelled) : spelled);
    from = index + character.length;
  }
  return [...parts, text.slice(from)];
}

function coloured(text: string): Child[] {
  const parts: Child[] = [];
  let from = 0;
  for (const match of text.matchAll(TOKEN)) {
    const kind = TOKEN_CLASSES[match.slice(1).findIndex(Boolean)];
    parts.push(exact(text.slice(from, match.index)), el(`span.${kind}`, exact(match[0])));
    from = match.index + match[0].length;
  }
  return [...parts, exact(text.slice(from))];
}

/** A block of code or data, character for character. */
export function code(text: string, options: { plain?: boolean; bare?: boolean } = {}) {
  const pre = el("pre", options.plain || text.length > LONG ? exact(text.slice(0, LONG)) : coloured(text));
  const more = el("button.more", `Show the other ${number(text.length - LONG)} characters`);
  more.onclick = () => {
    fill(pre, exact(text));
    more.remove();
  };
  return h("div.code.framed", { "data-bare": options.bare }, pre, text.length > LONG && more, copyButton(text));
}

/** JSON text, on one line if it is short, and otherwise with a line for each member. */
export const laidOut = (text: string, options?: { bare?: boolean }) =>
  code(compact(text).length > 60 ? indent(text) : indent(text).replace(/\n */g, " "), options);

/** A value as JSON. What came from the server is as it was written there, but for white space. */
export const json = (value: unknown, options?: { bare?: boolean }) => laidOut(stringify(value) ?? "undefined", options);

export const mono = (text: string) => el("code", exact(text));
