import type { Place } from "../place.ts";
import { mono } from "../ui/code.ts";
import { type Child, el } from "../ui/dom.ts";
import { button } from "../ui/parts.ts";
import { liveTable } from "../ui/table.ts";
import { type Labelled, labelled, secretsOf } from "./api.ts";
import { actionsCell, nameCell, originsCell, stateCell, useCell } from "./cells.ts";
import { addSecret } from "./forms.ts";

/** The part of a context's page that has its `~/` secrets and accounts. */
export function ownSecrets(place: Place, context: string) {
  const { project, signal } = place;
  const { element, refresh } = liveTable<Labelled>(signal, {
    read: () => labelled(project, secretsOf(context)),
    keyOf: ({ path }) => path,
    columns: {
      Secret: (secret) => [nameCell(secret), secret.account && el("div", stateCell(secret))],
      "Sent to": originsCell,
      Used: useCell,
      Actions: (secret): Child => actionsCell(place, secret, refresh),
    },
    whenEmpty: el("p.muted", "None. A mount that names ", mono("~/token"), " gets that of the context that calls it."),
  });
  const add = button("Add a secret", () => addSecret(project, context, refresh));
  return el("section.items", el("header.spread", el("h3", "Its own secrets and accounts"), add), element);
}
