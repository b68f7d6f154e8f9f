import assert from "node:assert/strict";
import { test } from "node:test";
import { connectItx } from "../../sdk/typescript/src/index.js";
import {
  answer,
  env,
  go,
  HOSTILE,
  lacks,
  looksRight,
  loseReply,
  network,
  newProject,
  press,
  shows,
  visit,
} from "./browser.js";

test("the chain shows what shadows and hides each entry, and destroys only what a dialog has named", async (t) => {
  const project = await newProject();
  const itx = connectItx({ url: env.url, token: project.token, context: project.id });
  t.after(() => itx[Symbol.asyncDispose]());
  await itx.provideCapability({ name: "shop", capability: () => "real", instructions: HOSTILE });
  await itx.provideCapability({ name: "log", capability: await itx.streams.get("/log") });
  const link = await network(t);
  const page = await visit(t, project, "contexts", { url: link.url });
  const dialog = page.getByRole("dialog");
  const children = async () => (await project.api("/contexts")).contexts;

  await press(page, "Make a child context");
  await loseReply(page, "**/*:narrow");
  await answer(page, { Name: HOSTILE, "Inherit only": "shop.refund, fetch" }, "Make the context");
  await shows(dialog, "reply was lost");
  await answer(page, {}, "Make the context");
  await page.getByRole("heading", { name: HOSTILE, level: 2 }).waitFor();
  assert.equal((await children()).length, 1);

  const child = await itx.contexts.get(HOSTILE);
  await child.provideCapability({ name: "fetch", capability: () => "mock" });
  await child.provideCapability({ name: "shop.refund", capability: () => "mock" });
  const chain = page.getByRole("list", { name: "The chain" });
  const rowOf = (name) => chain.locator(".card li").filter({ has: page.getByRole("button", { name, exact: true }) });
  await shows(chain, "shadows fetch of the defaults", `shadowed by fetch of ${HOSTILE}`, /^connected$/);
  await shows(rowOf("shop"), `shadowed by shop.refund of ${HOSTILE}`);
  await shows(rowOf("log"), "hidden by narrowing");

  const path = page.getByLabel("Which entry would answer this path?");
  await path.fill("shpo");
  await shows(page, 'did you mean "shop');
  await path.fill("await itx.shop.refund({ id: 7 })");
  await shows(page, `Answered by shop.refund of ${HOSTILE}.`);
  await looksRight(page);

  // What was provided after the dialog opened is not what it asked about.
  await press(page, "Revoke shop.refund");
  await shows(dialog, `Revoke the live entry shop.refund of ${HOSTILE}?`, `may then go to shop of ${project.slug}`);
  await child.provideCapability({ name: "shop.refund", capability: () => "newer" });
  await answer(page, {}, "Revoke");
  await shows(dialog, "provided shop.refund again meanwhile");
  assert.equal(await child.shop.refund(), "newer");
  await press(page, "Cancel");
  await child.revokeCapability({ name: "shop.refund" });
  await shows(page, `shop of ${project.slug}, which gets refund.`);
  await lacks(rowOf("shop"), /shadowed|hidden/);

  // The project's entry is everyone's, so a customer's page can only deny it there.
  assert.equal(await page.getByRole("button", { name: "Revoke shop", exact: true }).count(), 0);
  await press(page, "Deny here shop");
  await answer(page, {}, "Add the gate");
  await shows(page, "Denied: ");
  assert.equal(await itx.shop(), "real");

  await press(page, "Edit the narrowing");
  await child.guards.setAllow([["log"], ["streams", "/a.b"]]);
  await answer(page, { "Inherit only": "shop" }, "Save");
  await shows(dialog, "has been changed since it was read");
  await press(page, "Cancel");
  await shows(chain, 'Inherits only log, streams["/a.b"]');
  await press(page, "Edit the narrowing");
  await answer(page, { "Inherit only": `${await dialog.getByLabel("Inherit only").inputValue()} fetch` }, "Save");
  assert.deepEqual((await child.guards.list()).find(({ allow }) => allow).allow, [
    ["log"],
    ["streams", "/a.b"],
    ["fetch"],
  ]);
  await path.fill("log.apend");
  await shows(page, /Nothing answers: .*did you mean/);

  link.cut();
  await shows(chain, /^offline$/);
  await lacks(chain, /^connected$/);
  link.mend();
  const [{ id, base }] = await children();
  await child.extend({ name: "helper" }).describe();
  await project.api("/tokens", { name: "bot", context: id });
  await project.stream(`${base}/notes:append`, { events: [{ type: "t" }] });
  await itx[Symbol.asyncDispose]();
  await shows(chain, /^disconnected$/);

  await go(page, project, "contexts");
  await press(page, "Revoke log");
  await shows(dialog, `Revoke the alias log of ${project.slug}?`, `in up to 2 contexts: ${HOSTILE}, ${HOSTILE}/helper`);
  await answer(page, {}, "Revoke");
  await rowOf("log").waitFor({ state: "detached" });
  await press(page, "Make a child context");
  await answer(page, { Name: HOSTILE }, "Make the context");
  await shows(dialog, "already");
  await press(page, "Cancel");

  await go(page, project, `contexts/${id}`);
  await press(page, "Delete the context");
  await shows(
    dialog,
    `Delete the context ${HOSTILE}?`,
    "1 descendant context",
    "1 token: bot",
    "1 gate: shop",
    /streams?: .*notes/,
    "the live entry fetch",
  );
  await looksRight(page);
  await answer(page, {}, "Delete");
  assert.deepEqual(await children(), []);
});
