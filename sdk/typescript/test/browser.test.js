import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readdir, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { env, run, upstream } from "./helpers.js";

const PAGE = `<!doctype html><title>A tab</title>
<script type="importmap">{ "imports": { "itx": "/src/index.js", "capnweb": "/capnweb.js" } }</script>
<script type="module" src="/page.js" onerror="fetch('/outcome', { method: 'POST', body: '0' })"></script>`;

const FLAGS = [
  "--headless",
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  // As root, Chromium starts only without its sandbox.
  ...(process.getuid?.() === 0 ? ["--no-sandbox"] : []),
];

test("a page of another origin provides, tails and fetches, with no bundler", async (t) => {
  const modules = { "/capnweb.js": import.meta.resolve("capnweb"), "/page.js": import.meta.resolve("./page.js") };
  for (const name of await readdir(new URL("../src", import.meta.url))) {
    modules[`/src/${name}`] = import.meta.resolve(`../src/${name}`);
  }
  let report;
  const outcome = new Promise((resolve) => {
    report = resolve;
  });
  const routes = {
    "/": () => PAGE,
    "/config": () => JSON.stringify({ ...env, upstream: site }),
    "/echo": (body) => body,
    "/outcome": (body) => report(JSON.parse(body)),
    "/call": async () =>
      JSON.stringify(
        await run(`async (itx) => {
          await itx.streams.get("/page").append({ type: "x", payload: "from a script" });
          return [await itx.page.title(), [...(await itx.page.bytes())]];
        }`),
      ),
  };
  const site = await upstream(t, async (request, response) => {
    const module = modules[request.url];
    response.setHeader("content-type", module ? "text/javascript" : "text/html");
    const body = Buffer.concat(await request.toArray());
    response.end(await (module ? readFile(new URL(module)) : routes[request.url]?.(body)));
  });

  const profile = await mkdtemp(join(tmpdir(), "itx-browser-"));
  const program = process.env.ITX_TEST_BROWSER || "chromium";
  const browser = spawn(program, [...FLAGS, `--user-data-dir=${profile}`, site], { stdio: "ignore", timeout: 120_000 });
  const exited = once(browser, "exit");
  t.after(async () => {
    browser.kill();
    await exited;
    await rm(profile, { recursive: true, maxRetries: 10 });
  });
  assert.deepEqual(await Promise.race([outcome, exited]), {
    refused: "UNAUTHENTICATED",
    called: ["A tab", [1, 2]],
    tailed: "from a script",
    disposed: "NOT_FOUND",
    echoed: true,
  });
});
