// These need e2e/tools/signin-provider.js.

import assert from "node:assert/strict";
import { test } from "node:test";
import { answer, looksRight, newPage, newProject, press, projectOf, rest, shows, visit } from "./browser.js";

test("a customer connects an account by the link in an error", async (t) => {
  const issuer = process.env.ITX_TEST_ISSUER;
  const project = projectOf(process.env.ITX_CONTEXT, process.env.ITX_TOKEN);
  const customers = await project.run(
    async (itx) => {
      const ids = [];
      for (const name of ["acme", "other"]) ids.push((await itx.extend({ name }).describe()).context);
      const oauth = { issuer: vars.issuer, clientId: "app", clientSecret: "the-app-secret", perContext: true };
      const scopes = ["openid", "email", "offline_access"];
      await itx.secrets.connect({ path: "~/me", origins: [vars.issuer], sharedWith: ids, oauth: { ...oauth, scopes } });
      return ids;
    },
    { issuer },
  );
  const [acme, other] = await Promise.all(
    customers.map(async (context) => (await project.api("/tokens", { context })).token),
  );
  const whoAmI = (token) =>
    project.run(
      async () =>
        fetch(`${vars.issuer}/me`, { headers: { authorization: 'Bearer getSecret("~/me")' } }).then(
          async (response) => (response.ok ? response.json() : [response.status, ...response.headers]),
          (error) => error.details,
        ),
      { issuer },
      token,
      "self",
    );
  const { reason, connectUrl } = await whoAmI(acme);
  assert.equal(reason, "not-connected");

  const [page, stranger] = [await newPage(t), await newPage(t)];
  await stranger.goto(connectUrl); // As a chat's preview does.
  await page.goto(connectUrl);
  assert.match(
    await page.innerText("main"),
    new RegExp(`sign in at ${new URL(issuer).host}, and give acme in the project`),
  );
  await page.getByRole("button").click();
  await page.locator("[name=email]").fill("ada@acme.example");
  assert.equal((await stranger.goto(connectUrl)).status(), 403);
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: "Connected", exact: true }).waitFor();
  assert.equal((await page.goto(connectUrl)).status(), 404);

  assert.equal((await whoAmI(acme)).email, "ada@acme.example");
  assert.equal((await whoAmI(other)).reason, "not-connected");

  const tokens = await (await fetch(`${issuer}/issued`)).json();
  assert.equal(tokens.length, 2);
  const get = (path) => rest(project.token, path);
  const { streams } = await get(`/v1/streams/${project.id}`);
  const all = JSON.stringify(await Promise.all(streams.map(({ path }) => get(`/v1/streams/${project.id}${path}`))));
  assert.match(all, /secret\/connected/);
  const runs = [...new Set(all.match(/run_[a-z0-9]+/g))];
  const traces = await project.run(
    async (itx) => (itx.runs ? Promise.all(vars.runs.map((id) => itx.runs.trace(id).catch(() => []))) : []),
    { runs },
  );
  for (const hidden of [...tokens, "the-app-secret"]) assert.ok(!(all + JSON.stringify(traces)).includes(hidden));

  const headers = { authorization: `Basic ${btoa("app:the-app-secret")}` };
  await fetch(`${issuer}/token/revocation`, {
    method: "POST",
    headers,
    body: new URLSearchParams({ token: tokens[1] }),
  });
  assert.match(JSON.stringify(await whoAmI(acme)), /"connectUrl":"http[^"]+\/connect\//);
});

test("an owner sets up an account for each customer, connects one and disconnects it", async (t) => {
  const issuer = process.env.ITX_TEST_ISSUER;
  const project = await newProject();
  const { id } = (await project.api(":narrow", { name: "acme", allow: [["fetch"]] })).context;
  const whoAmI = () =>
    project.run(
      async () =>
        fetch(`${vars.issuer}/me`, { headers: { authorization: 'Bearer getSecret("~/crm")' } }).then(
          async (response) => (await response.json()).email,
          (error) => error.details.reason,
        ),
      { issuer },
      project.token,
      id,
    );
  const page = await visit(t, project, "accounts");
  const dialog = page.getByRole("dialog").last();
  const row = page.getByRole("row").filter({ has: page.getByRole("link", { name: "acme" }) });

  await press(page, "Connect an account");
  const client = {
    Issuer: issuer,
    "Client id": "app",
    "Client secret": "the-app-secret",
    Scopes: "openid email offline_access",
  };
  await answer(page, { Path: "crm", "Who signs in": "each", Origins: issuer, ...client }, "Get the link");
  await shows(dialog, "/connect/callback");
  await press(dialog, "Done");
  await press(page, "Get a link");
  await answer(page, { Context: "acme" }, "Get the link");
  await shows(dialog, "Connect ~/crm of acme");
  await shows(row, "not connected");
  await looksRight(page);

  const [tab] = await Promise.all([
    page.context().waitForEvent("page"),
    dialog.getByRole("link", { name: "Open the link" }).click(),
  ]);
  await tab.getByRole("button").click();
  await tab.locator("[name=email]").fill("ada@acme.example");
  await tab.keyboard.press("Enter");
  await tab.getByRole("heading", { name: "Connected", exact: true }).waitFor();
  await tab.close();
  await press(dialog, "Done");
  await page.reload();
  await shows(row, /^connected$/);
  assert.equal(await whoAmI(), "ada@acme.example");
  await looksRight(page);

  await press(row, "Reconnect");
  const unused = await dialog.getByRole("link", { name: "Open the link" }).getAttribute("href");
  await press(dialog, "Done");
  assert.equal(await whoAmI(), "ada@acme.example");
  await press(row, "Disconnect");
  await shows(dialog, "Disconnect the account ~/crm of acme?");
  await answer(page, {}, "Disconnect");
  await shows(row, "not connected");
  assert.equal(await whoAmI(), "not-connected");
  assert.equal((await fetch(unused)).status, 404);
});
