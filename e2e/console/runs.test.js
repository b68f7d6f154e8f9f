import assert from "node:assert/strict";
import { test } from "node:test";
import {
  answer,
  eventually,
  go,
  HOSTILE,
  looksRight,
  network,
  newProject,
  press,
  projectOf,
  shows,
  upstream,
  visit,
} from "./browser.js";

test("runs are filtered by who asked and when, and one is followed on its timeline and cancelled", async (t) => {
  const project = await newProject();
  const site = await upstream(t, (_, response) => response.writeHead(404).end());
  const { context } = await project.api(":extend", { name: "acme" });
  await project.api("/permissions", { host: "127.0.0.1" });
  await project.api(":gate", { name: "search", verdict: "hold" });
  await project.api(":gate", { name: "workspace", verdict: "deny" });
  await project.api("/people", { email: "ada@example.com", role: "member" });
  const ada = projectOf(project.id, (await project.api("/tokens", { person: "ada@example.com" })).token);
  const bot = await project.api("/tokens", { name: "bot", context: context.id });
  const start = async (as, filename, script, vars) =>
    (await as.api("/runs", { filename, code: String(script), vars })).executionId;

  const setUp = async (itx) => {
    await itx.agents.get("support").create();
    await itx.agents.get("support").ask("run: async () => 6 * 7");
  };
  await project.run(setUp);
  await start(ada, "broken.ts", (_) => Promise.reject(new Error(vars.text)), { text: HOSTILE });
  const refund = async (itx) => {
    await itx.fetch(`${vars.site}/orders/7`);
    await itx.workspace.readFile("notes").catch(() => {});
    await itx.search("first");
    await itx.search("second");
  };
  const id = await start(projectOf(context.id, bot.token), "refund.ts", refund, { site });

  const link = await network(t);
  const page = await visit(t, project, "runs", { url: link.url });
  const table = page.getByRole("table");
  const lists = (...askers) =>
    eventually(async () => assert.deepEqual(await table.locator('[data-label="Asked by"]').allTextContents(), askers));
  const all = ["The token bot", "ada@example.com", "The agent support", "The token tester"];
  await lists(...all);
  await shows(table.getByRole("row", { name: "refund.ts" }), "needs approval", "acme");
  await looksRight(page);

  const field = (label) => page.getByRole("search").getByLabel(label, { exact: true });
  const type = (label, text) =>
    field(label)
      .fill(text)
      .then(() => field(label).press("Tab"));
  await field("Token").selectOption({ label: "bot" });
  await lists(all[0]);
  await press(page, "Clear");
  await type("Person", "Ada@example.com");
  await lists(all[1]);
  await field("State").selectOption("succeeded");
  await shows(page, "No run matches.");
  await go(page, project, "runs/agent:/agents/support");
  await lists(all[2]);
  await press(page, "Clear");
  await field("Started").selectOption("between");
  await type("To", "2020-01-01T00:00");
  await shows(page, "No run matches.");
  await type("To", "2999-01-01T00:00");
  await lists(...all);
  await type("From", "2998-01-01T00:00");
  await shows(page, "No run matches.");
  await field("Started").selectOption("1h");

  await page.getByRole("link", { name: "broken.ts" }).click();
  await shows(page.getByRole("alert"), HOSTILE);
  await shows(page, "It made no calls.", "Promise.reject");
  await page.goBack();
  assert.equal(await field("Started").inputValue(), "1h");
  await page.getByRole("link", { name: "refund.ts" }).click();
  const calls = page.getByRole("article").getByRole("listitem");
  await shows(calls.nth(0), `GET ${site}/orders/7`, "404");
  await shows(calls.nth(1), 'workspace.readFile("notes")', "FORBIDDEN");
  await shows(calls.nth(2), 'search("first")', /^held$/);
  const { approvalIds } = (await project.api(`/runs/${id}`)).waitingFor;
  await ada.api(`/approvals/${approvalIds[0]}:decide`, { verdict: "approve" });
  await shows(calls.nth(2), "Approved by ada@example.com", "done");
  await shows(calls.nth(3), /^held$/);
  await calls.nth(0).locator("summary").click();
  await shows(calls.nth(0), /"status":\s404/);
  await looksRight(page);

  link.cut();
  await shows(page.getByRole("article").locator("header"), "offline");
  link.mend();
  await shows(page, "needs approval");
  await press(page, "Cancel the run");
  await shows(page.getByRole("dialog"), id, "1 call waiting for approval");
  await answer(page, {}, "End");
  await shows(page.getByRole("article").locator("header"), "cancelled");
  const states = async () => (await project.api("/approvals")).approvals.map(({ state }) => state);
  await eventually(async () => assert.deepEqual(await states(), ["approved", "withdrawn"]));
});
