import type { Place } from "../place.ts";
import { addAccount } from "../secrets/accounts.ts";
import type { Labelled } from "../secrets/api.ts";
import { nameCell, ownerCell, stateCell, useCell } from "../secrets/cells.ts";
import { secretsTable } from "../secrets/table.ts";
import { el } from "../ui/dom.ts";
import { clip } from "../ui/format.ts";
import { addButton, empty, muted, page } from "../ui/parts.ts";

const providerCell = ({ account }: Labelled) =>
  account && [el("div", URL.parse(account.authorizeUrl)?.host), muted(clip(account.scopes.join(", "), 120))];

export function accountsPage(place: Place) {
  const { content, refresh } = secretsTable(place, {
    what: "accounts",
    includes: ({ account }) => Boolean(account),
    columns: {
      Account: nameCell,
      "Belongs to": (account) => ownerCell(place, account),
      State: stateCell,
      Provider: providerCell,
      Used: useCell,
    },
    whenEmpty: empty(
      "accounts",
      "No accounts yet",
      "Connect one at an OAuth provider, or mount an MCP server that has a sign-in.",
    ),
  });
  const add = addButton("Connect an account", () => addAccount(place.project, refresh));
  return page(
    "Accounts",
    "A person signs in by a link. The tokens become a secret, which is kept fresh.",
    add,
    content,
  );
}
