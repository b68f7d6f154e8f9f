import type { Rule } from "itx";
import { holdFields, holdOf } from "../contexts/hold.ts";
import type { Place } from "../place.ts";
import { changeRules, deleting, moving, readRules, saving } from "../rules/edits.ts";
import { eclipsing } from "../rules/order.ts";
import { mono } from "../ui/code.ts";
import { confirmDestroy } from "../ui/destroy.ts";
import { ask } from "../ui/dialog.ts";
import { type Child, el } from "../ui/dom.ts";
import { duration, joined, words } from "../ui/format.ts";
import { acting, addButton, badge, empty, iconButton, muted, page, quietButton, strong } from "../ui/parts.ts";
import { liveTable } from "../ui/table.ts";

export const verdictBadge = (verdict: Rule["verdict"]) =>
  badge(verdict, ({ allow: "good", hold: "warn", deny: "bad" } as const)[verdict]);

const anyOf = (items: string[]) => joined(items.map(mono), " or ");

export const describeMatch = ({ hosts, methods, pathPrefix, secrets }: Rule["match"]): Child => [
  methods ? [anyOf(methods), " requests"] : "every request",
  hosts && [" to ", anyOf(hosts)],
  pathPrefix && [" under ", mono(pathPrefix)],
  secrets && [" with ", anyOf(secrets)],
];

interface Row {
  rule: Rule;
  position: number;
  /** The keys of its neighbours, and of the rule that keeps it from being reached. */
  previous?: string;
  next?: string;
  eclipsedBy?: string;
}

const editRule = (url: string, rule: Rule | undefined, done: () => void) =>
  ask(rule ? `Edit the rule ${rule.key}` : "Add a rule", "A request must meet every field that you fill in.", {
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
      ...holdFields(rule),
      idempotencyHeader: {
        section: "More",
        label: "Idempotency header",
        placeholder: "Idempotency-Key",
        hint: "A resumed run may repeat a request that has this header.",
        value: rule?.idempotencyHeader,
      },
    },
    verb: "Save",
    submit(values, { signal }) {
      const { key, verdict, hosts, methods, pathPrefix, secrets, idempotencyHeader } = values;
      const match = { hosts: words(hosts), methods: words(methods), pathPrefix, secrets: words(secrets) };
      const saved = { key, verdict, match, idempotencyHeader, ...holdOf(values) } as Rule;
      return changeRules(url, saving(saved, rule), signal).finally(done);
    },
  });

const deleteRule = (url: string, { rule, eclipsedBy }: Row, done: () => void) =>
  confirmDestroy({
    verb: "Delete",
    kind: "rule",
    name: rule.key,
    about: [
      [verdictBadge(rule.verdict), " for ", describeMatch(rule.match), ". "],
      eclipsedBy ? "No request reaches it now." : "They will be judged by the rules after it, or by none.",
    ],
    submit: ({ signal }) => changeRules(url, deleting(rule), signal).finally(done),
  });

export function rulesPage({ url, signal }: Place) {
  function moveButton(way: "up" | "down", key: string, neighbour = "") {
    const edit = moving(key, way === "up" ? "before" : "after", neighbour);
    const move = acting(() => changeRules(url, edit).finally(refresh));
    const button = iconButton(way, `Move ${key} ${way}`, move);
    button.disabled = !neighbour;
    return button;
  }

  const { element, refresh } = liveTable<Row>(signal, {
    read: async () =>
      (await readRules(url)).rules.map((rule, i, rules) => ({
        rule,
        position: i + 1,
        previous: rules[i - 1]?.key,
        next: rules[i + 1]?.key,
        eclipsedBy: eclipsing(rules, i)?.key,
      })),
    keyOf: ({ rule }) => rule.key,
    columns: {
      Order: ({ position }) => muted(position),
      Name: ({ rule }) => strong(rule.key),
      Verdict: ({ rule: { verdict, timeoutMs, approvers } }) => [
        verdictBadge(verdict),
        timeoutMs ? muted(` for ${duration(timeoutMs)}`) : null,
        approvers && el("p.hint", `Decided by ${approvers.join(" or ")}`),
      ],
      Matches: ({ rule, eclipsedBy }) => [
        describeMatch(rule.match),
        eclipsedBy && el("p.problem", "Never reached: ", strong(eclipsedBy), " comes first, and matches all of these."),
      ],
      Actions: (row): Child => [
        moveButton("up", row.rule.key, row.previous),
        moveButton("down", row.rule.key, row.next),
        quietButton("Edit", () => editRule(url, row.rule, refresh)),
        quietButton("Delete", () => deleteRule(url, row, refresh)),
      ],
    },
    whenEmpty: empty(
      "rules",
      "No rules yet",
      "Add a rule that holds the risky requests for approval. To confine the project, allow what it needs and deny the rest.",
    ),
  });
  const add = addButton("Add a rule", () => editRule(url, undefined, refresh));
  const about =
    "The first rule that matches a request decides. If none does, a member's goes, and confined code asks first.";
  return page("Rules", about, add, element);
}
