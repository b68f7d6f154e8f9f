import type { Place } from "../place.ts";
import { nameCell, originsCell, ownerCell, sharingCell, useCell } from "../secrets/cells.ts";
import { addSecret } from "../secrets/forms.ts";
import { secretsTable } from "../secrets/table.ts";
import { mono } from "../ui/code.ts";
import { h } from "../ui/dom.ts";
import { addButton, empty, page } from "../ui/parts.ts";

export function secretsPage(place: Place) {
  const { project, link } = place;
  const { content, refresh } = secretsTable(place, {
    what: "secrets",
    includes: ({ account }) => !account,
    columns: {
      Secret: nameCell,
      "Belongs to": (secret) => ownerCell(place, secret),
      "Sent to": originsCell,
      "Shared with": sharingCell,
      Used: useCell,
    },
    whenEmpty: empty(
      "secrets",
      "No secrets yet",
      "Add a key, and it is filled in as a request leaves for one of its origins. No script or model sees it.",
    ),
  });
  const add = addButton("Add a secret", () => addSecret(project, project.id, refresh));
  const accounts = h("a", { href: link("accounts") }, "Connected accounts");
  const about = [
    "Written and never read. Scripts name one as ",
    mono('getSecret("/secrets/x")'),
    ". ",
    accounts,
    " are listed apart.",
  ];
  return page("Secrets", about, add, content);
}
