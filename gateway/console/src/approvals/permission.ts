// A permission in words.

import type { Permission } from "itx";
import { contextLink } from "../access/names.ts";
import type { Scope } from "../place.ts";
import { mono } from "../ui/code.ts";
import type { Child } from "../ui/dom.ts";
import { strong } from "../ui/parts.ts";

export type Terms = Omit<Permission, "id" | "createdAt" | "createdBy">;

const all = new Intl.ListFormat("en");

export function whatIsAllowed({ host, methods = [], path = [] }: Terms): Child {
  if (!host) return [path.length === 1 ? "Every operation of " : "Calls of ", mono(path.join("."))];
  const requests = methods.includes("*") ? "Every request" : `${all.format(methods)} requests`;
  return [requests, " to ", host === "*" ? strong("any host") : mono(host)];
}

/** The agents that a permission is limited to, if it is. */
export const agentsOf = ({ channel, template }: Terms) =>
  (channel && `Agents of the channel ${channel}`) || (template && `Agents of the template ${template}`);

export function whoIsAllowed(scope: Scope, terms: Terms): Child {
  const [agents, everywhere] = [agentsOf(terms), terms.context === scope.project.id];
  if (everywhere) return agents || "The whole project";
  return [agents && `${agents} in `, contextLink(scope, terms.context)];
}
