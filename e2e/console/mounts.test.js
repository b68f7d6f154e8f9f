import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import {
  answer,
  eventually,
  go,
  HOSTILE,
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

const refund = { type: "object", properties: { reason: { type: "string" }, amount: { type: "number" } } };
const SPEC = {
  openapi: "3.0.3",
  info: { title: HOSTILE, version: "1" },
  paths: {
    "/pets": { get: { operationId: "listPets", responses: { 200: { description: "The pets." } } } },
    "/refunds": {
      post: {
        operationId: "refund",
        requestBody: { content: { "application/json": { schema: refund } } },
        responses: { 200: { description: "Done." } },
      },
    },
  },
};

/** Starts an MCP server and an API. `stalled` resolves to the response to a request for /slow, which never ends. */
async function startSite(t) {
  let stall;
  const stalled = new Promise((resolve) => {
    stall = resolve;
  });
  const site = await upstream(t, async (request, response) => {
    const reply = (body) => response.setHeader("content-type", "application/json").end(JSON.stringify(body));
    if (request.url === "/slow") return stall(response);
    if (request.url !== "/mcp") return reply({ note: request.headers["x-note"] });
    if (request.method !== "POST") return response.writeHead(405).end();
    const { id, method } = JSON.parse(Buffer.concat(await request.toArray()));
    if (id === undefined) return response.writeHead(202).end();
    const result = {
      initialize: {
        protocolVersion: "2025-06-18",
        capabilities: { tools: {} },
        serverInfo: { name: "notes", version: "1" },
      },
      "tools/list": { tools: [{ name: "find", description: HOSTILE, inputSchema: { type: "object" } }] },
      "tools/call": { content: [{ type: "text", text: "found it" }] },
    }[method];
    reply({ jsonrpc: "2.0", id, ...(result ? { result } : { error: { code: -32601, message: "no such method" } }) });
  });
  return { site, stalled };
}

test("the forms mount in a narrowed context, ask before they replace, and stop on Cancel", async (t) => {
  const project = await newProject();
  const { site, stalled } = await startSite(t);
  const { id } = (await project.api(":narrow", { name: "acme", allow: [["streams"]] })).context;
  const run = (script) => project.run(script, {}, project.token, id);
  const page = await visit(t, project, `contexts/${id}`);
  const dialog = page.getByRole("dialog").last();

  await press(page, "Mount an OpenAPI document");
  await dialog.getByLabel("Name").fill("slow");
  await dialog.getByLabel("URL of the document").fill(`${site}/slow`);
  await press(dialog, "Mount");
  const dropped = once(await stalled, "close");
  await press(dialog, "Cancel");
  await dropped;

  await press(page, "Mount an MCP server");
  await loseReply(page, "**/*:invoke");
  await answer(page, { Name: "notes", URL: `${site}/mcp` }, "Mount");
  await answer(page, {}, "Mount");
  await shows(dialog, "Replace the mount notes?", "the one that you just sent");
  await press(dialog, "Cancel");
  await press(dialog, "Cancel");
  assert.match(JSON.stringify(await run((itx) => itx.notes.find({}))), /found it/);

  await press(page, "Mount an OpenAPI document");
  const file = {
    name: "pets.json",
    mimeType: "application/json",
    buffer: Buffer.from(`\ufeff${JSON.stringify(SPEC)}`, "utf16le"),
  };
  await answer(page, { Name: "pets", "Or its file": file, "Base URL": site, Headers: "X-Key: a: b" }, "Mount");
  await shows(dialog, "getSecret"); // A pasted key is refused, and the form keeps the rest.
  await answer(page, { Name: "notes", Headers: "X-Note: a: b" }, "Mount");
  await shows(dialog, "Replace the mount notes?");
  const again = { path: ["mcp", "mount"], args: [{ name: "notes", url: `${site}/mcp`, ask: "never" }] };
  await rest(project.token, `/v1/contexts/${id}:invoke`, again);
  await press(dialog, "Replace");
  await shows(dialog, "has been changed since it was read");
  await answer(page, {}, "Mount");
  await press(dialog, "Replace");
  await dialog.waitFor({ state: "detached" });
  assert.deepEqual(await run((itx) => itx.notes.listPets()), { note: "a: b" });
  const { capabilities } = await rest(project.token, `/v1/contexts/${id}?mounts=true`);
  assert.deepEqual(
    capabilities.map(({ name }) => name),
    ["notes"],
  );

  await page.getByRole("link", { name: "Open in the REPL" }).click();
  await page.getByLabel("Code").fill("itx.notes.l");
  await shows(page.getByRole("listbox"), "listPets");
  await page.goBack();
  await press(page, "notes");
  await shows(dialog, /listPets\(/);
});

test("a gate's form offers the member's fields, and its limit shows how much is used", async (t) => {
  const project = await newProject();
  const { site } = await startSite(t);
  await project.api(":invoke", { path: ["openapi", "mount"], args: [{ name: "shop", spec: SPEC, baseUrl: site }] });
  const { id } = (await project.api(":extend", { name: "acme" })).context;
  const refund = (amount) =>
    rest(project.token, `/v1/contexts/${id}:invoke`, { path: ["shop", "refund"], args: [{ body: { amount } }] });
  const gates = async () => (await project.api("/guards")).guards;
  const page = await visit(t, project, "contexts");
  const dialog = page.getByRole("dialog");

  const path = page.getByLabel("Which entry would answer this path?");
  await path.fill("shop.refnd");
  await shows(page, /Nothing answers: .*did you mean "refund"/);
  await path.fill("shop.refund");
  await shows(page, "Answered by shop");
  await press(page, "Gate a path");
  await dialog.getByPlaceholder("args[0].body.amount > 100").waitFor();
  await answer(page, { "Only when": "args[0].amount > 5" }, "Add the gate");
  await shows(dialog, "BAD_REQUEST");
  await dialog.getByText("Only past a limit").click();
  await press(dialog.locator("details").first(), "args[0].body.amount");
  await loseReply(page, "**/*:gate");
  await answer(page, { "Only when": "", Verdict: "deny", Limit: "100", Remember: "child" }, "Add the gate");
  await shows(dialog, "reply was lost");
  await looksRight(page);
  await answer(page, {}, "Add the gate");
  assert.deepEqual(
    (await gates()).map(({ limit }) => limit),
    [{ max: 100, sum: "args[0].body.amount", windowMs: 86_400_000 }],
  );

  await refund(80.5);
  await assert.rejects(refund(20), { code: "FORBIDDEN" });
  await shows(page, "past 100 of args[0].body.amount in any 1 day, for each child", "80.5 of 100 used");
  await press(page, "Edit the gate shop.refund");
  const { key, path: gated, verdict, limit, per } = (await gates())[0];
  await project.api(":gate", { key, path: gated, verdict, limit: { ...limit, max: 90 }, per });
  await answer(page, { Limit: "200" }, "Save");
  await shows(dialog, "has been changed since it was read");
  await press(page, "Cancel");
  await shows(page, "80.5 of 90 used");
  await press(page, "Edit the gate shop.refund");
  await answer(page, { Limit: "200" }, "Save");
  await refund(20);
  await shows(page, "100.5 of 200 used");
  await looksRight(page);

  await go(page, project, `contexts/${id}`);
  await shows(page, "changed on its own page", "100.5 of 200 used");
  assert.equal(await page.getByRole("button", { name: /^(Lift|Reset|Revoke)/ }).count(), 0);
  await go(page, project, "contexts");
  await press(page, "Reset shop.refund for acme");
  await answer(page, {}, "Reset");
  await lacks(page, "100.5 of");
  await press(page, "Lift the gate shop.refund");
  await shows(dialog, `Lift the gate shop.refund of ${project.slug}?`, "all that it has counted");
  await answer(page, {}, "Lift");
  await eventually(async () => assert.deepEqual(await gates(), []));
});
