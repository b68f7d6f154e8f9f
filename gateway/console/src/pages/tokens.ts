import type { Token, TokenDetails } from "itx";
import { get, list, post, remove, withQuery } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { code, mono } from "../ui/code.ts";
import { ask, type Field, showDialog } from "../ui/dialog.ts";
import { el, h } from "../ui/dom.ts";
import { when } from "../ui/format.ts";
import { acting, addButton, badge, empty, muted, page, quietButton, strong } from "../ui/parts.ts";
import { liveTable } from "../ui/table.ts";

const DAY = 86_400;
const LIVES = {
  [DAY]: "1 day",
  [7 * DAY]: "7 days",
  [30 * DAY]: "30 days",
  [365 * DAY]: "1 year",
  never: "Until it is revoked",
};
const ROLES = {
  confined: "Confined: one context and its descendants",
  approver: "Approver: only sees and decides approvals",
  member: "Member: all of this project",
};

function reveal(token: string) {
  const dialog = showDialog(
    "Copy the token now",
    el("p.muted", "It is not shown again."),
    code(token, { plain: true }),
    el("div.actions", h("button.primary", { onclick: () => dialog.close() }, "Done")),
  );
}

export function tokensPage({ url, signal, project, caller, link }: Place) {
  const create = () =>
    ask("Make a token", "", {
      fields: {
        name: { label: "Name", required: true, placeholder: "laptop" },
        role: { label: "Role", options: ROLES },
        context: {
          label: "Context",
          hint: "An id, or the name of a child of the project. Without one, a confined token gets a new context, and an approver the whole project.",
        },
        life: { label: "Lasts", options: LIVES, value: String(30 * DAY) },
      },
      verb: "Make the token",
      async submit({ name, role, context, life }) {
        if (context && role === "member") throw new Error("A member has the whole project, and no context.");
        const { token } = await post<{ token: string }>(`${url}/tokens`, {
          name,
          role: role === "approver" ? role : undefined,
          context: role === "confined" ? context || project.id : context || undefined,
          ttlSeconds: Number(life) || undefined,
        });
        reveal(token);
        refresh();
      },
    });

  async function revoke({ id, name, kind }: Token) {
    const { made, installed } = await get<TokenDetails>(`${url}/tokens/${id}`);
    const choice = (label: string, no: string, yes: string): Field => ({ label, options: { false: no, true: yes } });
    const fields: Record<string, Field> = {};
    if (made.tokens + made.links > 0)
      fields.keepTokens = choice(
        `It made ${made.tokens} tokens and ${made.links} links`,
        "End them too",
        "Take them over",
      );
    if (kind === "member" && installed.length > 0)
      fields.installed = choice(`It installed ${installed.length} things`, "Keep them", "Remove them too");
    const own = id === caller.tokenId && " You are signed in with it.";
    const about = ["All that uses ", mono(name ?? id), " stops within 5 seconds.", own];
    const submit = (choices: Record<string, string>) => remove(withQuery(`${url}/tokens/${id}`, choices)).then(refresh);
    ask("Revoke the token?", about, { fields, verb: "Revoke", danger: true, submit });
  }

  const newestFirst = (a: Token, b: Token) => Date.parse(b.createdAt) - Date.parse(a.createdAt);
  const { element, refresh } = liveTable<Token>(signal, {
    read: async () => (await list<Token>(`${url}/tokens`, "tokens")).sort(newestFirst),
    keyOf: ({ id }) => id,
    columns: {
      Name: ({ id, name }) => [
        el("div.line", strong(name ?? "Unnamed"), id === caller.tokenId && badge("you", "info")),
        muted(mono(id)),
      ],
      Role: ({ kind, context }) => [
        badge(kind),
        context && [" ", h("a", { href: link("contexts", context) }, "its context")],
      ],
      Made: ({ createdAt }) => when(createdAt),
      Expires: ({ expiresAt }) => (expiresAt ? when(expiresAt) : muted("never")),
      Actions: (token) =>
        quietButton(
          "Revoke",
          acting(() => revoke(token)),
        ),
    },
    whenEmpty: empty(
      "tokens",
      "No tokens yet",
      "Make a confined one for an agent or an MCP client, or an approver's for a colleague.",
    ),
  });
  const about = "What programs and people present to reach this project.";
  return page("Tokens", about, addButton("Make a token", create), element);
}
