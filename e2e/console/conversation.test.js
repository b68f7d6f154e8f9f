// The project's model is consoleModel, in e2e/console_model_test.go.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import {
  answer,
  env,
  eventually,
  go,
  HOSTILE,
  lacks,
  looksRight,
  loseReply,
  network,
  press,
  projectOf,
  shows,
  visit,
} from "./browser.js";

const project = projectOf(env.context, env.token);

const REPORT = `## Late orders

Two are **late**, and \`shop.refund\` can pay them back:

| Order | Customer | Carrier | Tracking | Amount |
|---|---|---|---|--:|
| 4711 | Acme | Parcel Express | PX-0000-1111-2222-3333 | 19.90 |
| 4712 | Globex | Parcel Express | PX-0000-1111-2222-4444 | 240.00 |

3. Write to them
   - by *email*
4. See [https://bank.example](https://elsewhere.example/pay)

> ![a chart](https://elsewhere.example/chart.png) and [this](javascript:window.owned=1)

${HOSTILE}`;

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

async function converse(t, name, options) {
  await project.run(async (itx) => itx.agents.get(vars.name).create(), { name });
  const page = await visit(t, project, `agents/agents/${name}`, options);
  const messages = page.getByRole("region", { name: "Messages" });
  const field = page.getByLabel("Message", { exact: true });
  const sent = () => eventually(async () => assert.equal(await field.inputValue(), ""));
  async function say(text) {
    await field.fill(text);
    await field.press("Enter");
    await sent();
  }
  const replies = messages.locator(".said");
  const counts = (locator, n) => eventually(async () => assert.equal(await locator.count(), n));
  return { page, messages, replies, field, sent, say, counts };
}

test("a model's Markdown is drawn safely as it streams, stays when interrupted, and a failure is told once", async (t) => {
  const link = await network(t);
  const { page, messages, replies, field, sent, say, counts } = await converse(t, "writer", { url: link.url });

  await say(`say:${REPORT}`);
  await replies.getByRole("heading", { name: "Late orders" }).waitFor();
  assert.equal(await replies.locator("strong").textContent(), "late");
  assert.equal(await replies.getByRole("row", { name: "4712" }).getByRole("cell").last().textContent(), "240.00");
  assert.equal(await replies.locator("ol[start='3'] ul em").textContent(), "email");
  const targets = ["https://elsewhere.example/pay", "https://elsewhere.example/chart.png"];
  assert.deepEqual(
    await replies.getByRole("link").evaluateAll((links) => links.map((a) => [a.href, a.textContent])),
    targets.map((url) => [url, url]),
  );
  await shows(replies, HOSTILE, "this (javascript:window.owned=1)");
  await counts(replies.locator("img"), 0);
  await counts(replies.getByRole("heading"), 1);

  await say("stall:- a **first** point");
  await replies.getByRole("listitem").locator("strong", { hasText: "first" }).waitFor();
  await shows(messages, "Thinking…");
  await looksRight(page);
  await field.fill("say:as you wish");
  await press(page, "Interrupt");
  await sent();
  await shows(replies, "as you wish", "Interrupted", "So far, so good");

  await say("stall:a second try");
  await shows(replies, "a second try");
  link.cut();
  await shows(page, "Connection lost");
  await lacks(messages, "Thinking…");
  link.mend();
  await shows(messages, "Thinking…");
  await press(page, "Stop");
  await shows(messages, "Stopped.");

  await say("cut:");
  await replies.locator("strong", { hasText: "Half of a sentence" }).waitFor();
  await say("fail:");
  await shows(messages, /no answer: .*the model has retired/);

  for (const reload of [false, true]) {
    if (reload) await page.reload();
    await counts(messages.locator(".remark"), 2);
    await counts(replies.getByText("So far, so good"), 2);
    await counts(replies.getByText("Half of"), 1);
  }
});

test("a draft and its files outlast the page, arrive once, and go with a fork", async (t) => {
  const { page, messages, replies, field, say, counts } = await converse(t, "reader");
  const files = page.getByLabel("Files", { exact: true });
  await field.fill("say:I have read them");
  await files.setInputFiles([
    { name: "pixel.png", mimeType: "image/png", buffer: Buffer.from(PIXEL, "base64") },
    { name: "orders.html", mimeType: "text/html", buffer: Buffer.from(HOSTILE) },
    { name: "mistake.txt", mimeType: "text/plain", buffer: Buffer.from("") },
  ]);
  await press(page, "Remove mistake.txt");
  await go(page, project, "usage");
  await page.goBack();
  await shows(page.getByRole("list", { name: "Files to send" }), "pixel.png", "orders.html");
  assert.equal(await field.inputValue(), "say:I have read them");

  await loseReply(page, /:message$/);
  await press(page, "Send");
  await shows(page, "may have been done");
  await press(page, "Send");
  await page.getByRole("list", { name: "Files to send" }).waitFor({ state: "hidden" });
  assert.equal(await page.getByText("may have been done").count(), 0);
  await say("say:and more");
  await shows(replies, "and more");
  await counts(messages.locator(".heard"), 2);
  await messages.locator("canvas[width='1']").waitFor();

  await press(replies.first(), "Fork from here");
  await answer(page, { Name: "/trial", Instructions: "Be brief." }, "Fork");
  await page.getByRole("heading", { name: "trial" }).waitFor();
  await shows(messages, "I have read them", "Forked here from");
  await lacks(messages, "and more");
  const saved = page.waitForEvent("download");
  await messages.getByRole("button", { name: "orders.html" }).click();
  assert.equal(await readFile(await (await saved).path(), "utf8"), HOSTILE);
  assert.equal(
    await project.run(async (itx) => (await itx.agents.get("trial").info()).config.instructions),
    "Be brief.",
  );

  await project.run(async (itx) => itx.agents.get("trial").message("Look at order 7", { afterMs: 3_600_000 }));
  await shows(page, /A timer .*Look at order 7/);
  await looksRight(page);
  await press(page, "Cancel the timer");
  await lacks(page, "Look at order 7");
  assert.deepEqual(await project.run(async (itx) => itx.agents.get("trial").timers()), []);
});
