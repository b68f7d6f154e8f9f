import type { Token } from "itx";
import { list, post, remove } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { code, mono } from "../ui/code.ts";
import { ask, confirmFirst, showDialog } from "../ui/dialog.ts";
import { el, h } from "../ui/dom.ts";
import { when } from "../ui/format.ts";
import { addButton, badge, empty, muted, page, quietButton, strong } from "../ui/parts.ts";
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

  function revoke({ id, name }: Token) {
    const own = id === caller.tokenId && " You are signed in with it.";
    const about = ["All that uses ", mono(name ?? id), " stops within 5 seconds.", own];
    confirmFirst("Revoke the token?", about, "Revoke", () => remove(`${url}/tokens/${id}`).then(refresh));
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
      Actions: (token) => quietButton("Revoke", () => revoke(token)),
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
