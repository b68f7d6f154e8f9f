// Finding text in events, whether it was typed or copied from where the console shows one.

const ESCAPES: Record<string, string> = { n: "\n", r: "\r", t: "\t" };

const unescaped = (text: string) =>
  text.replace(/\\(?:u([\da-f]{4})|(["\\/nrt]))/gi, (_, hex, character) =>
    hex ? String.fromCharCode(Number.parseInt(hex, 16)) : (ESCAPES[character] ?? character),
  );

/** Takes out what differs between two layouts of the same JSON. */
const normal = (text: string) =>
  text
    .toLowerCase()
    .replace(/\s+/g, " ")
    .replace(/ ?([{}[\],:]) ?/g, "$1");

const spellings = (text: string) => (text.includes("\\") ? [text, unescaped(text)] : [text]).map(normal);

/** Every event has these, so a few characters of one would find nearly all. */
const STAMPS = ["offset", "createdAt", "path"];

/** Returns the test of whether an event has a text. It takes the event's JSON and that of each member. */
export function finder(text: string) {
  const wanted = spellings(text);
  const has = (json: string) => spellings(json).some((found) => wanted.some((one) => found.includes(one)));
  // Text with a quote is a piece of JSON, which may name members and run across them.
  if (text.includes('"')) return has;
  return (_: string, members: Map<string, string>) =>
    [...members].some(([name, json]) => (STAMPS.includes(name) ? json === `"${text}"` : has(json)));
}
