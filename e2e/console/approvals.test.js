import assert from "node:assert/strict";
import { test } from "node:test";
import {
  eventually,
  HOSTILE,
  lacks,
  looksRight,
  network,
  newProject,
  press,
  shows,
  upstream,
  visit,
} from "./browser.js";

test("a held request appears as it is asked, exactly, and goes out once it is approved", async (t) => {
  const project = await newProject();
  const received = [];
  const site = await upstream(t, async (request, response) => {
    received.push(String(Buffer.concat(await request.toArray())));
    response.end("refunded");
  });
  await project.api("/secrets", { path: "/secrets/key", material: "sk-very-secret", origins: [site] });
  await project.api("/rules", { rules: [{ key: "refunds", match: { methods: ["POST"] }, verdict: "hold" }] });
  const page = await visit(t, project, "approvals");
  await shows(page, "Nothing is waiting for you");

  const body = `${HOSTILE} pay \u202eeulb\u200b`;
  const script = async (itx) =>
    (
      await itx.fetch(vars.site, {
        method: "POST",
        headers: { authorization: 'getSecret("/secrets/key")' },
        body: vars.body,
      })
    ).text();
  const answered = project.run(script, { site, body });
  const detail = page.getByRole("article");
  await shows(detail, `POST ${site}`, 'authorization: getSecret("/secrets/key")', `${HOSTILE} pay \\u202eeulb\\u200b`);
  await shows(detail, "A member, with the token tester", "The rule refunds, for POST requests");
  assert.match(await page.title(), /^\(1\) Approvals/);
  await looksRight(page);
  assert.deepEqual(received, []);

  await press(page, "Approve");
  assert.equal(await answered, "refunded");
  assert.deepEqual(received, [body]);
  await shows(detail, "The server answered 200.");
});

test("a withdrawn call says so, also once its context is deleted", async (t) => {
  const project = await newProject();
  await project.api(":gate", { name: "search", verdict: "hold" });
  const page = await visit(t, project, "approvals");
  const refused = assert.rejects(project.run((itx) => itx.extend({ name: "brief" }).search("streams")));
  const detail = page.getByRole("article");
  await shows(detail, 'itx.search("streams")');

  await project.run(async (itx) => void (await itx.approvals.withdraw((await itx.approvals.list())[0].id)));
  await refused;
  await shows(detail, "Withdrawn by", "the call was not made", 'itx.search("streams")');

  await project.run((itx) => itx.contexts.delete("brief"));
  await page.reload();
  await shows(detail, "An erased call", "the call was not made");
});

test("an approver rejects a gated call, through a connection that is lost and comes back", async (t) => {
  const project = await newProject();
  await project.api(":gate", { name: "streams", verdict: "hold" });
  const link = await network(t);
  const { token } = await project.api("/tokens", { role: "approver" });
  const page = await visit(t, project, "approvals", { token, url: link.url });
  await shows(page, "Nothing is waiting for you");
  assert.deepEqual(await page.getByRole("navigation").getByRole("link").allTextContents(), ["Approvals"]);

  link.cut();
  await shows(page, "Connection lost");
  const append = (type) =>
    project
      .run((itx) => itx.streams.get("/x").append({ type: vars.type, payload: 9007199254740993n }), { type })
      .catch((error) => error);
  const first = append("first");
  await eventually(async () => assert.equal((await project.api("/approvals")).approvals.length, 1));
  link.mend();
  const detail = page.getByRole("article");
  await shows(detail, 'itx.streams["/x"].append(', "9007199254740993", "The gate ");
  await lacks(page, "Connection lost");

  const second = append("second");
  await shows(page.getByRole("region", { name: "Approvals" }), "second");
  await shows(detail, '"first"');
  await page.getByLabel("Reason").fill(HOSTILE);
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  assert.equal((await first).details.reason, "rejected");
  await shows(detail, "An approver", HOSTILE);
  await page.keyboard.press("Enter");
  await shows(detail, '"second"');
  await press(page, "Approve");
  assert.equal((await second)[0].offset, 1);

  await page.reload();
  await press(page, "Decided");
  await shows(page.getByRole("region", { name: "Approvals" }), "rejected", "approved");
});
