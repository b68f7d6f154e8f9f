// Changes to one rule that leave the others as someone else may have saved them. Each can be made twice.

import type { Rule } from "itx";
import { hasCode } from "itx/src/errors.js";
import { get, post } from "../api/rest.ts";
import { matchesAll } from "./order.ts";

type Edit = (rules: Rule[]) => Rule[];

const TRIES = 4;

export const readRules = (url: string) => get<{ rules: Rule[]; revision: string }>(`${url}/rules`);

/** Applies an edit to the list as it is now, and again if another save comes between. */
export async function changeRules(url: string, edit: Edit, signal?: AbortSignal) {
  for (let tries = 1; ; tries++) {
    const { rules, revision } = await readRules(url);
    try {
      return await post(`${url}/rules`, { rules: edit(rules), ifMatch: revision }, signal);
    } catch (error) {
      if (tries === TRIES || !hasCode(error, "CONFLICT")) throw error;
    }
  }
}

/** The server leaves out what is empty. */
function canonical({ key, verdict, match, timeoutMs, approvers, idempotencyHeader }: Rule) {
  const { hosts, methods, pathPrefix, secrets } = match;
  const fields = [key, verdict, hosts, methods, pathPrefix, secrets, timeoutMs || "", approvers, idempotencyHeader];
  return JSON.stringify(fields.map((field) => String(field ?? "")));
}

const has = (rules: Rule[], rule: Rule) => rules.some((other) => canonical(other) === canonical(rule));

function indexOf(rules: Rule[], key: string) {
  const index = rules.findIndex((rule) => rule.key === key);
  if (index < 0) throw new Error(`The rule ${key} has been removed meanwhile. Nothing was saved.`);
  return index;
}

function indexOfUnchanged(rules: Rule[], seen: Rule) {
  const index = indexOf(rules, seen.key);
  if (!has(rules, seen)) throw new Error(`Someone has changed the rule ${seen.key} meanwhile. Nothing was saved.`);
  return index;
}

/** Saves a rule in place of the one that was seen. A new one goes before any that matches every request. */
export const saving =
  (rule: Rule, seen?: Rule): Edit =>
  (rules) => {
    const isNew = rule.key !== seen?.key;
    const replaced = !isNew || !rules.some(({ key }) => key === seen?.key);
    if (replaced && has(rules, rule)) return rules;
    if (isNew && rules.some(({ key }) => key === rule.key))
      throw new Error(`There is a rule named ${rule.key} already.`);
    if (seen) return rules.with(indexOfUnchanged(rules, seen), rule);
    const last = rules.findIndex(matchesAll);
    return rules.toSpliced(last < 0 ? rules.length : last, 0, rule);
  };

export const deleting =
  (seen: Rule): Edit =>
  (rules) =>
    rules.some(({ key }) => key === seen.key) ? rules.toSpliced(indexOfUnchanged(rules, seen), 1) : rules;

/** Puts a rule just before or just after another. */
export const moving =
  (key: string, side: "before" | "after", neighbour: string): Edit =>
  (rules) => {
    const others = rules.filter((rule) => rule.key !== key);
    return others.toSpliced(indexOf(others, neighbour) + Number(side === "after"), 0, rules[indexOf(rules, key)]);
  };
