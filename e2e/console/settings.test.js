import assert from "node:assert/strict";
import { test } from "node:test";
import {
  answer,
  eventually,
  go,
  HOSTILE,
  looksRight,
  newProject,
  press,
  rest,
  shows,
  upstream,
  visit,
} from "./browser.js";

test("a secret is written and never shown, rules judge its use, and usage counts that", async (t) => {
  const project = await newProject();
  const keys = [];
  const site = await upstream(t, (request, response) => response.end(String(keys.push(request.headers["x-key"]))));
  const call = () =>
    project.run(
      async (itx) => (await itx.fetch(vars.site, { headers: { "x-key": 'getSecret("/secrets/shop")' } })).status,
      { site },
    );
  const page = await visit(t, project, "secrets");
  await press(page, "Add a secret");
  await answer(page, { Path: "shop", Value: "sk-very-secret", Origins: site }, "Save");
  await shows(page.getByRole("table"), "/secrets/shop", site);
  await call();
  assert.deepEqual(keys, ["sk-very-secret"]);
  assert.doesNotMatch(await page.content(), /sk-very-secret/);
  await looksRight(page);

  await go(page, project, "rules");
  await press(page, "Add a rule");
  await answer(page, { Name: HOSTILE, Verdict: "deny" }, "Save");
  await shows(page.getByRole("table"), "every request");
  await assert.rejects(call(), { code: "FORBIDDEN" });
  await press(page, "Add a rule");
  await answer(page, { Name: "shop", Verdict: "allow", Hosts: "127.0.0.1", Methods: "GET, HEAD" }, "Save");
  await shows(page, "GET or HEAD requests to 127.0.0.1");
  assert.equal(await call(), 200);
  await looksRight(page);
  await press(page, "Move shop down");
  await eventually(async () =>
    assert.deepEqual(
      (await project.api("/rules")).rules.map(({ key }) => key),
      [HOSTILE, "shop"],
    ),
  );

  await go(page, project, "usage");
  await page.getByRole("img", { name: /Calls over time/ }).waitFor();
  assert.deepEqual((await page.getByRole("row", { name: "fetch" }).getByRole("cell").allTextContents()).slice(0, 3), [
    "fetch",
    "3",
    "1",
  ]);
  await looksRight(page);

  await go(page, project, "secrets");
  await press(page, "Delete");
  await answer(page, {}, "Delete");
  await shows(page, "No secrets yet");
});

test("a token is made, shown once, and revoked", async (t) => {
  const project = await newProject();
  const page = await visit(t, project, "tokens");
  await press(page, "Make a token");
  await answer(page, { Name: HOSTILE }, "Make the token");
  const token = await page.getByRole("dialog").getByText(/^itx_/).textContent();
  assert.equal((await rest(token, "/v1/caller")).kind, "confined");
  await press(page, "Done");
  await shows(page.getByRole("table"), HOSTILE, "in 30 days");
  await looksRight(page);
  await press(page.getByRole("row", { name: HOSTILE }), "Revoke");
  await answer(page, {}, "Revoke");
  await eventually(() => assert.rejects(rest(token, "/v1/caller"), { code: "UNAUTHENTICATED" }));
});
