// Tokens, agents and contexts by the names that people gave them. An approver can look none up, and follow no link.

import type { ContextInfo, Person, Project, Source, Token } from "itx";
import { list } from "../api/rest.ts";
import type { Scope } from "../place.ts";
import { roleOf } from "../signin.ts";
import { mono } from "../ui/code.ts";
import { type Child, el, fill, h } from "../ui/dom.ts";
import { capitalized } from "../ui/format.ts";
import { strong } from "../ui/parts.ts";

export const isOwner = ({ caller }: Scope) => caller.kind !== "approver";

/** A link to another page, for those who have that page. */
export const pageLink = (scope: Scope, page: string, item: string, ...text: Child[]) =>
  isOwner(scope) ? h("a", { href: scope.link(page, item) }, text) : el("span", text);

/** Shows some text now, and better text if a lookup succeeds. */
export function lookedUp(scope: Scope, now: Child, lookUp: () => Promise<Child>) {
  const element = el("span", now);
  if (isOwner(scope)) {
    lookUp().then(
      (found) => found && fill(element, found),
      () => {},
    );
  }
  return element;
}

/**
 * Returns a function that gives a project's list by id. It reads the list again only for an id that it lacks, and
 * then once for all who ask together.
 */
function directory<T extends { id: string }>(read: (scope: Scope) => Promise<T[]>) {
  const lists = new WeakMap<Project, { at: number; byId: Promise<Map<string, T>> }>();
  return async (scope: Scope, id: string) => {
    const asked = Date.now();
    const known = await lists.get(scope.project)?.byId.catch(() => undefined);
    if (known?.has(id)) return known;
    let latest = lists.get(scope.project);
    if (!latest || latest.at < asked) {
      latest = { at: Date.now(), byId: read(scope).then((all) => new Map(all.map((item) => [item.id, item]))) };
      lists.set(scope.project, latest);
    }
    return latest.byId;
  };
}

/** Returns the live tokens that reach a project: its own, and those of several projects. */
export async function tokensOf({ url }: Scope) {
  return (await Promise.all([false, true].map((global) => list<Token>(`${url}/tokens`, "tokens", { global })))).flat();
}

export const nameOfPerson = ({ email, group }: Person) => email ?? group ?? "";

const holders = directory(async (scope) => {
  const [tokens, people] = await Promise.all([tokensOf(scope), list<Person>(`${scope.url}/people`, "people")]);
  return [...tokens, ...people.map((person) => ({ id: person.id, name: nameOfPerson(person) }))];
});

/** The name of the token or the person that has an id. */
export const holderName = (scope: Scope, id: string) =>
  lookedUp(scope, mono(id), async () => {
    const name = (await holders(scope, id)).get(id)?.name;
    return name && h("strong", { title: id }, name);
  });

const contexts = directory(({ url }) => list<ContextInfo>(`${url}/contexts`, "contexts"));

/** An agent's path, without the ids of contexts and the part that all agents share. */
export const agentName = (path: string) => path.replace(/^(\/contexts\/[^/]+)*\/(agents\/)?/, "");

/** An agent's context is named by the agent's path. */
export const isAgentsContext = (name: string) => name.startsWith("/");

/** A context's name, after those of the contexts above it. */
function labelOf(all: Map<string, ContextInfo>, id: string) {
  const { name = id, parent } = all.get(id) as ContextInfo;
  const names = [isAgentsContext(name) ? `agent ${agentName(name)}` : name];
  for (let at = all.get(parent); at; at = all.get(at.parent))
    if (at.name && !isAgentsContext(at.name)) names.unshift(at.name);
  return names.join(" / ");
}

export function contextLink(scope: Scope, id: string) {
  if (id === scope.project.id) return pageLink(scope, "contexts", "", "The project");
  return lookedUp(scope, mono(id), async () => {
    const all = await contexts(scope, id);
    return all.has(id) && pageLink(scope, "contexts", id, labelOf(all, id));
  });
}

/** An agent's path, with the name of the context that it lies under in place of that context's base. */
export function agentPlace(scope: Scope, path: string) {
  const id = path.match(/^(?:\/contexts\/([^/]+))+\//)?.[1];
  if (!id) return path;
  return lookedUp(scope, path, async () => {
    const all = await contexts(scope, id);
    return all.has(id) && `${labelOf(all, id)} / ${agentName(path)}`;
  });
}

/** Returns the project's contexts that have a name, as the options of a field. */
export async function contextOptions({ url }: Scope) {
  const all = new Map((await list<ContextInfo>(`${url}/contexts`, "contexts")).map((info) => [info.id, info]));
  return Object.fromEntries(
    [...all.values()]
      .filter(({ name }) => name)
      .map(({ id }) => [id, labelOf(all, id)])
      .sort(([, a], [, b]) => a.localeCompare(b)),
  );
}

export const agentLink = (scope: Scope, path: string) =>
  pageLink(scope, "agents", path, h("strong", { title: path }, agentName(path)));

/** Who did something, as the start of a sentence. */
export function actor(scope: Scope, source: Source): Child {
  const { kind, tokenId, person, agent } = source;
  if (agent) return ["The agent ", agentLink(scope, agent)];
  if (person) return [strong(person), kind === "confined" && tokenId && [", through ", holderName(scope, tokenId)]];
  if (kind === "confined") return tokenId ? ["The token ", holderName(scope, tokenId)] : "A script";
  const role = capitalized(roleOf(source));
  return [role, tokenId && [", with the token ", holderName(scope, tokenId)]];
}
