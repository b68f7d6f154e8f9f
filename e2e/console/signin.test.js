import assert from "node:assert/strict";
import { test } from "node:test";
import {
  ADMIN,
  answer,
  env,
  looksRight,
  newPage,
  newProject,
  press,
  shows,
  signInLink,
  upstream,
  visit,
} from "./browser.js";

test("a link signs one browser in, once, and signing out ends that", async (t) => {
  const project = await newProject();
  const link = await signInLink(project.token);
  const page = await newPage(t);
  await page.goto(link);
  await shows(page, "Signed in as a member", "Three steps to one approved call");
  assert.doesNotMatch(page.url(), /sign-in/);
  assert.equal(await page.evaluate(() => document.cookie), "");

  const other = await newPage(t);
  await other.goto(link.replace(env.url, env.otherUrl));
  await shows(other, "has been used or has expired");
  await looksRight(other);
  await other.getByLabel("Or use a token").fill(project.token);
  await press(other, "Sign in");
  await shows(other, "Signed in as a member");

  await page.goto(await signInLink(ADMIN));
  await shows(page, "Use this sign-in link?", "Signed in as a member");
  await answer(page, {}, "Use the link");
  await shows(page, "Signed in as the admin");
  await press(page, "Sign out");
  await shows(page, "Open the link that the server printed");
  assert.deepEqual(await page.context().cookies(), []);

  await project.api(`/tokens/${(await project.api("/tokens")).tokens[0].id}`, undefined, "DELETE");
  await shows(other, "Your session has ended");
});

test("neither an app nor a page at another port can use the session", async (t) => {
  const project = await newProject();
  const app = await project.run(async (itx) => {
    const code = `export default { fetch: () => new Response("<title>App</title>", { headers: { "content-type": "text/html" } }) }`;
    const source = { type: "inline", mainModule: "app.js", modules: { "app.js": code } };
    await itx.provideCapability({ name: "app", capability: { type: "dynamic-worker", source } });
    return (await itx.expose({ name: "app", public: true })).url;
  });
  const neighbour = await upstream(t, (_, response) =>
    response.setHeader("content-type", "text/html").end("<title>App</title>"),
  );
  const url = env.url.replace("127.0.0.1", "localhost");
  const page = await visit(t, project, "approvals", { url });
  const attempt = ({ url, id, type, key }) =>
    Promise.all([
      fetch(`${url}/v1/streams/${id}/tried:append`, {
        method: "POST",
        mode: type === "own" ? "cors" : "no-cors",
        headers: { "itx-session-key": key },
        credentials: "include",
        body: JSON.stringify({ events: [{ type }] }),
      }).catch(() => {}),
      new Promise((resolve) =>
        Object.assign(new WebSocket(`${url.replace("http", "ws")}/api/itx/${id}`, ["itx", `session.${key}`]), {
          onopen: () => resolve("open"),
          onerror: () => resolve("refused"),
        }),
      ),
    ]).then(([, socket]) => socket);
  // The other pages are refused even with the key, which they cannot read.
  const key = await page.evaluate(() => localStorage.getItem("itx-session-key"));
  assert.equal(await page.evaluate(attempt, { url, key, id: project.id, type: "own" }), "open");

  for (const site of [app, neighbour.replace("127.0.0.1", "localhost")]) {
    await page.goto(site);
    assert.equal(await page.title(), "App");
    assert.equal(await page.evaluate(attempt, { url, key, id: project.id, type: site }), "refused");
  }
  assert.deepEqual(
    (await project.stream("/tried")).events.map(({ type }) => type),
    ["own"],
  );
});
