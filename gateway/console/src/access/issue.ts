// Making a token, which is shown once.

import { post } from "../api/rest.ts";
import { code } from "../ui/code.ts";
import { type Field, type Submission, showDialog } from "../ui/dialog.ts";
import { el, h } from "../ui/dom.ts";

const DAY = 86_400;

export const LIFE: Field = {
  label: "Lasts",
  options: {
    [DAY]: "1 day",
    [7 * DAY]: "7 days",
    [30 * DAY]: "30 days",
    [365 * DAY]: "1 year",
    never: "Until it is revoked",
  },
  value: String(30 * DAY),
};

/** Makes a token at a context's REST URL, and shows it. `life` is the value of [LIFE]. */
export async function issue(home: string, request: object, life: string, { key, signal }: Submission<never>) {
  const body = { ...request, ttlSeconds: Number(life) || undefined, key };
  const { token } = await post<{ token: string }>(`${home}/tokens`, body, signal);
  const dialog = showDialog(
    "Copy the token now",
    el("p.muted", "It is not shown again."),
    code(token, { plain: true }),
    el("div.actions", h("button.primary", { onclick: () => dialog.close() }, "Done")),
  );
}
