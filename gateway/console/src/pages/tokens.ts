import type { Token } from "itx";
import { poll } from "../api/live.ts";
import { list, post, remove } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { code, mono } from "../ui/code.ts";
import { ask, showDialog } from "../ui/dialog.ts";
import { h } from "../ui/dom.ts";
import { when } from "../ui/format.ts";
import { badge, empty, heading, muted, primary, rowActions, table } from "../ui/parts.ts";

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
    h("p.muted", null, "It is not shown again."),
    code(token, { plain: true }),
    h("div.actions", null, h("button.primary", { onclick: () => dialog.close() }, "Done")),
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
          hint: "For a confined token: an id, or the name of a child of the project. Without one it gets a new context.",
        },
        life: { label: "Lasts", options: LIVES, value: String(30 * DAY) },
      },
      verb: "Make the token",
      async submit({ name, role, context, life }) {
        if (context && role !== "confined") throw new Error("Only a confined token has a context.");
        const { token } = await post<{ token: string }>(`${url}/tokens`, {
          name,
          role: role === "approver" ? role : undefined,
          context: role === "confined" ? context || project.id : undefined,
          ttlSeconds: Number(life) || undefined,
        });
        reveal(token);
        refresh();
      },
    });

  const revoke = ({ id, name }: Token) =>
    ask(
      "Revoke the token?",
      [
        "All that uses ",
        mono(name ?? id),
        " stops within 5 seconds.",
        id === caller.tokenId && " You are signed in with it.",
      ],
      { verb: "Revoke", danger: true, submit: () => remove(`${url}/tokens/${id}`).then(refresh) },
    );

  const tokens = table<Token>(
    {
      Name: ({ id, name }) => [
        h("div.line", null, h("strong", null, name ?? "Unnamed"), id === caller.tokenId && badge("you", "info")),
        muted(mono(id)),
      ],
      Role: ({ kind, context }) => [
        badge(kind),
        context && [" ", h("a", { href: link("contexts", context) }, "its context")],
      ],
      Made: ({ createdAt }) => when(createdAt),
      Expires: ({ expiresAt }) => (expiresAt ? when(expiresAt) : muted("never")),
      Actions: (token) => rowActions(h("button.quiet", { onclick: () => revoke(token) }, "Revoke")),
    },
    ({ id }) => id,
    empty(
      "tokens",
      "No tokens yet",
      "Make a confined one for an agent or an MCP client, or an approver's for a colleague.",
    ),
  );
  const read = async () =>
    (await list<Token>(`${url}/tokens`, "tokens")).sort((a, b) => Date.parse(b.createdAt) - Date.parse(a.createdAt));
  const refresh: () => void = poll(signal, read, tokens);
  return h(
    "div.page",
    null,
    heading("Tokens", "What programs and people present to reach this project.", primary("Make a token", create)),
    tokens.element,
  );
}
