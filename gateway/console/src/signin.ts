import { keepFor } from "./api/kept.ts";
import { get, remove, send, withQuery } from "./api/rest.ts";
import { forgetSessionKey, keepSessionKey } from "./api/session.ts";
import { type Caller, readLocation } from "./place.ts";
import { code as codeBlock } from "./ui/code.ts";
import { ask, form } from "./ui/dialog.ts";
import { type Child, el, h } from "./ui/dom.ts";
import { capitalized } from "./ui/format.ts";
import { failure } from "./ui/parts.ts";

export const logo = () => el("span.logo.line", h("img", { src: "/console/icon.svg", alt: "" }), "itx");

export const roleOf = ({ kind }: { kind: string }) =>
  ({ admin: "the admin", member: "a member", approver: "an approver", confined: "confined code" })[kind] ??
  "the platform";

export const nameOf = (caller: Caller) => caller.person ?? roleOf(caller);

/** Names the page that this tab was on when it left for the sign-in provider. */
const RETURN = "itx-return";

/** Returns the code of a sign-in link, and takes it out of the address bar and the history. */
export function takeCode() {
  const code = location.hash.match(/^#sign-in=(.+)/)?.[1];
  if (code) history.replaceState(null, "", `/${sessionStorage.getItem(RETURN) ?? ""}`);
  sessionStorage.removeItem(RETURN);
  return code;
}

function goToProvider() {
  sessionStorage.setItem(RETURN, location.hash);
  location.assign(withQuery("/console/oidc/start", { project: readLocation().project || undefined }));
}

export async function openSession(code: string) {
  const opened = await send("/console/session", { method: "POST", body: JSON.stringify({ token: code }) });
  keepSessionKey((await opened.json()).key);
}

export async function closeSession() {
  await remove("/console/session");
  forgetSessionKey();
  keepFor("");
  history.replaceState(null, "", "/"); // The next person may not have this project.
}

export function confirmLink(code: string, caller: Caller, done: () => void) {
  const about = `You are signed in as ${nameOf(caller)}. Use the link in place of that only if you made it.`;
  ask("Use this sign-in link?", about, { verb: "Use the link", submit: () => openSession(code).then(() => done()) });
}

export function frontDoor(title: string, ...children: Child[]) {
  document.title = `${title} · itx`;
  return el("main.door", el("div.card", logo(), el("h1", title), children));
}

export const waitingPage = () =>
  frontDoor(
    "Waiting for the server",
    h("p.muted", { role: "status" }, "It cannot be reached. This page keeps trying."),
  );

export async function signInPage(problem: unknown, done: () => void) {
  const { issuer } = await get<{ issuer: string }>("/console/oidc").catch(() => ({ issuer: "" }));
  async function submit({ token }: { token: string }) {
    if (!/^[!-~]+$/.test(token.trim())) throw new Error("A token is one word of letters, digits and punctuation.");
    const made = await send("/v1/sign-ins", { method: "POST", headers: { authorization: `Bearer ${token.trim()}` } });
    await openSession((await made.json()).code);
    done();
  }
  return frontDoor(
    "Sign in",
    problem ? failure(new Error(capitalized((problem as Error).message))) : null,
    issuer ? h("button.primary", { onclick: goToProvider }, `Sign in with ${new URL(issuer).host}`) : null,
    el("p.muted", "Open the link that the server printed as it started, or make a new one:"),
    codeBlock("itx console", { plain: true }),
    form({
      fields: {
        token: {
          label: "Or use a token",
          kind: "secret",
          required: true,
          hint: "It is traded for a session, and not kept.",
        },
      },
      verb: "Sign in",
      submit,
    }),
  );
}
