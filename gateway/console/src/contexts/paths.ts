// Capabilities' paths as people write them.

const QUOTED = String.raw`"(?:[^"\\]|\\.)*"|'[^']*'`;
const SEGMENT = new RegExp(String.raw`get\((${QUOTED})\)|\[(${QUOTED})\]|\(.*|([^.[(]+)`, "g");
const LISTED_PATH = new RegExp(String.raw`(?:${QUOTED}|[^\s,])+`, "g");

function unquoted(text: string): string {
  try {
    return JSON.parse(text);
  } catch {
    return text.slice(1, -1);
  }
}

/** Reads a path as a script would write it: `itx.streams.get("/x").append(e)`, or just `shop.refund`. */
export function pathOf(text: string) {
  const dotted = text.trim().replace(/^(await\s+)?itx\./, "");
  return [...dotted.matchAll(SEGMENT)].flatMap(([, got, indexed, plain]) =>
    got || indexed ? unquoted(got ?? indexed) : (plain ?? []),
  );
}

/** Reads paths that have commas or white space between them. */
export const pathsOf = (text: string) => (text.match(LISTED_PATH) ?? []).map(pathOf);

/** Writes a path so that [pathOf] reads it back. */
export const spell = (path: string[]) =>
  path
    .map((segment, i) =>
      /^[^\s.,[("']+$/.test(segment) && !(i === 0 && segment === "itx")
        ? `${i > 0 ? "." : ""}${segment}`
        : `[${JSON.stringify(segment)}]`,
    )
    .join("");

export const spellAll = (paths: string[][] = []) => paths.map(spell).join(", ");
