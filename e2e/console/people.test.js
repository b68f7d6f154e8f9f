// These need a server that signs people in through e2e/tools/signin-provider.js.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { env, HOSTILE, looksRight, newPage, newProject, press, shows, upstream } from "./browser.js";

// The provider is at another site, as a real one is.
const url = env.url.replace("127.0.0.1", "localhost");

async function signIn(t, email, link = url) {
  const page = await newPage(t);
  await page.goto(link);
  await press(page, `Sign in with ${new URL(process.env.ITX_TEST_ISSUER).host}`);
  await page.locator("[name=email]").fill(email);
  await page.keyboard.press("Enter");
  return page;
}

test("only those who were added get in, and a person consents for a client and for the command line", async (t) => {
  const project = await newProject();
  await project.run(async (itx) => {
    await itx.people.add({ group: "staff.example" }, { role: "member" });
    await itx.extend({ name: "tenant" });
  });
  await shows(await signIn(t, "unverified@staff.example"), "is verified");
  await shows(await signIn(t, "ada@other.example"), "has no role here");

  const back = `${await upstream(t, (_, response) => response.end("Back at the client"))}/back`;
  const body = JSON.stringify({ client_name: HOSTILE, redirect_uris: [back] });
  const { client_id } = await (await fetch(`${env.url}/oauth/register`, { method: "POST", body })).json();
  const request = new URLSearchParams({
    client_id,
    response_type: "code",
    state: "a&b",
    code_challenge_method: "S256",
    code_challenge: "a".repeat(43),
    resource: `${url}/mcp/${project.slug}`,
  });
  const page = await signIn(t, "ada@staff.example", `${url}/oauth/authorize?${request}`);
  await shows(page, "Let this client in?", "signed in as ada@staff.example");
  await looksRight(page);
  await page.getByLabel("Context").selectOption({ index: 1 });
  await press(page, "Allow");
  await shows(page, "Back at the client");
  assert.equal(new URL(page.url()).searchParams.get("state"), "a&b");
  const token = (await project.api("/tokens")).tokens.find(({ resource }) => resource);
  assert.deepEqual(
    [token.person, token.context],
    ["ada@staff.example", (await project.api("/contexts")).contexts[0].id],
  );

  const home = await mkdtemp(join(tmpdir(), "itx-login-"));
  t.after(() => rm(home, { recursive: true }));
  const options = { env: { HOME: home, ITX_URL: url } };
  const itx = (...args) => promisify(execFile)(process.env.ITX_BINARY, args, options);
  const login = spawn(process.env.ITX_BINARY, ["login"], options);
  t.after(() => login.kill());
  const exited = once(login, "exit");
  await page.goto(String(await once(login.stderr, "data")).match(/http\S+/)[0]);
  await shows(page, "Sign the command line in?");
  await press(page, "Allow");
  assert.deepEqual(await exited, [0, null]);
  await itx("invoke", "contexts.list");
  await itx("run", "-e", 'async (itx) => itx.streams.get("/notes").append({ type: "x" })');
  assert.equal((await project.stream("/notes")).events[0].source.person, "ada@staff.example");

  await page.goto(url);
  await shows(page, "Signed in as ada@staff.example");
  await project.api("/people/staff.example", undefined, "DELETE");
  await assert.rejects(itx("describe"), /UNAUTHENTICATED/);
  await shows(page, "Your session has ended");
  await itx("logout");
  await assert.rejects(itx("describe"), /itx login/);
});
