// These tests need a server whose egress may reach loopback, and its admin's token. The tests in
// e2e/console_test.go start one and run them.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { after } from "node:test";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { env, eventually } from "../../sdk/typescript/test/helpers.js";

export { env, eventually, network, upstream } from "../../sdk/typescript/test/helpers.js";

export const ADMIN = process.env.ITX_ADMIN_TOKEN;
export const PHONE = { width: 375, height: 720 };

/** Text that would run a script or load an image, if anything took it for markup. */
export const HOSTILE = `<img src=x onerror="window.owned=1"></pre><script>window.owned=1</script>`;

const program = process.env.ITX_TEST_BROWSER || "chromium";
const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", 'command -v "$0"', program], { encoding: "utf8" }).trim(),
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP localhost 127.0.0.1, MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
});
after(() => browser.close());

/** Makes a REST call: a POST if it has a body. */
export async function rest(token, path, body, method = body ? "POST" : "GET") {
  const headers = { authorization: `Bearer ${token}` };
  const response = await fetch(env.url + path, { method, headers, body: body && JSON.stringify(body) });
  const reply = await response.json();
  if (!response.ok) throw Object.assign(new Error(reply.message), reply);
  return reply;
}

/** Returns a project and the calls of a member of it. */
export function projectOf(id, token) {
  const api = (path, body, method) => rest(token, `/v1/contexts/${id}${path}`, body, method);
  const run = async (script, vars = {}, as = token, ref = id) =>
    (await rest(as, `/v1/contexts/${ref}:run`, { code: String(script), vars, timeoutMs: 60_000 })).result;
  const stream = (path, body) => rest(token, `/v1/streams/${id}${path}`, body);
  return { id, token, api, run, stream };
}

export async function newProject(slug = `console-${randomUUID().slice(0, 8)}`) {
  const { id } = (await rest(ADMIN, "/v1/projects", { slug })).project;
  return { slug, ...projectOf(id, (await rest(ADMIN, `/v1/contexts/${id}/tokens`, { name: "tester" })).token) };
}

export const signInLink = async (token, url = env.url) =>
  `${url}/#sign-in=${(await rest(token, "/v1/sign-ins", {})).code}`;

/** Opens a browser that has no session. The test fails if a page throws, breaks its policy or runs hostile text. */
export async function newPage(t) {
  const context = await browser.newContext({
    viewport: { width: 1280, height: 800 },
    locale: "en-US",
    ignoreHTTPSErrors: true, // The test signs its own certificate.
  });
  context.setDefaultTimeout(Number(process.env.ITX_TEST_PATIENCE_MS ?? 40_000));
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on(
    "console",
    (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  t.after(async () => {
    const marked = await page.evaluate(
      () => window.owned ?? document.querySelector('body script, img[src="x"]')?.outerHTML,
    );
    await context.close();
    assert.equal(marked, undefined);
    assert.deepEqual(faults, []);
  });
  return page;
}

/** Signs a new browser in, and goes to a page of a project. */
export async function visit(t, project, where, { token = project.token, url = env.url } = {}) {
  const page = await newPage(t);
  await page.goto(await signInLink(token, url));
  await page.getByRole("navigation").waitFor();
  await go(page, project, where);
  return page;
}

/** Goes to another page of a project, and waits until the console has followed. */
export const go = (page, project, where) =>
  page.evaluate(
    (hash) =>
      new Promise((resolve) => {
        addEventListener("hashchange", () => resolve(), { once: true });
        location.assign(hash);
      }),
    `#/${project.id}/${where}`,
  );

/** Waits until a page or a part of one shows each text. */
export async function shows(scope, ...texts) {
  for (const text of texts) await scope.getByText(text).filter({ visible: true }).first().waitFor();
}

export const lacks = (scope, text) => scope.getByText(text).first().waitFor({ state: "detached" });

/** Presses a button that a mouse can reach. A real click would be lost if an update replaced the button meanwhile. */
export async function press(scope, name) {
  const button = scope.getByRole("button", { name, exact: true }).first();
  await button.click({ trial: true });
  return button.evaluateHandle((element) => {
    element.focus();
    element.click();
    return element;
  });
}

/** Fills in the dialog that is open, by its fields' labels, presses a button of it, and waits for the reply. */
export async function answer(page, fields, verb) {
  const dialog = page.getByRole("dialog").last();
  for (const [label, value] of Object.entries(fields)) {
    const field = dialog.getByLabel(label, { exact: true });
    if (value.buffer) await field.setInputFiles(value);
    else if (await field.evaluate(({ tagName }) => tagName === "SELECT")) await field.selectOption(value);
    else await field.fill(value);
  }
  const button = await press(dialog, verb);
  // A form also waits while another dialog asks a question for it.
  const waits = (button) => button.ariaDisabled && !button.closest("dialog").matches(":has(~ dialog)");
  await eventually(async () => assert.ok(!(await button.evaluate(waits))));
}

/** Returns the parts of the REPL, and a way to run an entry and wait for its outcome. */
export function replOf(page) {
  const field = page.getByLabel("Code");
  const last = page.locator(".entry").last();
  async function enter(code, ...texts) {
    await field.fill(code);
    await field.press("Control+Enter");
    await shows(last.locator(".outcome"), ...texts);
  }
  return { field, last, enter };
}

function routeNextWrite(page, url, handle) {
  let handled = false;
  return page.route(url, (route) => {
    if (handled || route.request().method() === "GET") return route.fallback();
    handled = true;
    return handle(route);
  });
}

/** Lets the next write to a URL reach the server, and loses its reply. */
export const loseReply = (page, url) =>
  routeNextWrite(page, url, async (route) => {
    await route.fetch({ headers: { ...(await route.request().allHeaders()), "sec-fetch-site": "same-origin" } });
    await route.abort("connectionreset");
  });

async function hold(routeNext) {
  let arrived;
  const sent = new Promise((resolve) => {
    arrived = resolve;
  });
  await routeNext((route) => arrived(() => route.continue()));
  return { sent };
}

/** Keeps the next request to a URL from the server. `sent` resolves to a function that lets it go on. */
export const holdRequest = (page, url) => hold((handle) => page.route(url, handle, { times: 1 }));

/** Is [holdRequest] for a URL that the page also reads. */
export const holdWrite = (page, url) => hold((handle) => routeNextWrite(page, url, handle));

let screenshots = 0;

/** Saves a picture of the page, if ITX_TEST_SCREENSHOTS names a folder. */
async function screenshot(page, size) {
  const folder = process.env.ITX_TEST_SCREENSHOTS;
  const name = new URL(page.url()).hash.split("/")[2] ?? "door";
  if (folder) await page.screenshot({ path: `${folder}/${++screenshots}-${name}-${size}.png` });
}

async function violations(page, options) {
  const { violations } = await page.evaluate(
    (options) => window.axe.run({ resultTypes: ["violations"], ...options }),
    options,
  );
  return violations.flatMap(({ id, nodes }) =>
    nodes.map((node) => `${id}: ${node.html.slice(0, 200)} ${node.failureSummary}`),
  );
}

/** Requires that axe finds no violation in light or in dark, and that nothing overflows a phone's width. */
export async function looksRight(page) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  // A check takes many frames, and an update in the middle of one can fail it.
  const findsNone = (find) => eventually(async () => assert.deepEqual(await find(), []));
  await screenshot(page, "desktop");
  await findsNone(() => violations(page));
  await page.emulateMedia({ colorScheme: "dark" });
  await findsNone(() => violations(page, { runOnly: ["color-contrast"] }));
  await page.emulateMedia({ colorScheme: "light" });

  const size = page.viewportSize();
  await page.setViewportSize(PHONE);
  await screenshot(page, "phone");
  await findsNone(() =>
    page.evaluate(() =>
      [...document.querySelectorAll("html, main, dialog, .side, .detail, .scroller")]
        .filter((element) => element.scrollWidth > element.clientWidth + 1)
        .map((element) => element.className || element.tagName),
    ),
  );
  await page.setViewportSize(size);
}
