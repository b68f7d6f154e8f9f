// One pass on a cluster behind TLS. e2e/tls_test.go starts it, with an HTTPS API and MCP's reference server.

import assert from "node:assert/strict";
import { test } from "node:test";
import { answer, env, go, newProject, press, replOf, shows, visit } from "./browser.js";

const { API_URL, MCP_URL } = process.env;

test("a key, a mount and an approval work over TLS, and across gateways", async (t) => {
  const project = await newProject();
  const page = await visit(t, project, "secrets");
  const [{ name, secure, httpOnly }] = await page.context().cookies();
  assert.deepEqual([name.slice(0, 7), secure, httpOnly], ["__Host-", true, true]);

  await press(page, "Add a secret");
  await answer(page, { Path: "api", Value: "sk-over-tls-1234", Origins: API_URL }, "Save");
  await shows(page.getByRole("row", { name: "/secrets/api" }), API_URL);
  await go(page, project, `contexts/${project.id}`);
  await press(page, "Mount an MCP server");
  await answer(page, { Name: "all", URL: MCP_URL }, "Mount");
  await project.api(":gate", { name: "all.echo", verdict: "hold" });

  await go(page, project, "repl");
  const { last, enter } = replOf(page);
  const headers = { authorization: 'Bearer getSecret("/secrets/api")' };
  await enter(`(await fetch("${API_URL}", ${JSON.stringify({ headers })})).status`, "200");
  await enter('await itx.all.echo({ message: "over TLS" })', "Running…");
  await shows(last, "is waiting for approval");

  const approver = await visit(t, project, "approvals", { url: env.otherUrl });
  await shows(approver.getByRole("article"), "all.echo", "over TLS");
  await press(approver, "Approve");
  await shows(last, "Echo: over TLS");
  await go(approver, project, "runs");
  await shows(approver.getByRole("table"), "succeeded");
});
