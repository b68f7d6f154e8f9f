import assert from "node:assert/strict";
import { test } from "node:test";
import { answer, HOSTILE, newProject, press, shows, upstream, visit } from "./browser.js";

test("the forms mount an MCP server and an OpenAPI document", async (t) => {
  const project = await newProject();
  const site = await upstream(t, async (request, response) => {
    const reply = (body) => response.setHeader("content-type", "application/json").end(JSON.stringify(body));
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
  const spec = {
    openapi: "3.0.3",
    info: { title: HOSTILE, version: "1" },
    paths: { "/pets": { get: { operationId: "listPets", responses: { 200: { description: "The pets." } } } } },
  };
  const page = await visit(t, project, "contexts");

  await press(page, "Mount an MCP server");
  await answer(page, { Name: "notes", URL: `${site}/mcp` }, "Mount");
  await page.getByRole("button", { name: "Revoke notes" }).waitFor();
  assert.match(JSON.stringify(await project.run((itx) => itx.notes.find({}))), /found it/);

  await press(page, "Mount an OpenAPI document");
  const file = {
    name: "pets.json",
    mimeType: "application/json",
    buffer: Buffer.from(`\ufeff${JSON.stringify(spec)}`, "utf16le"),
  };
  await answer(page, { Name: "pets", "Or its file": file, "Base URL": site, Headers: "X-Key: a: b" }, "Mount");
  await shows(page.getByRole("dialog"), "getSecret"); // A pasted key is refused, and the form keeps the rest.
  await answer(page, { Headers: "X-Note: a: b" }, "Mount");
  await page.getByRole("button", { name: "Revoke pets" }).waitFor();
  assert.deepEqual(await project.run((itx) => itx.pets.listPets()), { note: "a: b" });

  await page.getByRole("link", { name: "Open in the REPL" }).click();
  for (const [typed, method] of [
    ["itx.notes.f", "find"],
    ["itx.pets.l", "listPets"],
  ]) {
    await page.getByLabel("Code").fill(typed);
    await shows(page.getByRole("listbox"), method);
  }
  await page.goBack();
  await press(page, "notes");
  await shows(page.getByRole("dialog"), /find\(/);
});
