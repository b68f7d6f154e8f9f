// JSON as it was written. Parsing loses the spelling of numbers and the order of some keys, so the text is kept too.

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s"{}[\],:]+/g;
/** Deeper values are set in no further. */
const MAX_INDENT = 40;

const { rawJSON, isRawJSON } = JSON as { rawJSON?(text: string): unknown; isRawJSON?(value: unknown): boolean };

/** The text of each object and array that [parse] made, where JSON.stringify would write another. */
const sources = new WeakMap<object, string>();

const opens = (token: string) => token === "{" || token === "[";
const closes = (token: string) => token === "}" || token === "]";
const isContainer = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !isRawJSON?.(value);

/** JSON text that [stringify] writes as it is. */
export class Written {
  readonly text: string;

  /** Throws unless the text is JSON. */
  constructor(text: string) {
    JSON.parse(text);
    this.text = text;
  }
}

/** Parses JSON. A number that a double cannot hold becomes raw JSON, which keeps its digits. */
function parseValue(text: string) {
  const tooLong = /\d{16}|[\d.]{17}|\de[+-]?\d{3}/i;
  if (!rawJSON || !tooLong.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source = "" }: { source?: string } = {}) =>
    typeof value === "number" && String(value) !== source && tooLong.test(source) ? rawJSON(source) : value,
  );
}

function keepSources(text: string, root: unknown) {
  const open: { value: unknown; start: number; key: string | number }[] = [{ value: [root], start: 0, key: 0 }];
  let last = "";
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    const top = open[open.length - 1];
    if (opens(token)) open.push({ value: isContainer(top.value) && top.value[top.key], start: index, key: 0 });
    else if (closes(token)) {
      if (isContainer(top.value)) sources.set(top.value, text.slice(top.start, index + 1));
      open.pop();
    } else if (token === ":") top.key = JSON.parse(last);
    else if (token === "," && typeof top.key === "number") top.key++;
    last = token;
  }
}

/** Parses JSON so that [stringify] writes any object or array in it as it came. */
export function parse(text: string) {
  const value = parseValue(text);
  if (JSON.stringify(value) !== text) keepSources(text, value);
  return value;
}

/** JSON.stringify, but what came from [parse] and has not been changed since is as it was written. */
export function stringify(value: unknown): string | undefined {
  if (value instanceof Written) return value.text;
  if (!isContainer(value) || typeof value.toJSON === "function") return JSON.stringify(value);
  const source = sources.get(value);
  if (source && JSON.stringify(parseValue(source)) === JSON.stringify(value)) return source;
  if (Array.isArray(value)) return `[${value.map((item) => stringify(item) ?? "null")}]`;
  const members = Object.entries(value).map(([key, member]) => [JSON.stringify(key), stringify(member)]);
  return `{${members.filter(([, text]) => text).map((member) => member.join(":"))}}`;
}

/** Returns the text of each member of a JSON object. Unlike [stringify], it has the spelling of a lone number. */
export function membersOf(text: string) {
  const members = new Map<string, string>();
  let [depth, last, key, start] = [0, "", "", 0];
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    if (depth === 1 && token === ":") [key, start] = [JSON.parse(last), index + 1];
    else if (depth === 1 && start && (token === "," || token === "}"))
      members.set(key, text.slice(start, index).trim());
    depth += Number(opens(token)) - Number(closes(token));
    last = token;
  }
  return members;
}

/** Returns JSON with no white space between its tokens. */
export const compact = (text: string) => text.match(TOKEN)?.join("") ?? "";

/** Returns JSON with each member on a line of its own. Only white space changes. */
export function indent(text: string) {
  let [out, depth, last] = ["", 0, ""];
  for (const [token] of text.matchAll(TOKEN)) {
    if (closes(token)) depth--;
    if (opens(last) !== closes(token) || last === ",") out += `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
    out += token === ":" ? ": " : token;
    if (opens(token)) depth++;
    last = token;
  }
  return out;
}
