// The project's model runs what follows "run:", never finishes a reply to "stall:", and echoes all else.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  answer,
  env,
  eventually,
  HOSTILE,
  lacks,
  looksRight,
  network,
  press,
  projectOf,
  shows,
  visit,
} from "./browser.js";

test("an agent is made, streams, runs scripts, is interrupted, and is found by what it says of itself", async (t) => {
  const project = projectOf(env.context, env.token);
  const link = await network(t);
  const page = await visit(t, project, "agents", { url: link.url });
  await shows(page, "Make your first agent");
  await press(page, "Make an agent");
  await answer(page, { Name: "support", Instructions: "Be brief." }, "Make the agent");
  const messages = page.getByRole("region", { name: "Messages" });
  const sidebar = page.getByRole("region", { name: "Agents" });
  const field = page.getByLabel("Message", { exact: true });
  const sent = () => eventually(async () => assert.equal(await field.inputValue(), ""));
  const say = async (text) => {
    await field.fill(text);
    await page.keyboard.press("Enter");
    await sent();
    await shows(messages, text);
  };

  await say(HOSTILE);
  await shows(messages, `echo: ${HOSTILE}`);
  await lacks(messages, "Thinking…");
  await eventually(async () => assert.equal(await messages.getByText("echo: ").count(), 1));

  await say("stall: now");
  await shows(messages, "So far, so good", "Thinking…");
  await looksRight(page);
  await field.fill("enough");
  await press(page, "Interrupt");
  await sent();
  await shows(messages, /^echo: .*enough/s);
  await lacks(messages, "So far, so good");
  await page.getByRole("button", { name: "Interrupt" }).waitFor({ state: "hidden" });

  const summary = { title: HOSTILE, activity: "Checking order 7", waitingFor: "user_input" };
  const event = JSON.stringify({ type: "events.iterate.com/agent/summary-updated", payload: summary });
  await say(`run: async (itx) => { await itx.agent.append(${event}); return 6 * 7 }`);
  await shows(messages.getByRole("group"), "succeeded", /^42$/);
  await shows(sidebar, HOSTILE, "Checking order 7", "needs you");

  link.cut();
  await shows(page, "Connection lost");
  await project.run(async (itx) => {
    const child = itx.agents.get("/agents/support/research");
    await child.create();
    await itx.agents.get("support").ask("while you were away");
  });
  link.mend();
  await shows(messages, /^echo: .*while you were away/s);
  await shows(sidebar, "research");
  await lacks(page, "Connection lost");

  await page.keyboard.press("Control+k");
  await page.keyboard.type("resea");
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: "research" }).waitFor();
  await page.getByRole("article").getByRole("link", { name: HOSTILE }).waitFor();
  await press(page, "Pin");
  await sidebar.getByRole("link").first().getByRole("img", { name: "pinned" }).waitFor();

  await project.api(":gate", { name: "search", verdict: "hold" });
  await say('run: async (itx) => (await itx.search("streams"), "went through")');
  await shows(page, "Waiting for your approval: search");
  await looksRight(page);
  await page.getByRole("link", { name: "Review" }).click();
  await press(page, "Approve");
  await shows(page, "The call was made.");
  await page.goBack();
  await shows(page, "has ended: succeeded");
  await page.locator("details.script summary").getByText("ended", { exact: true }).waitFor();

  await press(page, "Delete");
  await answer(page, {}, "Delete");
  await lacks(sidebar, "research");
  await page.getByRole("heading", { name: HOSTILE }).waitFor();
});
