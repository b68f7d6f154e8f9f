import type { Receiver, Schedule, Subscription } from "itx";
import { get, post } from "../api/rest.ts";
import { code, mono } from "../ui/code.ts";
import { liveBadge } from "../ui/connection.ts";
import { confirmDestroy } from "../ui/destroy.ts";
import { ask } from "../ui/dialog.ts";
import { type Child, el, h } from "../ui/dom.ts";
import { count, number, when } from "../ui/format.ts";
import { acting, empty, muted, quietButton, strong, type Tone } from "../ui/parts.ts";
import { liveTable } from "../ui/table.ts";

const TONES: Record<Subscription["state"], Tone> = { active: "good", retrying: "warn", waiting: "warn", halted: "bad" };

function describeReceiver(receiver: Receiver): Child {
  if ("capability" in receiver) return ["calls ", mono(receiver.capability.join("."))];
  if ("stream" in receiver) return ["copies to ", mono(receiver.stream)];
  if ("agent" in receiver) return ["writes to the agent ", mono(receiver.agent)];
  if ("run" in receiver) return "runs a script";
  return "webhook" in receiver ? ["posts to ", mono(receiver.webhook)] : "is pulled by a client";
}

export function subscriptionsPanel(url: string, path: string, signal: AbortSignal, changed: () => void) {
  async function change(verb: string, body: object, signal?: AbortSignal) {
    await post(`${url}:${verb}`, body, signal);
    refresh();
    changed();
  }
  function seek({ key, cursor }: Subscription) {
    const about =
      "Delivery goes on after this offset. An earlier one delivers events again, and a later one skips them.";
    ask(`Move the cursor of ${key}`, about, {
      fields: { offset: { label: "After offset", kind: "number", required: true, value: String(cursor) } },
      verb: "Move",
      submit: ({ offset }, { signal }) => change("seek", { key, afterOffset: Number(offset) }, signal),
    });
  }
  const drop = ({ key, receiver, cursor, lag }: Subscription) =>
    confirmDestroy({
      verb: "Remove",
      kind: "subscription",
      name: key,
      about: ["It follows ", mono(path), ", and ", describeReceiver(receiver), "."],
      losses: [
        `its place in the stream, at offset ${number(cursor)}`,
        lag > 0 && `the delivery of up to ${count(lag, "event")} after that`,
        "webhook" in receiver && "the secret that signs its requests, if itx made one for it",
      ],
      submit: ({ signal }) => change("unsubscribe", { key }, signal),
    });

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
        liveBadge(state, TONES[state]),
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
  const drop = ({ key, event }: Schedule) =>
    confirmDestroy({
      verb: "Remove",
      kind: "schedule",
      name: key,
      about: ["It will append no more events of the type ", mono(event.type), " to ", mono(path), "."],
      submit: ({ signal }): Promise<void> => post(`${url}:unschedule`, { key }, signal).then(refresh),
    });
  const { element, refresh } = liveTable<Schedule>(signal, {
    read: async () => (await get<{ schedules: Schedule[] }>(`${url}:schedules`)).schedules,
    keyOf: ({ key }) => key,
    columns: {
      Schedule: ({ key }) => strong(key),
      Appends: ({ event }) => mono(event.type),
      Repeats: ({ cron }) => (cron ? mono(cron) : muted("no")),
      Next: ({ nextAt }) => when(nextAt),
      Actions: (schedule) => quietButton("Remove", () => drop(schedule)),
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
