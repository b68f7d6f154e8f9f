import assert from "node:assert/strict";
import { test } from "node:test";
import {
  answer,
  eventually,
  HOSTILE,
  holdWrite,
  lacks,
  looksRight,
  loseReply,
  newProject,
  press,
  shows,
  visit,
} from "./browser.js";

test("rules that are never reached are marked, and a save undoes no one else's", async (t) => {
  const project = await newProject();
  const saved = async () => (await project.api("/rules")).rules;
  const hasOrder = (...keys) =>
    eventually(async () =>
      assert.deepEqual(
        (await saved()).map(({ key }) => key),
        keys,
      ),
    );
  const page = await visit(t, project, "rules");
  const dialog = page.getByRole("dialog");
  const rowOf = (key) => page.getByRole("row").filter({ has: page.getByRole("button", { name: `Move ${key} up` }) });

  await press(page, "Add a rule");
  await answer(page, { Name: HOSTILE, Verdict: "deny" }, "Save");
  await press(page, "Add a rule");
  await loseReply(page, "**/rules");
  await answer(page, { Name: "shop", Verdict: "allow", Hosts: "*.shop.test", Methods: "GET, HEAD" }, "Save");
  await shows(dialog, "reply was lost");
  await answer(page, {}, "Save");
  await dialog.waitFor({ state: "detached" });
  await shows(page, "GET or HEAD requests to *.shop.test");
  await hasOrder("shop", HOSTILE);
  await lacks(page, "Never reached");
  await press(page, "Move shop down");
  await shows(rowOf("shop"), `Never reached: ${HOSTILE} comes first`);

  // Another save comes between this one's read and its write.
  const held = await holdWrite(page, "**/rules");
  await press(page, "Move shop up");
  const letGo = await held.sent;
  const refunds = {
    key: "refunds",
    verdict: "hold",
    match: { pathPrefix: "/refunds" },
    approvers: ["the finance team"],
    idempotencyHeader: "Once",
  };
  await project.api("/rules", { rules: [refunds, ...(await saved())] });
  await letGo();
  await hasOrder("refunds", "shop", HOSTILE);

  await press(rowOf("refunds"), "Edit");
  await project.api("/rules", { rules: (await saved()).with(0, { ...refunds, timeoutMs: 60_000 }) });
  await answer(page, { Methods: "POST" }, "Save");
  await shows(dialog, "Someone has changed the rule refunds meanwhile");
  await press(dialog, "Cancel");
  await shows(page, "for 1 minute");
  await press(rowOf("refunds"), "Edit");
  await answer(page, { Methods: "POST" }, "Save");
  assert.deepEqual((await saved())[0], {
    ...refunds,
    timeoutMs: 60_000,
    match: { ...refunds.match, methods: ["POST"] },
  });

  await press(rowOf("refunds"), "Delete");
  await shows(dialog, "Delete the rule refunds?", "POST requests under /refunds");
  await answer(page, {}, "Delete");
  await hasOrder("shop", HOSTILE);

  const matches = {
    wide: { hosts: ["*.shop.test"], pathPrefix: "/v1" },
    within: { hosts: ["API.shop.test:8443"], methods: ["GET"], pathPrefix: "/v1/refunds" },
    apex: { hosts: ["shop.test"], pathPrefix: "/v1" },
    climbs: { hosts: ["api.shop.test"], pathPrefix: "/v1/../admin" },
    port: { hosts: ["*:8080"] },
    keyed: { secrets: ["/secrets/a"] },
    all: { hosts: ["*"], pathPrefix: "/" },
    last: {},
  };
  await project.api("/rules", {
    rules: Object.entries(matches).map(([key, match]) => ({ key, match, verdict: "hold" })),
  });
  await page.reload();
  await rowOf("last").waitFor();
  const marked = page.getByRole("row", { name: "Never reached" }).locator("strong");
  assert.deepEqual(await marked.allTextContents(), ["within", "wide", "last", "all"]);
  await looksRight(page);
});
