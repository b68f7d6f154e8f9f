import assert from "node:assert/strict";
import { test } from "node:test";
import {
  answer,
  env,
  eventually,
  HOSTILE,
  holdRequest,
  lacks,
  looksRight,
  loseReply,
  network,
  newProject,
  PHONE,
  press,
  shows,
  upstream,
  visit,
} from "./browser.js";

test("a tail follows 100,000 events with few elements, and filters them", async (t) => {
  const project = await newProject();
  await project.stream("/shop/orders:append", { events: [{ type: HOSTILE, payload: HOSTILE }] });
  const link = await network(t);
  const page = await visit(t, project, "streams", { url: link.url });
  await page.getByRole("link", { name: "orders" }).click();
  const list = page.getByRole("listbox", { name: "Events" });
  await shows(list, HOSTILE);

  for (let first = 2; first <= 100_001; first += 1000) {
    const events = Array.from({ length: 1000 }, (_, i) => ({
      type: i === 0 ? "order/refunded" : "order/placed",
      payload: { n: first + i },
    }));
    await project.stream("/shop/orders:append", { events });
  }
  await shows(page, "100,001 events", '{"n":100001}');
  assert.ok((await list.getByRole("option").count()) < 100);

  await page.getByLabel("Go to an offset").fill("50000");
  await page.keyboard.press("Enter");
  await shows(list, '{"n":50000}');
  await list.press("ArrowUp");
  await shows(page.getByRole("region", { name: "The chosen event" }), '"n": 49999');
  await looksRight(page);
  await list.press("Home");
  await shows(list, HOSTILE);
  await press(page, "Follow");
  await shows(list, '{"n":100001}');

  const { sent } = await holdRequest(page, /eventTypes=order/);
  await page.getByLabel("Event types").fill("order/ref*");
  const release = await sent;
  await shows(page, "Searching…");
  assert.equal(await page.getByText(/matching|No event/).count(), 0);
  await release();
  await shows(page, "100 matching events");
  await page.getByLabel("Text to find").fill("99002");
  await shows(page, "1 matching event");

  link.cut();
  await shows(page, "Connection lost", /^offline$/);
  await lacks(page, /^live$/);
  await project.stream("/shop/orders:append", { events: [{ type: "order/refunded", payload: "99002 again" }] });
  link.mend();
  await shows(page, "2 matching events", "99002 again", /^live$/);
  await lacks(page, "Connection lost");
});

test("a payload is stored and shown as written, arrives once, and is found by what is shown", async (t) => {
  const project = await newProject();
  const written = String.raw`{"total": 19.90, "n": 1e3, "lines": {"20": "b", "3": "a"}, "id": 9007199254740993, "say": "caf\u00e9 \"x\", {y}", "none": []}`;
  const stored = async () => {
    const headers = { authorization: `Bearer ${project.token}` };
    return (await fetch(`${env.url}/v1/streams/${project.id}/orders`, { headers })).text();
  };
  const page = await visit(t, project, "streams/orders");
  const list = page.getByRole("listbox", { name: "Events" });

  await press(page, "Append");
  await loseReply(page, /:append$/);
  await answer(page, { Type: "placed", Payload: written }, "Append");
  await shows(page.getByRole("dialog"), "may have been done");
  await answer(page, {}, "Append");
  await press(page, "Append");
  await answer(page, { Type: "priced", Payload: "1.50" }, "Append");
  await shows(list, '{"total":19.90,"n":1e3,"lines":{"20":"b","3":"a"},"id":9007199254740993,', /^1\.50$/);
  await shows(page, "2 events");
  assert.ok((await stored()).includes(`"payload":${written}`));

  await press(page, "Append");
  const { sent } = await holdRequest(page, /:append$/);
  await page.getByLabel("Type", { exact: true }).fill("cancelled");
  await press(page.getByRole("dialog"), "Append");
  await sent;
  const stopped = page.waitForEvent("requestfailed", (request) => request.url().endsWith(":append"));
  await press(page, "Cancel");
  await stopped;
  await shows(page, "was sent before you cancelled");

  await list.getByText("placed").click();
  const inspector = page.getByRole("region", { name: "The chosen event" }).locator("pre");
  const shown = await inspector.textContent();
  assert.ok(
    shown.includes('"total": 19.90,\n    "n": 1e3,\n    "lines": {\n      "20": "b",\n      "3": "a"\n    },'),
    shown,
  );
  assert.ok(shown.includes('"say": "caf\\u00e9 \\"x\\", {y}",\n    "none": []\n'), shown);

  const [{ source }] = JSON.parse(await stored()).events;
  const matches = [
    ['"n": 1e3,\n    "lines": {\n      "20"', 1],
    [source.tokenId, 2],
    ["19.90", 1],
    ['"kind": "member"', 2],
    ['CAFÉ "x"', 1],
    ["orders", 0],
  ];
  for (const [text, n] of matches) {
    await page.getByLabel("Text to find").fill(text);
    await shows(page, new RegExp(`^${n} matching`));
  }

  await project.stream("/orders:trim", { beforeOffset: 2 });
  await page.getByLabel("Text to find").fill("");
  await shows(page, /^1 event$/);
  await project.stream("/orders:delete", {});
  await shows(page, "NOT_FOUND");
  await page.getByText(/^live$/).waitFor({ state: "hidden" });
});

test("every page leads to a halted subscription, which shows its lag and its error, and is resumed", async (t) => {
  const project = await newProject();
  let [status, delivered] = [500, 0];
  const webhook = await upstream(t, (_, response) => {
    delivered += Number(status === 200);
    response.writeHead(status).end(HOSTILE);
  });
  const subscription = { key: HOSTILE, receiver: { webhook }, maxAttempts: 1, eventTypes: ["placed"] };
  await project.stream("/shop/orders:subscribe", subscription);
  await project.stream("/shop/orders:append", { events: [{ type: "placed" }] });
  const eventTypes = ["events.iterate.com/stream/subscription-halted"];
  await project.stream("/shop/orders:waitForEvent", { afterOffset: 0, eventTypes, timeoutMs: 60_000 });

  const page = await visit(t, project, "projects");
  await page.getByRole("link", { name: "Streams 1 halted" }).click();
  await page.getByRole("link", { name: "/shop/orders" }).click();
  const row = page.getByRole("row").filter({ hasText: HOSTILE });
  await shows(row, "halted", /500/, /\d+ events?$/);
  await looksRight(page);
  status = 200;
  await press(page, "Resume");
  await shows(row, "active", "caught up");
  await lacks(page, "1 halted");
  await eventually(() => assert.equal(delivered, 1));

  await press(page, "Remove");
  await shows(page.getByRole("dialog"), `Remove the subscription ${HOSTILE}?`, "its place in the stream");
  await answer(page, {}, "Remove");
  await shows(page, "No subscriptions");

  // Where a type does not fit, its end is what stays.
  await press(page, "Events");
  await page.setViewportSize(PHONE);
  const type = page.getByText("subscription-configured");
  const edges = await type.evaluate((text) => [text, text.parentNode].map((box) => box.getBoundingClientRect()));
  assert.ok(edges[0].left < edges[1].left && edges[0].right <= edges[1].right + 1);
});
