// What would become of a call of a path.

import { mono } from "../ui/code.ts";
import { el, h } from "../ui/dom.ts";
import { joined } from "../ui/format.ts";
import type { Explanation, Link } from "./api.ts";
import { describeGate, naming } from "./words.ts";

const GATED = { hold: "Held for approval", deny: "Denied" };
const NAMED = 8;

export function explanation(chain: Link[], explained: Explanation) {
  const { outcome, answerer, rest, gates = [], members = [], message, asks, unchecked } = explained;
  if (outcome === "kernel") return el("p.notice", "That is one of the handle's own verbs, which nothing can shadow.");
  if (!answerer)
    return h("p.notice", { "data-tone": "bad" }, outcome === "denied" ? "Denied: " : "Nothing answers: ", message);
  const entry = chain
    .find(({ context }) => context === answerer.context)
    ?.entries.find(({ entry }) => entry.name === answerer.name)?.entry;
  const away = entry?.connected === false;
  const gets = rest && [", which gets ", mono(rest.join("."))];
  return h(
    "div.notice",
    { "data-tone": away ? "bad" : gates.length > 0 || asks ? "warn" : unchecked ? "plain" : "good" },
    el("p", unchecked ? "Goes to " : "Answered by ", naming(chain, answerer), gets, "."),
    unchecked && el("p", "It does not list what it has, so only a call can tell whether that exists."),
    members.length > 0 &&
      el("p", "Under it are ", joined(members.slice(0, NAMED).map(mono)), members.length > NAMED ? " and more." : "."),
    away && el("p", "Its provider is not connected, so the call fails."),
    asks && el("p", "It may write, so it is held for approval unless a permission covers it."),
    gates.map((gate) => el("p", GATED[gate.verdict ?? "deny"], " by the gate on ", describeGate(gate), ".")),
  );
}
