import assert from "node:assert/strict";
import { test } from "node:test";
import {
  answer,
  go,
  holdWrite,
  lacks,
  looksRight,
  loseReply,
  newProject,
  press,
  shows,
  upstream,
  visit,
} from "./browser.js";

test("secrets are written and never shown, keep their kind, and are replaced only knowingly", async (t) => {
  const project = await newProject();
  const sent = [];
  const site = await upstream(t, (request, response) => response.end(String(sent.push(request.headers["x-key"]))));
  const { id } = (await project.api(":narrow", { name: "acme", allow: [["fetch"]] })).context;
  async function filled(placeholder, context = project.id) {
    const call = async (itx) => (await itx.fetch(vars.site, { headers: { "x-key": vars.placeholder } })).status;
    await project.run(call, { site, placeholder }, project.token, context);
    return sent.at(-1);
  }
  const password = () => filled('getSecret("/secrets/db", { field: "password" })');
  const page = await visit(t, project, "secrets");
  const dialog = page.getByRole("dialog").last();
  const row = page.getByRole("row", { name: "/secrets/db" });

  await press(page, "Add a secret");
  const db = {
    Path: "db",
    Value: '{"user": "ada", "password": "sk-first-value"}',
    "The value is": "json",
    Origins: site,
  };
  await answer(page, { ...db, "Shared with": "acmé" }, "Save");
  await shows(dialog, "There is no context acmé.");
  await answer(page, { "Shared with": "acme" }, "Save");
  await shows(row, "JSON", site, "acme");
  assert.equal(await password(), "sk-first-value");
  assert.doesNotMatch(await page.content(), /sk-first-value/);

  await press(page, "Add a secret");
  await answer(page, { Path: "/secrets/db", Value: "sk-by-mistake", Origins: site }, "Save");
  await shows(dialog, "Replace the secret /secrets/db?", "its sharing with 1 context: acme");
  await looksRight(page);
  await press(dialog, "Cancel");
  const request = await holdWrite(page, "**/secrets");
  await dialog.getByLabel("Path").fill("cancelled");
  await press(dialog, "Save");
  await request.sent;
  const aborted = page.waitForEvent("requestfailed", (request) => request.method() === "POST");
  await press(dialog, "Cancel");
  await aborted;

  await press(row, "Replace");
  await dialog.waitFor();
  const material = { user: "ada", password: "sk-someone-elses" };
  await project.api("/secrets", {
    path: "/secrets/db",
    material,
    origins: [site],
    publicFields: ["user"],
    sharedWith: [id],
  });
  const second = { Value: '{"user": "ada", "password": "sk-second-value"}' };
  await answer(page, second, "Save");
  await shows(dialog, "has been changed since it was read");
  assert.equal(await password(), "sk-someone-elses");
  await press(dialog, "Cancel");
  await page.reload();
  await press(row, "Replace");
  await answer(page, second, "Save");
  assert.equal(await password(), "sk-second-value");
  const { secrets } = await project.api("/secrets");
  assert.deepEqual(
    secrets.map(({ path, publicFields, sharedWith }) => [path, publicFields, sharedWith]),
    [["/secrets/db", ["user"], [id]]],
  );

  await go(page, project, `contexts/${id}`);
  await press(page, "Add a secret");
  await answer(page, { Path: "token", Value: "sk-acmes-own", Origins: site }, "Save");
  await shows(page.getByRole("table"), "~/token");
  await lacks(page, "/secrets/db");
  assert.equal(await filled('getSecret("~/token")', id), "sk-acmes-own");

  await project.api("/hooks", {
    name: "pay",
    stream: "/pay",
    verify: { scheme: "stripe", secret: "whsec_of-the-hook" },
  });
  await go(page, project, "secrets");
  const own = page.getByRole("row", { name: "~/token" });
  await shows(own, "acme");
  await looksRight(page);
  await press(page.getByRole("row", { name: "verifies webhooks" }), "Delete");
  await shows(dialog, "the deliveries to the hook pay");
  await press(dialog, "Cancel");
  await page.getByLabel("Filter secrets").fill("acme");
  await lacks(page, "/secrets/db");
  await press(own, "Delete");
  await shows(dialog, "Delete the secret ~/token of acme?");
  await loseReply(page, "**/secrets:delete");
  await answer(page, {}, "Delete");
  await answer(page, {}, "Delete");
  await dialog.waitFor({ state: "detached" });
  await shows(page, "No secrets match.");
});
