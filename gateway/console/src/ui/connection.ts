// What the page says about the present is only true while the server can be reached.

import { lost } from "../api/live.ts";
import { el, fill, h } from "./dom.ts";
import { badge, type Tone } from "./parts.ts";

const claims = new WeakMap<Element, { text: string; tone: Tone }>();

function drawClaim(element: HTMLElement) {
  const claim = lost.value === 0 ? claims.get(element) : undefined;
  fill(element, claim?.text ?? "offline");
  element.dataset.tone = claim?.tone ?? "plain";
}

/** A badge such as "live", "connected" or "running". It says "offline" while the server cannot be reached. */
export function liveBadge(text: string, tone: Tone = "good") {
  const element = badge(text, tone);
  element.classList.add("claim");
  claims.set(element, { text, tone });
  drawClaim(element);
  return element;
}

/** Says when the connection is lost, and keeps each [liveBadge] true. */
export function connectionBanner(signal: AbortSignal) {
  const banner = h("div.banner", { role: "status" });
  lost.watch(signal, (count) => {
    if (count > 0 === banner.hasChildNodes()) return;
    fill(banner, count > 0 && el("p", "Connection lost. Reconnecting… What is shown may be out of date."));
    for (const element of document.querySelectorAll<HTMLElement>(".claim")) drawClaim(element);
  });
  return banner;
}
