import type { Rule } from "itx";
import { get, post } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { mono } from "../ui/code.ts";
import { ask, confirmFirst } from "../ui/dialog.ts";
import type { Child } from "../ui/dom.ts";
import { duration, words } from "../ui/format.ts";
import { acting, addButton, badge, empty, iconButton, muted, page, quietButton, strong } from "../ui/parts.ts";
import { liveTable } from "../ui/table.ts";

export const verdictBadge = (verdict: Rule["verdict"]) =>
  badge(verdict, ({ allow: "good", hold: "warn", deny: "bad" } as const)[verdict]);

const anyOf = (items: string[]) => items.map((item, i) => [i > 0 && " or ", mono(item)]);

export const describeMatch = ({ hosts, methods, pathPrefix, secrets }: Rule["match"]): Child => [
  methods ? [anyOf(methods), " requests"] : "every request",
  hosts && [" to ", anyOf(hosts)],
  pathPrefix && [" under ", mono(pathPrefix)],
  secrets && [" with ", anyOf(secrets)],
];

export const HOLD_MINUTES = { label: "Minutes to wait for a decision", kind: "number", placeholder: "1440" } as const;

export const msOfMinutes = (text: string) => (text ? Math.round(Number(text) * 60_000) : undefined);

export function rulesPage({ url, signal }: Place) {
  const read = async () => (await get<{ rules: Rule[] }>(`${url}/rules`)).rules;

  /** Changes the list as it is now, so that what another person has saved meanwhile stays. */
  async function change(key: string | undefined, edit: (rules: Rule[], index: number) => unknown) {
    const rules = await read();
    const index = rules.findIndex((rule) => rule.key === key);
    if (key !== undefined && index < 0) throw new Error(`The rule ${key} has been removed meanwhile.`);
    edit(rules, index);
    await post(`${url}/rules`, { rules });
    refresh();
  }

  const edit = (rule?: Rule) =>
    ask(rule ? "Edit the rule" : "Add a rule", "A request must meet every field that you fill in.", {
      fields: {
        key: { label: "Name", required: true, placeholder: "refunds", value: rule?.key },
        verdict: {
          label: "Verdict",
          options: { hold: "Hold for approval", deny: "Deny", allow: "Allow" },
          value: rule?.verdict,
        },
        hosts: { label: "Hosts", placeholder: "api.stripe.com, *.example.com", value: rule?.match.hosts?.join(", ") },
        methods: { label: "Methods", placeholder: "POST, DELETE", value: rule?.match.methods?.join(", ") },
        pathPrefix: { label: "Path prefix", placeholder: "/v1/refunds", value: rule?.match.pathPrefix },
        secrets: {
          label: "Secrets that it names",
          placeholder: "/secrets/stripe",
          value: rule?.match.secrets?.join(", "),
        },
        minutes: { ...HOLD_MINUTES, value: rule?.timeoutMs ? String(rule.timeoutMs / 60_000) : undefined },
      },
      verb: "Save",
      submit({ key, verdict, hosts, methods, pathPrefix, secrets, minutes }) {
        const match = { hosts: words(hosts), methods: words(methods), pathPrefix, secrets: words(secrets) };
        const saved = { key, verdict, match, timeoutMs: verdict === "hold" ? msOfMinutes(minutes) : undefined } as Rule;
        // A new rule goes before one for every request, after which it would never be reached.
        const place = (rules: Rule[]) =>
          [...rules, { match: {} }].findIndex(({ match }) => Object.keys(match).length === 0);
        return change(rule?.key, (rules, index) =>
          rule ? rules.splice(index, 1, saved) : rules.splice(place(rules), 0, saved),
        );
      },
    });

  const move = (key: string, by: number) =>
    acting(() => change(key, (rules, index) => rules.splice(Math.max(0, index + by), 0, ...rules.splice(index, 1))));

  function drop(key: string) {
    const about = ["The requests that ", mono(key), " matches will be judged by the rules after it, and else allowed."];
    confirmFirst("Delete the rule?", about, "Delete", () => change(key, (rules, index) => rules.splice(index, 1)));
  }

  const { element, refresh } = liveTable<Rule & { position: number }>(signal, {
    read: async () => (await read()).map((rule, i) => ({ ...rule, position: i + 1 })),
    keyOf: ({ key }) => key,
    columns: {
      Order: ({ position }) => muted(position),
      Name: ({ key }) => strong(key),
      Verdict: ({ verdict, timeoutMs }) => [
        verdictBadge(verdict),
        timeoutMs ? muted(` for ${duration(timeoutMs)}`) : null,
      ],
      Matches: ({ match }) => describeMatch(match),
      Actions: (rule) => [
        iconButton("up", `Move ${rule.key} up`, move(rule.key, -1)),
        iconButton("down", `Move ${rule.key} down`, move(rule.key, 1)),
        quietButton("Edit", () => edit(rule)),
        quietButton("Delete", () => drop(rule.key)),
      ],
    },
    whenEmpty: empty(
      "rules",
      "Every request is allowed",
      "Add a rule that holds the risky ones for approval. To confine the project, allow what it needs and deny the rest.",
    ),
  });
  const add = addButton("Add a rule", () => edit());
  const about = "The first rule that matches an outgoing request decides. One that matches none is allowed.";
  return page("Rules", about, add, element);
}
