// The fields that gates and rules share, for the verdict "hold".

import type { Field } from "../ui/dialog.ts";
import { commaSeparated } from "../ui/format.ts";

interface Hold {
  timeoutMs?: number;
  approvers?: string[];
}

const MINUTE = 60_000;
const section = "Who decides, and how soon";

export const holdFields = ({ timeoutMs, approvers }: Hold = {}) =>
  ({
    approvers: {
      section,
      label: "Approvers",
      placeholder: "ada@example.com, finance",
      hint: "Emails or groups, with commas between. Without any, whoever may approve here.",
      value: approvers?.join(", "),
    },
    minutes: {
      section,
      label: "Minutes to wait for a decision",
      kind: "number",
      placeholder: "1440",
      value: timeoutMs ? String(timeoutMs / MINUTE) : undefined,
    },
  }) satisfies Record<string, Field>;

export function holdOf({ verdict, approvers, minutes }: Record<"verdict" | "approvers" | "minutes", string>): Hold {
  if (verdict !== "hold") return {};
  return {
    approvers: commaSeparated(approvers),
    timeoutMs: minutes ? Math.round(Number(minutes) * MINUTE) : undefined,
  };
}
