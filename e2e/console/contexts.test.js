import assert from "node:assert/strict";
import { test } from "node:test";
import { connectItx } from "../../sdk/typescript/src/index.js";
import { answer, env, HOSTILE, lacks, looksRight, newProject, press, shows, visit } from "./browser.js";

test("the chain shows where entries come from, what they shadow, and which would answer", async (t) => {
  const project = await newProject();
  const itx = connectItx({ url: env.url, token: project.token, context: project.id });
  t.after(() => itx[Symbol.asyncDispose]());
  await itx.provideCapability({ name: "shop", capability: await itx.streams.get("/shop"), instructions: HOSTILE });
  const page = await visit(t, project, "contexts");
  await press(page, "Make a child context");
  await answer(page, { Name: HOSTILE }, "Make the context");
  await page.getByRole("heading", { name: HOSTILE, level: 2 }).waitFor();

  const child = await itx.contexts.get(HOSTILE);
  await child.provideCapability({ name: "fetch", capability: () => "mock" });
  await child.provideCapability({ name: "shop.refund", capability: () => "mock" });
  const chain = page.getByRole("list", { name: "The chain" });
  await shows(
    chain,
    "shadows fetch of the defaults",
    `shadowed by fetch of ${HOSTILE}`,
    /^connected$/,
    `shadows a part of shop of ${project.slug}`,
  );

  const path = page.getByLabel("Which entry would answer this path?");
  await path.fill("shop.orders.list");
  await shows(page, `Answered by shop of ${project.slug}, which gets orders.list.`);
  await path.fill("shpo");
  await shows(page, 'did you mean "shop"?');
  await path.fill("await itx.shop.refund({ id: 7 })");
  await shows(page, `Answered by shop.refund of ${HOSTILE}.`);

  await press(page, "Gate a path");
  await answer(page, { "Only when": "args[0] >" }, "Add the gate");
  await shows(page.getByRole("dialog"), "BAD_REQUEST");
  await looksRight(page);
  await answer(page, { "Only when": "args[0] > 5", Verdict: "deny" }, "Add the gate");
  await shows(page, "Denied by the gate on shop.refund when args[0] > 5.");
  await assert.rejects(async () => child.shop.refund(6), { code: "FORBIDDEN" });
  await looksRight(page);
  await press(page, "Lift");
  await answer(page, {}, "Lift");
  await lacks(page, "Gate on");

  await itx[Symbol.asyncDispose]();
  await shows(page, /^disconnected$/, "Its provider is not connected");
  await press(page, "Revoke shop.refund");
  await answer(page, {}, "Revoke");
  await shows(page, `Answered by shop of ${project.slug}, which gets refund.`);
});
