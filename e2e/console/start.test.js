import assert from "node:assert/strict";
import { test } from "node:test";
import { answer, looksRight, loseReply, newPage, newProject, press, shows, signInLink } from "./browser.js";

test("a first visit leads from nothing to one approved call", async (t) => {
  const project = await newProject();
  const page = await newPage(t);
  await page.goto(await signInLink(project.token));
  await press(page, "Set it up");
  await loseReply(page, /\/runs$/);
  await press(page, "Run the script");
  await page.getByRole("link", { name: "Review the call" }).waitFor();
  await looksRight(page);
  const [{ id }] = (await project.api("/approvals")).approvals;
  await project.api(`/approvals/${id}:decide`, { verdict: "reject" });

  await press(page, "Run it again");
  await page.getByRole("link", { name: "Review the call" }).click();
  await shows(page.getByRole("article"), "Hello from a script");
  await press(page, "Approve");
  await shows(page.getByRole("article"), "approved");
  await page.goBack();
  await page.getByRole("link", { name: "See the note" }).click();
  await shows(page, "Hello from a script", /^1 event$/);

  await page.goBack();
  await press(page, "Remove the example");
  await answer(page, {}, "Delete");
  await page.getByRole("button", { name: "Set it up" }).waitFor();
  assert.deepEqual((await project.api("/contexts")).contexts, []);
});
