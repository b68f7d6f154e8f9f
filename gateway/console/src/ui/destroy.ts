// Asking before something is destroyed or replaced.

import { ask, Declined, type Field, type Submission } from "./dialog.ts";
import { type Child, el } from "./dom.ts";
import { number } from "./format.ts";
import { toast } from "./parts.ts";

interface Loss {
  /** With `kind` and `name` it makes the title: "Delete the secret /secrets/shop?". It is also the button. */
  verb: string;
  kind: string;
  name: string;
  /** What follows from it. */
  about?: Child;
  /** Each thing that goes with it. The dialog opens once they are known. */
  losses?: Child[] | (() => Promise<Child[]>);
  /** Choices of what else goes. `submit` gets those that were changed. */
  fields?: Record<string, Field>;
  /** The name must be typed first. */
  typed?: boolean;
}

const LISTED = 50;

async function askAbout({ verb, kind, name, about, losses = [], fields, typed }: Loss, submit: Destroy) {
  const all = (Array.isArray(losses) ? losses : await losses()).filter(Boolean);
  const shown = [...all.slice(0, LISTED), all.length > LISTED && `and ${number(all.length - LISTED)} more`];
  const items = shown.map((loss) => loss && el("li", loss));
  return ask<string>(`${verb} the ${kind} ${name}?`, about, {
    preface: all.length > 0 && el("div.losses", el("p", "With it go:"), el("ul", items)),
    fields: { ...fields, ...(typed && { typed: { label: "Type its name", required: true } }) },
    verb,
    danger: true,
    async submit(values, submission) {
      if (typed && values.typed !== name) throw new Error(`That is not ${name}.`);
      await submit(submission);
    },
  });
}

type Destroy = (submission: Submission<string>) => Promise<unknown>;

let opening = false;

/** Asks before destroying something, by its name and with all that goes with it. */
export async function confirmDestroy({ submit, ...loss }: Loss & { submit: Destroy }) {
  if (opening) return;
  opening = true;
  await askAbout(loss, submit).catch((error) => toast(error.message, "bad"));
  opening = false;
}

/** What a question about replacing adds if the form is sent again after a lost reply. */
export const MAY_BE_YOURS = "It may be the one that you just sent, whose reply was lost.";

/** Asks from within a form's `submit`. If the answer is no, it throws, and the form stays as it is, with no error. */
export async function confirmReplace(loss: Omit<Loss, "verb">) {
  let agreed = false;
  const dialog = await askAbout({ ...loss, verb: "Replace" }, async () => {
    agreed = true;
  });
  await new Promise((resolve) => dialog.addEventListener("close", resolve));
  if (!agreed) throw new Declined();
}
