import assert from "node:assert/strict";
import { test } from "node:test";
import {
  ADMIN,
  env,
  eventually,
  go,
  HOSTILE,
  holdRequest,
  lacks,
  looksRight,
  loseReply,
  network,
  newProject,
  PHONE,
  press,
  projectOf,
  shows,
  upstream,
  visit,
} from "./browser.js";

/** Starts a script, and returns the id of the approval that it waits for. */
async function hold(project, script, vars) {
  const { executionId } = await project.api("/runs", { code: String(script), vars });
  return eventually(async () => (await project.api(`/runs/${executionId}`)).waitingFor.approvalIds[0]);
}

const stateOf = async (project, id) => (await project.api(`/approvals/${id}`)).approval.state;

const isGreen = async (scope) => (await scope.locator("[data-tone=good]").count()) > 0;

const setHidden = (page, hidden) =>
  page.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  }, hidden);

test("a held request appears as it is asked, exactly, and only the reader's own success is green", async (t) => {
  const project = await newProject();
  const received = [];
  const site = await upstream(t, async (request, response) => {
    received.push(String(Buffer.concat(await request.toArray())));
    response.writeHead(request.url === "/broken" ? 500 : 200).end("refunded");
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

  await loseReply(page, "**/*:decide");
  await press(page, "Approve");
  assert.equal(await answered, "refunded");
  assert.deepEqual(received, [body]);
  await shows(detail, "The server answered 200.");
  assert.ok(await isGreen(detail));
  await lacks(detail, "too late");

  const post = async (itx) => (await itx.fetch(vars.url, { method: "POST", body: '{"total":19.90}' })).status;
  const [late, broken] = [
    await hold(project, post, { url: site }),
    await hold(project, post, { url: `${site}/broken` }),
  ];
  await go(page, project, `approvals/${late}`);
  await shows(detail, '"total": 19.90');
  const { sent } = await holdRequest(page, "**/*:decide");
  await press(page, "Reject");
  const letThrough = await sent;
  await project.api("/people", { email: "ada@example.com", role: "approver" });
  const ada = await project.api("/tokens", { person: "ada@example.com" });
  await projectOf(project.id, ada.token).api(`/approvals/${late}:decide`, { verdict: "approve" });
  await letThrough();
  await shows(detail.getByRole("alert"), "Your rejection came too late", "Already approved by ada@example.com");
  await shows(detail, "The server answered 200.");
  assert.ok(!(await isGreen(detail)));
  await looksRight(page);

  await project.api(`/approvals/${broken}:decide`, { verdict: "approve" });
  await go(page, project, `approvals/${broken}`);
  await shows(detail, "The server answered 500, an error.");
  assert.ok(!(await isGreen(detail)));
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
  await page.getByRole("button", { name: "Reject", disabled: false }).waitFor();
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

test("on a phone, the next call opens at its top, and a tap that was meant for the last decides nothing", async (t) => {
  const project = await newProject();
  await project.api(":gate", { name: "streams", verdict: "hold" });
  const append = (itx) => itx.streams.get("/refunds").append({ type: "refund", payload: vars });
  const long = (amount) => hold(project, append, { amount, lines: Array(80).fill("a line") });
  const [first, second] = [await long(10), await long(9000)];
  const page = await visit(t, project, `approvals/${first}`);
  await page.setViewportSize(PHONE);
  await press(page, "Approve");
  await shows(page, "The call was made.");

  await page.clock.install();
  await page.clock.pauseAt(Date.now() + 600_000);
  const inSight = (locator) => locator.evaluate((element) => element.getBoundingClientRect().top < innerHeight);
  await page.getByRole("link", { name: "Next waiting call" }).dispatchEvent("click");
  const detail = page.getByRole("article");
  await shows(detail, '"amount": 9000');
  const reject = page.getByRole("button", { name: "Reject" });
  assert.equal(await page.locator(".detail").evaluate(({ scrollTop }) => scrollTop), 0);
  assert.deepEqual([await inSight(detail.getByText("9000", { exact: true })), await inSight(reject)], [true, false]);

  const verdicts = [];
  page.on("request", (request) => request.url().endsWith(":decide") && verdicts.push(request.postDataJSON().verdict));
  for (let taps = 0; taps < 3; taps++) {
    await reject.dispatchEvent("click");
    await page.clock.runFor(600);
  }
  await page.clock.runFor(600);
  await page.getByRole("button", { name: "Approve" }).dispatchEvent("click");
  await eventually(async () => assert.equal(await stateOf(project, second), "approved"));
  assert.deepEqual(verdicts, ["approve"]);
  await page.clock.resume();
});

test("a call names its agent and customer, and shows from another project and after the tab was hidden", async (t) => {
  const [project, other] = [await newProject(), await newProject()];
  const { context } = await project.api(":extend", { name: "acme" });
  await project.api(":gate", { name: "search", verdict: "hold" });
  const ask = async (itx) => {
    const agent = itx.agents.get("support");
    await agent.create();
    await agent.ask('run: async (itx) => itx.search("refunds")');
  };
  await project.run(ask, {}, project.token, context.id);
  const { token } = await projectOf("global", ADMIN).api("/tokens", { projects: [project.id, other.id] });
  const page = await visit(t, other, "approvals", { token });
  await shows(page, "Nothing is waiting in this project");
  await looksRight(page);
  await page.getByRole("link", { name: `${project.slug} 1` }).click();
  const detail = page.getByRole("article");
  const list = page.getByRole("region", { name: "Approvals" });
  await shows(detail, "The agent support, in acme", "The gate on search");
  await shows(list, "acme · support");
  await looksRight(page);
  await detail.getByRole("link", { name: "Open the conversation" }).click();
  await shows(page, "Waiting for your approval: search", "acme / support");
  await page.goBack();

  await press(page, "Decided");
  await shows(list, "None has been decided.");
  await setHidden(page, true);
  const [{ id }] = (await project.api("/approvals")).approvals;
  await project.api(`/approvals/${id}:decide`, { verdict: "reject" });
  const invoked = fetch(`${env.url}/v1/contexts/${project.id}:invoke`, {
    method: "POST",
    headers: { authorization: `Bearer ${project.token}` },
    body: '{"path": ["search"], "args": ["unseen", {"20": 1e3, "3": 19.90}]}',
  });
  const unseen = await eventually(async () => (await project.api("/approvals?state=pending")).approvals[0].id);
  await project.api(`/approvals/${unseen}:withdraw`, {});
  await invoked;
  await setHidden(page, false);
  await shows(list, "rejected", "withdrawn", /"unseen", ?\{"20": ?1e3, ?"3": ?19\.90\}/);
  await shows(detail, "This was settled while you had it open.");
});
