import type { Project } from "itx";
import { hasCode } from "itx/src/errors.js";
import { sleep } from "itx/src/sleep.js";
import { keepFor } from "./api/kept.ts";
import { get, list, refusals } from "./api/rest.ts";
import { onSessionChange } from "./api/session.ts";
import { consentPage, oauthRequest } from "./consent.ts";
import type { Caller } from "./place.ts";
import { shell } from "./shell.ts";
import { confirmLink, openSession, signInPage, takeCode, waitingPage } from "./signin.ts";
import { fill } from "./ui/dom.ts";
import { keepTimesTrue } from "./ui/format.ts";
import { toasts } from "./ui/parts.ts";
import { applyTheme } from "./ui/theme.ts";

let life = new AbortController();

/** Returns undefined if the browser is not signed in. */
const whoAmI = () =>
  get<Caller>("/v1/caller").catch((error) => (hasCode(error, "UNAUTHENTICATED") ? undefined : Promise.reject(error)));

/** A script's own failure may be UNAUTHENTICATED too, so each refusal only prompts a check. */
function onSessionEnd(signal: AbortSignal, ended: () => void) {
  const before = refusals.value;
  let checking = false;
  refusals.watch(signal, async (now) => {
    if (now === before || checking) return;
    checking = true;
    if (!(await whoAmI().catch(() => true)) && !signal.aborted) ended();
    checking = false;
  });
}

/** Shows the console, or the way into it. */
async function start(problem?: unknown, code?: string) {
  life.abort();
  life = new AbortController();
  const { signal } = life;
  const show = (page: Node) => void (signal.aborted || fill(document.body, page, toasts));
  try {
    let caller = await whoAmI();
    // Anyone can send a link, so one never replaces a session unasked.
    if (code && !caller) {
      await openSession(code);
      code = undefined;
      caller = await whoAmI();
    }
    const projects = caller && (await list<Project>("/v1/projects", "projects"));
    if (signal.aborted) return;
    if (!caller || !projects) return show(await signInPage(problem, start));
    keepFor(caller.person ?? caller.tokenId ?? caller.kind);
    const request = oauthRequest();
    show(request ? await consentPage(request, caller, projects) : shell(caller, projects, signal, start));
    if (code) confirmLink(code, caller, start);
    onSessionEnd(signal, () => start(new Error("Your session has ended.")));
  } catch (error) {
    if (!hasCode(error, "UNAVAILABLE")) return show(await signInPage(error, start));
    show(waitingPage());
    await sleep(1000, signal);
    if (!signal.aborted) start(problem, code);
  }
}

applyTheme();
keepTimesTrue();
addEventListener("hashchange", () => {
  const code = takeCode();
  if (code || oauthRequest()) start(undefined, code);
});
onSessionChange(() => start());
start(undefined, takeCode());
