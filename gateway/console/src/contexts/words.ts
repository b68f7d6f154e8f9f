// How the parts of a chain are put in words.

import type { Guard } from "itx";
import { mono } from "../ui/code.ts";
import type { Child } from "../ui/dom.ts";
import { count, duration, joined, number } from "../ui/format.ts";
import { strong } from "../ui/parts.ts";
import { type Answerer, DEFAULTS, type Link } from "./api.ts";
import { unnamed } from "./directory.ts";
import { spell } from "./paths.ts";

const NAMED = 5;

/** Returns how many there are of a kind, and the first few names. It is false if there are none. */
export const some = (kind: string, names: string[]) =>
  names.length > 0 &&
  `${count(names.length, kind)}: ${names.slice(0, NAMED).join(", ")}${names.length > NAMED ? ", …" : ""}`;

export function nameIn(chain: Link[], context: string) {
  if (context === DEFAULTS) return "the defaults";
  return chain.find((link) => link.context === context)?.name ?? unnamed(context);
}

export const naming = (chain: Link[], { context, name }: Answerer): Child => [
  name ? mono(name) : "the remote parent",
  " of ",
  strong(nameIn(chain, context)),
];

export const listPaths = (paths: string[][], between?: string) => joined(paths.map(spell).map(mono), between);

export const describeGate = ({ path = [], condition, limit, after, per }: Guard): Child => [
  mono(spell(path)),
  condition && [" when ", mono(condition)],
  limit && [
    ", past ",
    limit.sum ? [`${number(limit.max)} of `, mono(limit.sum)] : count(limit.max, "call"),
    ` in any ${duration(limit.windowMs)}`,
  ],
  after && [", once ", listPaths(after, " or "), " has been called"],
  per && ", for each child",
];
