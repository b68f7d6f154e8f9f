import assert from "node:assert/strict";
import { test } from "node:test";
import { answer, eventually, go, lacks, looksRight, newProject, press, shows, visit } from "./browser.js";

test("a budget pauses an agent until it is raised, and usage counts each call once, with denials", async (t) => {
  const project = await newProject();
  const page = await visit(t, project, "budgets");
  const cellsOf = (name) => page.getByRole("row", { name }).first().getByRole("cell").allTextContents();
  await press(page, "Set a budget");
  await answer(page, { For: "The whole project", Tokens: "10" }, "Save");
  await shows(page, "0 of 10 tokens");

  await project.run(async (itx) => {
    await itx.agents.get("clerk").create();
    await itx.agents.get("clerk").message("hello");
  });
  await go(page, project, "agents/agents/clerk");
  await page.getByRole("article").getByRole("link", { name: "Budgets" }).click();
  await press(page.getByRole("row", { name: "The whole project" }), "Edit");
  await project.api("/budgets", { tokens: 20, windowMs: 3_600_000 });
  await answer(page, { Tokens: "500000" }, "Save");
  await shows(page.getByRole("dialog"), "meanwhile");
  await press(page, "Cancel");
  await shows(page, "0 of 20 tokens");
  await press(page.getByRole("row", { name: "The whole project" }), "Edit");
  await answer(page, { Tokens: "500000" }, "Save");

  const tokens = await eventually(async () => {
    const { total } = await project.api("/budgets:cost");
    assert.ok(total.tokens > 0);
    return total.tokens.toLocaleString("en");
  });
  await page.reload();
  await shows(page, `${tokens} of 500,000 tokens`, "The agent clerk");
  assert.deepEqual(await cellsOf("/agents/clerk"), ["/agents/clerk", "fake", "1", tokens, "no price"]);
  await looksRight(page);
  await press(page, "Remove");
  await shows(page.getByRole("dialog"), "Remove the budget of the whole project?");
  await answer(page, {}, "Remove");
  await lacks(page, "500,000");

  await project.run(async (itx) => {
    await itx.streams.get("/a").append({ type: "t" });
    await itx.provideCapability({ name: "log", capability: await itx.streams.get("/a") });
    await itx.log.append({ type: "t" });
    await itx.gate({ name: "log.append", verdict: "deny", condition: "args[0].type == 'big'" });
    await itx.gate({ name: "search", verdict: "deny" });
    await itx.gate({ name: "repos", verdict: "hold" });
    const narrowed = await itx.narrow({ allow: [["streams"]] });
    await Promise.allSettled([itx.log.append({ type: "big" }), itx.search("a"), narrowed.workspace.readFile("a")]);
  });
  const held = assert.rejects(project.api(":invoke", { path: ["repos", "list"], args: [] }), { code: "FORBIDDEN" });
  const id = await eventually(async () => (await project.api("/approvals")).approvals[0].id);
  await project.api(`/approvals/${id}:decide`, { verdict: "reject" });
  await held;
  await go(page, project, "usage");
  const expected = {
    agents: "2 0 0",
    streams: "1 0 0",
    log: "2 1 1",
    search: "1 1 1",
    workspace: "1 1 1",
    repos: "1 1 1",
  };
  await page.getByRole("table").waitFor();
  for (const [name, counts] of Object.entries(expected))
    assert.equal((await cellsOf(name)).slice(1, 4).join(" "), counts, name);
  await looksRight(page);
});
