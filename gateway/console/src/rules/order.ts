// Which rules are never reached, since one before them matches all that they do.

import type { Rule } from "itx";

type Match = Rule["match"];

function hostCovers(wide: string, narrow: string) {
  const parts = (pattern: string) =>
    pattern
      .toLowerCase()
      .match(/^(\[.*\]|[^:]*):(\d+)$/)
      ?.slice(1) ?? [pattern.toLowerCase()];
  const [[name, port], [otherName, otherPort]] = [parts(wide), parts(narrow)];
  return (
    (!port || port === otherPort) && (name.startsWith("*") ? otherName.endsWith(name.slice(1)) : name === otherName)
  );
}

/** An absent list matches anything. */
const listCovers = (
  wide: string[] | undefined,
  narrow: string[] | undefined,
  covers: (a: string, b: string) => boolean,
) => !wide || Boolean(narrow?.every((item) => wide.some((other) => covers(other, item))));

/** A server may read a path with escapes, parameters or dot segments as one that lies elsewhere. */
const prefixCovers = (wide = "/", narrow = "/") =>
  wide === "/" || wide === narrow || (narrow.startsWith(wide) && !/[%\\;]|\/[./]/.test(narrow));

/** Reports whether one match is sure to take every request that another does. */
const covers = (wide: Match, narrow: Match) =>
  listCovers(wide.hosts, narrow.hosts ?? ["*"], hostCovers) &&
  listCovers(wide.methods, narrow.methods, (a, b) => a.toUpperCase() === b.toUpperCase()) &&
  listCovers(wide.secrets, narrow.secrets, (a, b) => a === b) &&
  prefixCovers(wide.pathPrefix, narrow.pathPrefix);

export const matchesAll = ({ match }: Rule) => covers(match, {});

/** Returns the first rule that takes every request from the one at an index. */
export const eclipsing = (rules: Rule[], index: number) =>
  rules.find(({ match }, i) => i < index && covers(match, rules[index].match));
