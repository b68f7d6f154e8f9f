import type { Receiver, Schedule, Subscription } from "itx";
import { get, post } from "../api/rest.ts";
import { code, mono } from "../ui/code.ts";
import { ask, confirmFirst } from "../ui/dialog.ts";
import { type Child, el, h } from "../ui/dom.ts";
import { count, number, when } from "../ui/format.ts";
import { acting, badge, empty, muted, quietButton, strong, type Tone } from "../ui/parts.ts";
import { liveTable } from "../ui/table.ts";

const TONES: Record<Subscription["state"], Tone> = { active: "good", retrying: "warn", waiting: "warn", halted: "bad" };

function describeReceiver(receiver: Receiver): Child {
  if ("capability" in receiver) return ["calls ", mono(receiver.capability.join("."))];
  if ("stream" in receiver) return ["copies to ", mono(receiver.stream)];
  return "webhook" in receiver ? ["posts to ", mono(receiver.webhook)] : "is pulled by a client";
}

export function subscriptionsPanel(url: string, path: string, signal: AbortSignal) {
  const change = (verb: string, body: object): Promise<void> => post(`${url}:${verb}`, body).then(refresh);
  function seek({ key, cursor }: Subscription) {
    const about =
      "Delivery goes on after this offset. An earlier one delivers events again, and a later one skips them.";
    ask("Move the cursor", about, {
      fields: { offset: { label: "After offset", kind: "number", required: true, value: String(cursor) } },
      verb: "Move",
      submit: ({ offset }) => change("seek", { key, afterOffset: Number(offset) }),
    });
  }
  function drop({ key }: Subscription) {
    const about = [mono(key), " gets no more events, and its cursor is forgotten."];
    confirmFirst("Remove the subscription?", about, "Remove", () => change("unsubscribe", { key }));
  }

  const { element, refresh } = liveTable<Subscription>(signal, {
    read: async () => (await get<{ subscriptions: Subscription[] }>(`${url}:subscriptions`)).subscriptions,
    everyMs: 1500,
    keyOf: ({ key }) => key,
    columns: {
      Subscription: ({ key, receiver, eventTypes, condition }) => [
        el("div", strong(key)),
        muted(
          describeReceiver(receiver),
          eventTypes && [" for ", mono(eventTypes.join(", "))],
          condition && [" when ", mono(condition)],
        ),
      ],
      State: ({ state, attempts, lastError }) => [
        badge(state, TONES[state]),
        attempts > 0 && muted(` after ${count(attempts, "attempt")}`),
        lastError && el("p.problem", lastError),
      ],
      Lag: ({ lag, cursor }) => [
        el("div.whole", lag > 0 ? count(lag, "event") : "caught up"),
        el("span.muted.whole", `at ${number(cursor)}`),
      ],
      Actions: (subscription) => [
        subscription.state === "halted" &&
          h("button.primary", { onclick: acting(() => change("resume", { key: subscription.key })) }, "Resume"),
        quietButton("Seek", () => seek(subscription)),
        quietButton("Remove", () => drop(subscription)),
      ],
    },
    whenEmpty: empty(
      "streams",
      "No subscriptions",
      "A subscription delivers each event to a capability, another stream, a webhook or a client that pulls.",
      code(
        `await itx.streams.get(${JSON.stringify(path)}).subscribe({\n  key: "notify",\n  receiver: { webhook: "https://example.com/hook" },\n});`,
      ),
    ),
  });
  return element;
}

export function schedulesPanel(url: string, path: string, signal: AbortSignal) {
  function drop({ key }: Schedule) {
    const cancel = () => post(`${url}:unschedule`, { key }).then(refresh);
    confirmFirst("Cancel the schedule?", [mono(key), " appends no more events."], "Cancel it", cancel);
  }
  const { element, refresh } = liveTable<Schedule>(signal, {
    read: async () => (await get<{ schedules: Schedule[] }>(`${url}:schedules`)).schedules,
    keyOf: ({ key }) => key,
    columns: {
      Schedule: ({ key }) => strong(key),
      Appends: ({ event }) => mono(event.type),
      Repeats: ({ cron }) => (cron ? mono(cron) : muted("no")),
      Next: ({ nextAt }) => when(nextAt),
      Actions: (schedule) => quietButton("Cancel", () => drop(schedule)),
    },
    whenEmpty: empty(
      "streams",
      "No schedules",
      "A schedule appends an event later, once or again and again.",
      code(
        `await itx.streams.get(${JSON.stringify(path)}).schedule({\n  key: "nightly",\n  cron: "0 3 * * *",\n  event: { type: "tick" },\n});`,
      ),
    ),
  });
  return element;
}
