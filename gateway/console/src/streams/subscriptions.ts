import type { Receiver, Schedule, Subscription } from "itx";
import { poll } from "../api/live.ts";
import { get, post } from "../api/rest.ts";
import { code, mono } from "../ui/code.ts";
import { ask } from "../ui/dialog.ts";
import { type Child, h } from "../ui/dom.ts";
import { count, number, when } from "../ui/format.ts";
import { acting, badge, empty, muted, rowActions, type Tone, table } from "../ui/parts.ts";

const TONES: Record<Subscription["state"], Tone> = { active: "good", retrying: "warn", waiting: "warn", halted: "bad" };

function describeReceiver(receiver: Receiver): Child {
  if ("capability" in receiver) return ["calls ", mono(receiver.capability.join("."))];
  if ("stream" in receiver) return ["copies to ", mono(receiver.stream)];
  return "webhook" in receiver ? ["posts to ", mono(receiver.webhook)] : "is pulled by a client";
}

export function subscriptionsPanel(url: string, path: string, signal: AbortSignal) {
  const change = (verb: string, body: object) => post(`${url}:${verb}`, body).then(refresh);
  const seek = ({ key, cursor }: Subscription) =>
    ask(
      "Move the cursor",
      "Delivery goes on after this offset. An earlier one delivers events again, and a later one skips them.",
      {
        fields: { offset: { label: "After offset", kind: "number", required: true, value: String(cursor) } },
        verb: "Move",
        submit: ({ offset }) => change("seek", { key, afterOffset: Number(offset) }),
      },
    );
  const drop = ({ key }: Subscription) =>
    ask("Remove the subscription?", [mono(key), " gets no more events, and its cursor is forgotten."], {
      verb: "Remove",
      danger: true,
      submit: () => change("unsubscribe", { key }),
    });

  const subscriptions = table<Subscription>(
    {
      Subscription: ({ key, receiver, eventTypes, condition }) => [
        h("div", null, h("strong", null, key)),
        muted(
          describeReceiver(receiver),
          eventTypes && [" for ", mono(eventTypes.join(", "))],
          condition && [" when ", mono(condition)],
        ),
      ],
      State: ({ state, attempts, lastError }) => [
        badge(state, TONES[state]),
        attempts > 0 && muted(` after ${count(attempts, "attempt")}`),
        lastError && h("p.problem", null, lastError),
      ],
      Lag: ({ lag, cursor }) => [
        h("div.whole", null, lag > 0 ? count(lag, "event") : "caught up"),
        h("span.muted.whole", null, `at ${number(cursor)}`),
      ],
      Actions: (subscription) =>
        rowActions(
          subscription.state === "halted" &&
            h("button.primary", { onclick: acting(() => change("resume", { key: subscription.key })) }, "Resume"),
          h("button.quiet", { onclick: () => seek(subscription) }, "Seek"),
          h("button.quiet", { onclick: () => drop(subscription) }, "Remove"),
        ),
    },
    ({ key }) => key,
    empty(
      "streams",
      "No subscriptions",
      "A subscription delivers each event to a capability, another stream, a webhook or a client that pulls.",
      code(
        `await itx.streams.get(${JSON.stringify(path)}).subscribe({\n  key: "notify",\n  receiver: { webhook: "https://example.com/hook" },\n});`,
      ),
    ),
  );
  const refresh: () => void = poll(
    signal,
    async () => (await get<{ subscriptions: Subscription[] }>(`${url}:subscriptions`)).subscriptions,
    subscriptions,
    1500,
  );
  return subscriptions.element;
}

export function schedulesPanel(url: string, path: string, signal: AbortSignal) {
  const drop = ({ key }: Schedule) =>
    ask("Cancel the schedule?", [mono(key), " appends no more events."], {
      verb: "Cancel it",
      danger: true,
      submit: () => post(`${url}:unschedule`, { key }).then(refresh),
    });
  const schedules = table<Schedule>(
    {
      Schedule: ({ key }) => h("strong", null, key),
      Appends: ({ event }) => mono(event.type),
      Repeats: ({ cron }) => (cron ? mono(cron) : muted("no")),
      Next: ({ nextAt }) => when(nextAt),
      Actions: (schedule) => rowActions(h("button.quiet", { onclick: () => drop(schedule) }, "Cancel")),
    },
    ({ key }) => key,
    empty(
      "streams",
      "No schedules",
      "A schedule appends an event later, once or again and again.",
      code(
        `await itx.streams.get(${JSON.stringify(path)}).schedule({\n  key: "nightly",\n  cron: "0 3 * * *",\n  event: { type: "tick" },\n});`,
      ),
    ),
  );
  const refresh: () => void = poll(
    signal,
    async () => (await get<{ schedules: Schedule[] }>(`${url}:schedules`)).schedules,
    schedules,
  );
  return schedules.element;
}
