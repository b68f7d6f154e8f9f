import assert from "node:assert/strict";
import { test } from "node:test";
import { HOSTILE, looksRight, newProject, shows, visit } from "./browser.js";

test("the REPL completes, runs, logs and remembers", async (t) => {
  const project = await newProject();
  const types = "interface Notes {\n  /** Finds a note. */\n  findNote(query: { text: string }): Promise<string>;\n}";
  await project.run(
    async (itx) =>
      void (await itx.provideCapability({
        name: "my.notes",
        capability: await itx.streams.get("/n"),
        types: vars.types,
      })),
    { types },
  );
  const page = await visit(t, project, "repl");
  const field = page.getByLabel("Code");
  const completions = page.getByRole("listbox");
  const last = page.locator(".entry").last();
  const enter = async (code, ...texts) => {
    await field.fill(code);
    await field.press("Control+Enter");
    await shows(last.locator(".outcome"), ...texts);
  };

  await field.fill("itx.my.notes.");
  await shows(completions, "findNote(query: { text: string })", "Finds a note.");
  await field.fill("await itx.str");
  await field.press("Tab");
  await field.pressSequentially('.get("/a.b(").app');
  await shows(completions, "Appends all of the events or none");
  await looksRight(page);
  await field.press("Enter");
  await field.pressSequentially('({ type: "hello" })');
  assert.equal(await field.inputValue(), 'await itx.streams.get("/a.b(").append({ type: "hello" })');
  await field.press("Enter");
  await shows(last, "BAD_REQUEST");

  await enter(`console.warn(${JSON.stringify(HOSTILE)}); const n: number = 20\nn + 1 // A comment.`, HOSTILE, "21");
  await enter("_ * 2", "42");
  await enter("{ a: /[;}]/.test(';') }", '"a": true');
  await enter("let s = 0; for (const n of [1, 2])\n  s += n\n;[s, 'done']", "done");
  await enter("if (false)\n  1", "undefined");
  await enter("async (itx) => (await itx.describe()).base", '"/"');
  await enter(`console.log("before"); throw new Error(${JSON.stringify(HOSTILE)})`, "before", HOSTILE);
  await enter(
    'await itx.secrets.set({ path: "/secrets/k", material: "hush", origins: ["https://example.com"] })',
    "/secrets/k",
  );
  await looksRight(page);

  await page.reload();
  await field.press("ArrowUp");
  assert.match(await field.inputValue(), /^console.log\("before"\)/);
  assert.doesNotMatch(await page.evaluate(() => JSON.stringify(localStorage)), /hush/);
});
