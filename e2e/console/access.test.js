// The pages Permissions, People and Tokens.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  ADMIN,
  answer,
  eventually,
  go,
  HOSTILE,
  holdRequest,
  lacks,
  looksRight,
  loseReply,
  newProject,
  press,
  rest,
  shows,
  upstream,
  visit,
} from "./browser.js";

const ADA = "ada@example.com";

/** Returns the token that a dialog shows, and closes it. */
async function takeToken(page) {
  const token = await page.getByRole("dialog").getByText(/^itx_/).textContent();
  await press(page, "Done");
  return token;
}

const ends = (token) => eventually(() => assert.rejects(rest(token, "/v1/caller"), { code: "UNAUTHENTICATED" }));

test("a remembered approval answers later calls, and is widened and revoked as a permission", async (t) => {
  const project = await newProject();
  const site = await upstream(t, (request, response) => response.end(request.method));
  const { context } = await project.api(":extend", { name: "acme" });
  const { token } = await project.api("/tokens", { name: "bot", context: context.id });
  const script = async (itx) => (await itx.fetch(vars.site, { method: vars.method })).text();
  const send = (method) => project.run(script, { site, method }, token, context.id);
  const held = () => eventually(async () => (await project.api("/approvals?state=pending")).approvals[0].id);
  const permissions = async () => (await project.api("/permissions")).permissions;

  const sent = send("GET");
  const page = await visit(t, project, `approvals/${await held()}`);
  await shows(page.getByRole("article"), "The token bot, in acme");
  await press(page, "Approve and remember…");
  await shows(page.getByRole("dialog"), "GET and HEAD requests to 127.0.0.1");
  await looksRight(page);
  await answer(page, {}, "Approve and remember");
  assert.deepEqual([await sent, await send("GET")], ["GET", "GET"]);
  await shows(page, "Remembered");
  await page.getByRole("link", { name: "Permissions" }).click();
  const table = page.getByRole("table");
  await shows(table, "GET and HEAD requests to 127.0.0.1", "acme", "tester");

  const posted = send("POST");
  const released = await held();
  await press(page, "Widen");
  await answer(page, { Allows: "POST requests too", For: "The whole project" }, "Widen");
  assert.equal(await posted, "POST");
  await lacks(table, "acme");
  await go(page, project, `approvals/${released}`);
  await page.getByRole("link", { name: "a permission" }).click();

  await press(page, "Grant a permission");
  await answer(page, {}, "Grant");
  await shows(page.getByRole("dialog").getByRole("alert"), "host");
  await loseReply(page, ({ pathname }) => pathname.endsWith("/permissions"));
  await answer(page, { Host: "api.example.com", Methods: "PUT", For: { label: "acme" } }, "Grant");
  await shows(page.getByRole("dialog"), "may have been done");
  await answer(page, {}, "Grant");
  await shows(table, "PUT requests to api.example.com");
  assert.equal((await permissions()).length, 2);
  await looksRight(page);

  await press(page.getByRole("row", { name: "127.0.0.1" }), "Revoke");
  await shows(page.getByRole("dialog"), "Revoke the permission for 127.0.0.1", "The whole project");
  await answer(page, {}, "Revoke");
  const refused = assert.rejects(send("GET"), { code: "FORBIDDEN" });
  await project.api(`/approvals/${await held()}:decide`, { verdict: "reject" });
  await refused;
});

test("a person is added, changed beside someone else's change, and removed with what they made", async (t) => {
  const project = await newProject();
  await project.api(":extend", { name: "acme" });
  const people = async () => (await project.api("/people")).people;
  const page = await visit(t, project, "people");
  await shows(page, "No one has been added");
  const add = async (fields) => {
    await press(page, "Add a person");
    await answer(page, fields, "Add");
  };
  await add({ "Email or group": HOSTILE, "An approver decides for": { label: "acme" } });
  await add({ "Email or group": ADA, Role: "member" });
  await add({ "Email or group": ADA, Role: "approver" });
  await shows(page.getByRole("dialog"), "exists already");
  await press(page, "Cancel");
  await shows(page.getByRole("row", { name: HOSTILE }), "group", "approver", "acme");

  const ada = page.getByRole("row", { name: ADA });
  await press(ada, "Edit");
  await page.getByRole("dialog").waitFor();
  await project.api("/people", { email: ADA, role: "member", telegramId: "42" });
  await answer(page, { "Slack id": "U1" }, "Save");
  await shows(ada, "Slack · Telegram");
  await looksRight(page);

  await press(ada, "Token");
  await answer(page, {}, "Make the token");
  const own = await takeToken(page);
  const made = await rest(own, `/v1/contexts/${project.id}/tokens`, { name: "deploy" });
  await press(ada, "Edit");
  await answer(page, { Role: "approver" }, "Save");
  await shows(page.getByRole("dialog").last(), `Replace the role of ${ADA}?`, "deploy");
  await press(page.getByRole("dialog").last(), "Cancel");
  await press(page, "Cancel");
  assert.equal((await people()).find(({ email }) => email === ADA).role, "member");

  await press(ada, "Remove");
  await shows(page.getByRole("dialog"), `Remove the person ${ADA}?`, "1 token: deploy");
  await looksRight(page);
  await answer(page, { "The tokens and links it made": "true" }, "Remove");
  await lacks(page.getByRole("table"), ADA);
  await ends(own);
  assert.equal((await rest(made.token, "/v1/caller")).kind, "member");
});

test("a token is made once and revoked, and one for several projects is in the list of each", async (t) => {
  const [project, other] = [await newProject(), await newProject()];
  const page = await visit(t, project, "tokens", { token: ADMIN });
  const names = async () => (await project.api("/tokens")).tokens.map(({ name }) => name).sort();
  const isTokens = ({ pathname }) => pathname.endsWith("/tokens");

  await press(page, "Make a token");
  await loseReply(page, isTokens);
  await answer(page, { Name: HOSTILE }, "Make the token");
  await shows(page.getByRole("dialog"), "may have been done");
  await answer(page, {}, "Make the token");
  const confined = await takeToken(page);
  assert.equal((await rest(confined, "/v1/caller")).kind, "confined");
  assert.deepEqual(await names(), [HOSTILE, "tester"]);

  await press(page, "For several projects…");
  await answer(page, { Name: "release", Projects: `${project.slug}, ${other.slug}` }, "Make the token");
  const shared = await takeToken(page);
  const release = page.getByRole("row", { name: "release" });
  await shows(release, project.slug, other.slug, "in 30 days");
  await looksRight(page);
  const members = await visit(t, other, "tokens");
  await shows(members.getByRole("row", { name: "release" }), "The admin revokes it");
  await lacks(members, project.slug);

  await press(page.getByRole("row", { name: HOSTILE }), "Revoke");
  await page.getByRole("dialog").waitFor();
  const { sent } = await holdRequest(page, /\/tokens\/tok_/);
  await press(page.getByRole("dialog"), "Revoke");
  await sent;
  const dropped = page.waitForEvent("requestfailed");
  await press(page, "Cancel");
  assert.equal((await dropped).method(), "DELETE");
  assert.deepEqual(await names(), [HOSTILE, "tester"]);

  await page.getByLabel("Filter tokens").fill("rele");
  await lacks(page.getByRole("table"), "tester");
  await press(release, "Revoke");
  await shows(page.getByRole("dialog"), "Revoke the token release?", other.slug);
  await answer(page, {}, "Revoke");
  await shows(page, "None matches.");
  await ends(shared);
});
