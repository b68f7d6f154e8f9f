// Just enough reading of TypeScript to find brackets and statements.

import { revive } from "./revive.ts";

const LITERAL =
  /\/\/.*|\/\*[\s\S]*?(?:\*\/|$)|"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|`(?:[^`\\]|\\[\s\S])*`?|(?<=(?:^|[(,=:[!&|?{;]|=>|\breturn)\s{0,8})\/(?:[^/\\\n[]|\\.|\[(?:[^\]\\\n]|\\.)*\])+\//g;

/** Returns code of the same length, in which each comment is spaces and each literal is quotation marks. */
export const mask = (code: string) =>
  code.replace(LITERAL, (literal) => (/^\/[/*]/.test(literal) ? " " : '"').repeat(literal.length));

/** Blanks all that lies inside the brackets of masked code, and says how many are left open. */
export function outline(masked: string) {
  let depth = 0;
  const text = masked.replace(/[\s\S]/g, (character) => {
    if (")]}".includes(character)) depth--;
    const shown = depth > 0 ? " " : character;
    if ("([{".includes(character)) depth++;
    return shown;
  });
  return { text, depth };
}

export const isUnfinished = (code: string) => outline(mask(code)).depth > 0;

const SCRIPT =
  /^\s*(async\s*)?(\(\s*\)|\(?\s*itx\b[^)=]*\)?)\s*(:[^=]+)?=>|^\s*(import\s|(async\s+)?function\s*\()|\bexport\s+default\b/;
const STATEMENT =
  /^(const|let|var|using|await\s+using|if|else|for|while|do|switch|try|catch|finally|throw|return|class|(async\s+)?function|interface|enum|type\s+\w+|break|continue)\b/;
/** Where a statement ends: a semicolon, a line that is complete before one that does not go on with it, or a block before a word. */
const BORDER =
  /;|(?<=(?:[\w$")\]}]|\+\+|--) *)\n(?!\s*[-+*/%.?:&|,=<>^])|(?<=\}) +(?=(?!as\b|satisfies\b|in\b|instanceof\b|of\b)[\w$"])/g;

/**
 * Returns the script that an entry stands for: itself if it is one, and else one that returns its last expression.
 * In that one, `_` is the result before.
 */
export function scriptOf(entry: string, before: unknown, context: string) {
  const masked = mask(entry);
  if (SCRIPT.test(masked)) return { code: entry };
  const top = outline(masked).text.replace(/[\s;]+$/, "");
  const starts = [0, ...[...top.matchAll(BORDER)].map(({ index }) => index + 1)];
  const start = starts.at(-1) as number;
  const last = top.slice(start).trim();
  const governed = /\b(else|(if|for|while)\s*\(\s*\))\s*$/.test(top.slice(0, start));
  const body =
    !last || governed || STATEMENT.test(last)
      ? entry
      : `${entry.slice(0, start)};return (${entry.slice(start, top.length)});`;
  // It starts on the first line, so that an error's line is the entry's.
  if (!/(?<![\w$])_(?![\w$])/.test(entry)) return { code: `async (itx) => { ${body}\n}` };
  const reviver = `function last$() { return (${revive})(vars._, itx, vars.context) }`;
  return { code: `async (itx) => { const _ = last$(); { ${body}\n} ${reviver} }`, vars: { _: before, context } };
}
