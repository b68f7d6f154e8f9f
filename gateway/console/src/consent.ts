import type { Project } from "itx";
import { contextUrl, get, list, post } from "./api/rest.ts";
import type { Caller } from "./place.ts";
import { frontDoor, nameOf } from "./signin.ts";
import { mono } from "./ui/code.ts";
import { type Field, form } from "./ui/dialog.ts";
import { el, h } from "./ui/dom.ts";
import { failure, strong } from "./ui/parts.ts";

/** What an OAuth client asks for. It has no context if it is `itx login`. */
interface Asked {
  client: string;
  /** The host that serves its metadata, if it has any. */
  publisher?: string;
  redirectUri: string;
  context: string;
  /** Where to go to say no. */
  refuse: string;
}

/** Returns the query of the OAuth request that the page's address holds. */
export const oauthRequest = () => location.hash.match(/^#authorize=(.+)/)?.[1];

async function contextField({ context }: Asked, projects: Project[]): Promise<Field> {
  const project = projects.find(({ id }) => id === context);
  const below = await list<{ id: string; name?: string }>(`${contextUrl(context)}/contexts`, "contexts");
  return {
    label: "Context",
    options: Object.fromEntries([
      [context, project ? `A new context in ${project.slug}` : `The one that it asked for (${context})`],
      ...below.map(({ id, name }) => [id, name ? `${name} (${id})` : id]),
    ]),
    hint: "It can use what that context offers, within its guards. A new one inherits all that the project has.",
  };
}

const projectField = (projects: Project[]): Field => ({
  label: "Project",
  options: Object.fromEntries(projects.map(({ id, slug }) => [id, slug])),
  hint: "It can do all that your role allows there, for 30 days.",
});

function destination(uri: string) {
  const { protocol, host } = new URL(uri);
  if (protocol === "http:") return ["a program on this computer, at ", mono(host)];
  return protocol === "https:" ? mono(host) : ["the app that opens ", mono(`${protocol}//${host}`)];
}

export async function consentPage(query: string, caller: Caller, projects: Project[]) {
  const url = `/oauth/consent?${query}`;
  try {
    const asked = await get<Asked>(url);
    const context = asked.context ? await contextField(asked, projects) : projectField(projects);
    const submit = async (choice: { context: string }) =>
      location.assign((await post<{ redirect: string }>(url, choice)).redirect);
    return frontDoor(
      asked.context ? "Let this client in?" : "Sign the command line in?",
      el(
        "p",
        strong(asked.client || "A client with no name"),
        asked.publisher ? [", from ", mono(asked.publisher), ","] : " (as it calls itself)",
        " asks for a token. The token goes to ",
        destination(asked.redirectUri),
        ".",
      ),
      el("p.muted", `You are signed in as ${nameOf(caller)}. Allow it only if you began this yourself, just now.`),
      form(
        { fields: { context }, verb: "Allow", submit },
        h("button", { type: "button", onclick: () => location.assign(asked.refuse) }, "Deny"),
      ),
    );
  } catch (error) {
    return frontDoor("The client cannot be let in", failure(error), h("a", { href: "/" }, "Go to the console"));
  }
}
