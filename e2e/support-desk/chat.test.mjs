// The support desk's page in Chromium, with the AI SDK's own useChat. e2e/support_desk_test.go starts what it needs.

import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, lacks, looksRight, newPage, press, rest, shows } from "../console/browser.js";

const { DESK_URL, BILLING_URL, MODEL_URL, ITX_TOKEN } = process.env;

async function say(page, text) {
  await page.getByLabel("Message").fill(text);
  await press(page, "Send");
}

/** Waits until the page has exactly these messages. */
const has = (page, ...messages) =>
  eventually(async () => assert.deepEqual(await page.getByRole("article").allTextContents(), messages));

const isIdle = (page) => page.locator('[role="log"][aria-busy="false"]').waitFor({ state: "attached" });

async function refunded() {
  const response = await fetch(`${BILLING_URL}/orders`, { headers: { authorization: "Bearer test_globex" } });
  return (await response.json())[0].refunded;
}

test("a refund is held, approved and made", async (t) => {
  const page = await newPage(t);
  await page.goto(`${DESK_URL}/?customer=globex&user=1`);
  await page
    .getByLabel("Attachments")
    .setInputFiles({ name: "reçu.txt", mimeType: "text/plain", buffer: Buffer.from("G-1") });
  await say(page, "<img src=x> My receipt");
  const receipt = ["Attached: reçu.txt<img src=x> My receipt", "Thank you, I have reçu.txt."];
  await has(page, ...receipt);

  await say(page, "Please refund 80 of G-1");
  await has(page, ...receipt, "Please refund 80 of G-1", "Waiting for approvalIs there anything else that I can do?");
  await page.reload();
  await has(page, ...receipt, "Please refund 80 of G-1", "Waiting for approvalIs there anything else that I can do?");
  await looksRight(page);
  assert.equal(await refunded(), 0);

  const { token } = await rest(ITX_TOKEN, "/v1/contexts/default/tokens", { person: "approver@example.com" });
  const { approvals } = await rest(token, "/v1/contexts/default/approvals?state=pending");
  assert.deepEqual(approvals[0].call.args, [{ body: { order: "G-1", amount: 80 } }]);
  await rest(token, `/v1/contexts/default/approvals/${approvals[0].id}:decide`, { verdict: "approve" });
  await shows(page, "I have refunded $80 of G-1.", "That request is now closed.");
  await lacks(page, "Waiting for approval");
  assert.equal(await refunded(), 80);
});

test("a reload in mid answer loses no text, and stop keeps what was said", async (t) => {
  const page = await newPage(t);
  await page.goto(`${DESK_URL}/?customer=globex&user=slow`);
  await say(page, "count");
  await has(page, "count", "One, ");
  await page.reload();
  await has(page, "count", "One, ");
  await fetch(`${MODEL_URL}/proceed`);
  await has(page, "count", "One, two.");

  await say(page, "count");
  await has(page, "count", "One, two.", "count", "One, ");
  await press(page, "Stop");
  await isIdle(page);
  await say(page, "hello");
  await has(page, "count", "One, two.", "count", "One, ", "hello", "echo: hello");
});
