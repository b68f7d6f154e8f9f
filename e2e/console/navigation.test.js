import assert from "node:assert/strict";
import { test } from "node:test";
import { go, looksRight, newProject, PHONE, press, shows, visit } from "./browser.js";

test("the keyboard and a phone's menu reach every page, and each empty one says what to do", async (t) => {
  const project = await newProject();
  const page = await visit(t, project, "approvals");
  const advice = {
    Agents: "Make your first agent",
    Contexts: "Nothing of its own yet",
    Streams: "Choose a stream",
    REPL: "Try something",
    Secrets: "No secrets yet",
    Rules: "Every request is allowed",
    Tokens: "Make a token",
    Usage: /No calls in this time|Mean time/,
    Projects: project.id,
  };
  for (const [title, text] of Object.entries(advice)) {
    await page.keyboard.press("Control+k");
    await page.keyboard.type(title);
    if (title === "Agents") await looksRight(page);
    await page.keyboard.press("Enter");
    await page.getByRole("heading", { name: title, level: 1 }).waitFor();
    await shows(page, text);
  }

  await go(page, project, "no-such-page");
  await page.getByRole("heading", { name: "Projects", level: 1 }).waitFor({ state: "detached" });
  await page.getByRole("heading", { level: 1 }).waitFor();
  await page.setViewportSize(PHONE);
  await press(page, "Menu");
  await press(page, "Change the theme");
  await press(page, "Change the theme");
  await page.getByRole("link", { name: "Secrets" }).click();
  await page.reload();
  await shows(page, "No secrets yet");
  assert.equal(await page.evaluate(() => getComputedStyle(document.documentElement).colorScheme), "dark");
});
