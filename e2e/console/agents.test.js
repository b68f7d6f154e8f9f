// A new project's model runs what follows "run:", and echoes all else.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  answer,
  eventually,
  go,
  HOSTILE,
  lacks,
  looksRight,
  network,
  newProject,
  press,
  shows,
  visit,
} from "./browser.js";

async function say(page, text) {
  const field = page.getByLabel("Message", { exact: true });
  await field.fill(text);
  await field.press("Enter");
  await eventually(async () => assert.equal(await field.inputValue(), ""));
}

const infoOf = (project, name) => project.run(async (itx) => itx.agents.get(vars.name).info(), { name });

test("agents that need a person are marked, counted and first, and the rest go by their last message", async (t) => {
  const project = await newProject();
  const link = await network(t);
  const page = await visit(t, project, "agents", { url: link.url });
  await shows(page, "Make your first agent");
  await press(page, "Make an agent");
  await answer(page, { Name: "/orders", Instructions: "Be brief." }, "Make the agent");
  const messages = page.getByRole("region", { name: "Messages" });
  const sidebar = page.getByRole("region", { name: "Agents" });
  const startsWith = (...titles) =>
    eventually(async () =>
      assert.deepEqual((await sidebar.locator("li strong").allTextContents()).slice(0, titles.length), titles),
    );

  const summary = { title: HOSTILE, activity: "Checking order 7", waitingFor: "user_input" };
  const event = JSON.stringify({ type: "events.iterate.com/agent/summary-updated", payload: summary });
  await say(page, `run: async (itx) => { await itx.agent.append(${event}); return 6 * 7 }`);
  await shows(messages.getByRole("group"), "succeeded", /^42$/);
  await shows(sidebar, HOSTILE, "Checking order 7", "needs you");

  link.cut();
  await shows(page, "Connection lost");
  await project.api(":gate", { name: "search", verdict: "hold" });
  await project.run(async (itx) => {
    for (const name of ["held", "old", "old/child", "older", "orders/research", "new"])
      await itx.agents.get(name).create();
    await itx.agents.get("orders").ask("while you were away");
    await itx.agents.get("held").ask('run: async (itx) => (await itx.search("streams"), "went through")');
    await itx.agents.get("older").ask("hello");
    await itx.agents.get("old/child").ask("hello");
  });
  link.mend();
  await shows(messages, /^echo: .*while you were away/s);
  await startsWith("held", "old", "child", "older", HOSTILE, "research", "new");
  await shows(sidebar.getByRole("link", { name: "held" }), "needs approval");
  await press(sidebar, "Need you 1");
  await eventually(async () => assert.equal(await sidebar.getByRole("listitem").count(), 1));
  await press(sidebar, "All 7");

  await page.keyboard.press("Control+k");
  await page.keyboard.type("resea");
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: "research" }).waitFor();
  await page.getByRole("article").getByRole("link", { name: HOSTILE }).waitFor();
  await press(page, "Pin");
  await startsWith("held", "research");

  await go(page, project, "agents/held");
  await shows(page, "Waiting for your approval: search");
  await looksRight(page);
  await page.getByRole("link", { name: "Review" }).waitFor();
  await press(page, "Stop");
  await shows(page.getByRole("dialog"), "Stop the agent /agents/held?", "1 waiting script", /^search/);
  await press(page, "Cancel");
  const [{ id }] = (await project.api("/approvals")).approvals;
  await project.api(`/approvals/${id}:decide`, { verdict: "approve" });
  await shows(messages, "has ended: succeeded", /^ended$/);
  await shows(sidebar, "Need you 0");

  await go(page, project, "agents/nobody");
  await shows(page, "There is no agent /nobody");
  await go(page, project, "agents/agents/orders");
  await page.getByRole("heading", { name: HOSTILE }).waitFor();
  await press(page, "Delete");
  await shows(page.getByRole("dialog"), "Delete the agent /agents/orders?", "/agents/orders/research");
  await answer(page, {}, "Delete");
  await lacks(sidebar, "research");
  await shows(sidebar, "All 5");
});

test("a paused agent keeps its cost, has its limits raised, and a save undoes no one else's", async (t) => {
  const project = await newProject();
  const page = await visit(t, project, "agents/templates");
  await press(page, "Add a template");
  await answer(page, { Name: "desk", Instructions: "Be brief.", Turns: "1", "May use only": "streams./a" }, "Save");
  await shows(page.getByRole("table"), "Be brief.", "streams./a");
  await press(page, "Add a template");
  await answer(page, { Name: "desk" }, "Save");
  await shows(page.getByRole("dialog"), "already");
  await press(page, "Cancel");
  await press(page, "Edit");
  await project.run(async (itx) => {
    const [{ config }] = await itx.agents.templates();
    await itx.agents.setTemplate("desk", { ...config, instructions: "Be kind." });
  });
  await answer(page, { Turns: "2" }, "Save");
  await shows(page.getByRole("dialog"), "meanwhile");
  await press(page, "Cancel");
  await shows(page.getByRole("table"), "Be kind.");
  await looksRight(page);

  await press(page, "Use");
  await answer(page, { Name: "clerk" }, "Make the agent");
  await shows(page, "follows desk");
  const work = "run: async (itx) => itx.agent.message('run: async () => 1')";
  await say(page, work);
  await shows(page, "have taken 1 turns");
  await press(page, "Resume");
  await eventually(async () => {
    const { spent, total } = await infoOf(project, "clerk");
    assert.ok(spent.tokens > 0 && spent.tokens < total.tokens);
    assert.match(await page.locator(".conversation > header").textContent(), RegExp(total.tokens.toLocaleString("en")));
  });
  await say(page, work);
  await shows(page, "have taken 1 turns");
  await press(page, "Raise the limits");
  await page.getByRole("dialog").waitFor();
  await project.run(async (itx) => itx.agents.get("clerk").configure({ tokenBudget: 900_000 }));
  await answer(page, { Turns: "20" }, "Save");
  await lacks(page, "Paused: ");

  await press(page, "Configure");
  assert.equal(await page.getByLabel("Token budget").inputValue(), "900000");
  await project.run(async (itx) => itx.agents.get("clerk").configure({ instructions: "Theirs." }));
  await answer(page, { Instructions: "Mine." }, "Save");
  await shows(page.getByRole("dialog"), "changed the agent's instructions meanwhile");
  assert.deepEqual((await infoOf(project, "clerk")).config, {
    template: "desk",
    instructions: "Theirs.",
    allow: [["streams", "/a"]],
    maxAutonomousTurns: 20,
    tokenBudget: 900_000,
  });
});
