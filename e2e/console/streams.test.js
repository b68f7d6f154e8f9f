import assert from "node:assert/strict";
import { test } from "node:test";
import {
  answer,
  eventually,
  HOSTILE,
  lacks,
  looksRight,
  network,
  newProject,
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

  await page.getByLabel("Event types").fill("order/ref*");
  await shows(page, "100 matching events");
  await page.getByLabel("Text to find").fill("99002");
  await shows(page, "1 matching event");

  link.cut();
  await shows(page, "Connection lost");
  await project.stream("/shop/orders:append", { events: [{ type: "order/refunded", payload: "99002 again" }] });
  link.mend();
  await shows(page, "2 matching events", "99002 again");
  await lacks(page, "Connection lost");
});

test("a halted subscription shows its lag and its error, and is resumed", async (t) => {
  const project = await newProject();
  let [status, delivered] = [500, 0];
  const webhook = await upstream(t, (_, response) => {
    delivered += Number(status === 200);
    response.writeHead(status).end(HOSTILE);
  });
  await project.stream("/orders:subscribe", {
    key: HOSTILE,
    receiver: { webhook },
    maxAttempts: 1,
    eventTypes: ["placed"],
  });
  const page = await visit(t, project, "streams/orders");
  await press(page, "Append");
  await answer(page, { Type: "placed", Payload: '{"id": 9007199254740993}' }, "Append");
  await shows(page.getByRole("listbox"), '{"id":9007199254740993}');

  await press(page, "Subscriptions");
  const row = page.getByRole("row").filter({ hasText: HOSTILE });
  await shows(row, "halted", /500/, /\d+ events?$/);
  await looksRight(page);
  status = 200;
  await press(page, "Resume");
  await shows(row, "active", "caught up");
  await eventually(() => assert.equal(delivered, 1));
});
