import assert from "node:assert/strict";
import { test } from "node:test";
import { ADMIN, answer, go, lacks, looksRight, newProject, PHONE, press, rest, shows, visit } from "./browser.js";

test("the keyboard and a phone's menu reach every page, and each empty one says what to do", async (t) => {
  const project = await newProject();
  const page = await visit(t, project, "approvals");
  const advice = {
    Agents: "Make your first agent",
    Contexts: "Nothing of its own yet",
    Streams: "Choose a stream",
    REPL: "Try something",
    Secrets: "No secrets yet",
    Rules: "No rules yet",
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

test("a link opens its own project or none, as projects come and go", async (t) => {
  const first = await newProject();
  const page = await visit(t, first, "projects", { token: ADMIN });
  const picker = page.getByLabel("Project", { exact: true });
  const later = await newProject();
  await go(page, later, "streams/orders");
  await page.getByRole("heading", { name: "/orders" }).waitFor();
  assert.equal(await picker.inputValue(), later.slug);

  await rest(ADMIN, `/v1/projects/${later.id}`, undefined, "DELETE");
  await shows(page, "No such project");
  await lacks(picker, later.slug);
  assert.match(page.url(), new RegExp(later.id));
  await looksRight(page);

  await picker.selectOption(first.slug);
  await page.getByRole("link", { name: "Projects" }).click();
  const slug = `${first.slug}-b`;
  await press(page, "Make a project");
  await answer(page, { Slug: "Not a slug" }, "Make the project");
  await shows(page.getByRole("dialog"), "lower-case letters");
  await answer(page, { Slug: slug }, "Make the project");
  await page.getByRole("link", { name: slug }).waitFor();

  await first.stream("/invoices:append", { events: [{ type: "sent" }] });
  await press(page.getByRole("row", { name: first.id }), "Delete");
  await shows(page.getByRole("dialog"), `Delete the project ${first.slug}?`, "1 token: tester", "/invoices");
  await lacks(page, "cannot be listed");
  await looksRight(page);
  await answer(page, { "Type its name": "no" }, "Delete");
  await shows(page, `That is not ${first.slug}.`);
  await answer(page, { "Type its name": first.slug }, "Delete");
  await page.waitForURL((url) => !url.hash.includes(`/${first.slug}/`));
  await assert.rejects(rest(ADMIN, `/v1/contexts/${first.slug}`), { code: "NOT_FOUND" });
});
