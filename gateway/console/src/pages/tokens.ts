import type { Token } from "itx";
import { issue, LIFE } from "../access/issue.ts";
import { filteredTable } from "../access/listing.ts";
import { agentLink, contextLink, holderName } from "../access/names.ts";
import { confirmRevoke, someOf } from "../access/revoke.ts";
import { contextUrl, list } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { mono } from "../ui/code.ts";
import { ask } from "../ui/dialog.ts";
import { type Child, el, h } from "../ui/dom.ts";
import { when, words } from "../ui/format.ts";
import { acting, addButton, badge, button, choices, empty, muted, page, quietButton, strong } from "../ui/parts.ts";

const GLOBAL = "global";

const ROLES = {
  confined: "Confined: one context and its descendants",
  approver: "Approver: only sees and decides approvals",
  member: "Member: all of this project",
};

/** A token of several projects is kept at "global", and only the admin can revoke it. */
type Listed = Token & { shared: boolean };

async function readTokens(place: Place, expired: boolean): Promise<Listed[]> {
  const { url, project, caller } = place;
  async function readShared() {
    if (caller.kind !== "admin") return expired ? [] : list<Token>(`${url}/tokens`, "tokens", { global: true });
    const all = await list<Token>(`${contextUrl(GLOBAL)}/tokens`, "tokens", { expired });
    return all.filter(({ projects }) => projects.includes(project.id) || projects.includes(GLOBAL));
  }
  const lists = await Promise.all([list<Token>(`${url}/tokens`, "tokens", { expired }), readShared()]);
  return lists
    .flatMap((tokens, i) => tokens.map((token) => ({ ...token, shared: i > 0 })))
    .sort((a, b) => Date.parse(b.createdAt) - Date.parse(a.createdAt));
}

const projectNames = ({ projects }: Place, ids: string[]) =>
  someOf(ids.map((id) => projects.value.find((project) => project.id === id)?.slug ?? id));

function reachOf(place: Place, { shared, projects, agent, context }: Listed): Child {
  if (shared) return [projectNames(place, projects), place.caller.kind !== "admin" && muted(", and perhaps others")];
  if (agent) return ["The agent ", agentLink(place, agent)];
  return context ? contextLink(place, context) : "The whole project";
}

export function tokensPage(place: Place) {
  const { url, signal, project, caller, link } = place;
  const name = { label: "Name", required: true, placeholder: "laptop" };

  const create = () =>
    ask("Make a token", "", {
      fields: {
        name,
        role: { label: "Role", options: ROLES },
        context: {
          label: "Context",
          hint: "An id, or the name of a child of the project. Without one, a confined token gets a new context, and an approver the whole project.",
        },
        life: LIFE,
      },
      verb: "Make the token",
      async submit({ name, role, context, life }, submission) {
        if (context && role === "member") throw new Error("A member has the whole project, and no context.");
        const request = {
          name,
          role: role === "approver" ? role : undefined,
          context: role === "confined" ? context || project.id : context || undefined,
        };
        await issue(url, request, life, submission).then(refresh);
      },
    });

  const createShared = () =>
    ask("Make a token for several projects", "", {
      fields: {
        name,
        role: { label: "Role", options: { "": "Member: all of each project", approver: ROLES.approver } },
        projects: { label: "Projects", required: true, value: project.slug, hint: "Their slugs, with commas between." },
        life: LIFE,
      },
      verb: "Make the token",
      submit: ({ life, projects, ...rest }, submission) =>
        issue(contextUrl(GLOBAL), { ...rest, projects: words(projects) }, life, submission).then(refresh),
    });

  function revoke({ id, name, kind, shared, projects }: Listed): Promise<void> {
    const home = shared ? contextUrl(GLOBAL) : url;
    const own = id === caller.tokenId && strong(" You are signed in with it.");
    const words = {
      verb: "Revoke",
      kind: "token",
      name: name ?? id,
      about: ["All that uses it stops within 5 seconds. Data, contexts, secrets, guards and rules stay.", own],
      losses: [shared && ["Its access to ", projectNames(place, projects)]],
    };
    return confirmRevoke(place, { id, home, role: kind }, { ...words, url: `${home}/tokens/${id}`, done: refresh });
  }

  function actions(token: Listed) {
    const mayRevoke = !token.shared || caller.kind === "admin";
    const runs = ["member", "confined"].includes(token.kind) && link("runs", `token:${token.id}`);
    return [
      runs && h("a.button.quiet", { href: runs }, "Runs"),
      mayRevoke
        ? quietButton(
            "Revoke",
            acting(() => revoke(token)),
          )
        : muted("The admin revokes it"),
    ];
  }

  let expired = false;
  const ages = choices<"live" | "expired">("Show", { live: "Live", expired: "Expired" }, "live", (chosen) => {
    expired = chosen === "expired";
    refresh();
  });
  const { filter, content, refresh } = filteredTable<Listed>(signal, {
    what: "tokens",
    read: () => readTokens(place, expired),
    textsOf: ({ id, name, kind, person }) => [id, name, kind, person],
    keyOf: ({ id }) => id,
    columns: {
      Name: ({ id, name, person }) => [
        el("div.line", strong(name ?? person ?? "Unnamed"), id === caller.tokenId && badge("you", "info")),
        muted(mono(id), name && person && ` · ${person}`),
      ],
      Role: ({ kind }) => badge(kind),
      Reaches: (token) => reachOf(place, token),
      Made: ({ createdAt, maker }) => [
        el("div", when(createdAt)),
        muted("by ", maker ? holderName(place, maker) : "the admin"),
      ],
      Expires: ({ expiresAt }) => (expiresAt ? when(expiresAt) : muted("never")),
      Actions: actions,
    },
    whenEmpty: () =>
      expired
        ? el("p.note", "None has expired.")
        : empty("tokens", "No tokens yet", "Make a confined one for an agent or an MCP client."),
  });
  const buttons = [
    caller.kind === "admin" && button("For several projects…", createShared),
    addButton("Make a token", create),
  ];
  const about = "What programs and people present to reach this project.";
  return page("Tokens", about, buttons, el("div.toolbar", ages, filter), content);
}
