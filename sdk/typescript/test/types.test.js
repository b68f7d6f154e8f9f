// Holds the runtime to itx.d.ts. It calls every method of a server, writes down each call with its result as
// TypeScript, and has the compiler check that. So a member that only one of the two has is an error.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdir, mkdtemp, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { connectItx } from "itx";
import { eventually, upstream } from "./helpers.js";

const PRELUDE = `
import { connectItx, type Defaults, type Itx, type Kernel, type Remote, type Stream } from "itx";

declare module "itx" {
  interface KnownCaps { weather: Remote<{ today(city: string): number }> }
}
using itx = connectItx();
const degrees: number = await itx.extend().weather.today("Oslo");
// @ts-expect-error: It takes a string.
itx.weather.today(degrees);
using _provision = await itx.provideCapability({ name: "f", capability: () => 1 });

declare const admin: Itx, stream: Stream;
type Methods<T> = { [K in keyof T & string]: T[K] extends Function ? K : \`\${K}.\${Methods<T[K]>}\` }[keyof T & string];
declare function returns<T>(call: Promise<T>): (result: NoInfer<T>) => void;
`;

const literal = (value) =>
  value instanceof Uint8Array ? `new Uint8Array([${[...value]}])` : (JSON.stringify(value) ?? "undefined");
const names = (list) => literal(Object.fromEntries(list.map((name) => [name, true])));

/** Returns the methods that the server says something has. */
async function methodsOf(handle) {
  const { message } = await handle.zzzzzzzzzzzz().catch((error) => error);
  return message.split("; it has ")[1].split(", ");
}

test("the types file imports nothing", async () => {
  assert.doesNotMatch(await readFile(new URL("../itx.d.ts", import.meta.url), "utf8"), /\bimport\b|<reference/);
});

test("the runtime is what the types file says", async (t) => {
  const itx = connectItx();
  const admin = connectItx({ token: process.env.ITX_ADMIN_TOKEN, context: "global" });
  t.after(() => Promise.all([itx[Symbol.asyncDispose](), admin[Symbol.asyncDispose]()]));
  const roots = { itx, admin, stream: await itx.streams.get("/types") };
  const server = await upstream(t, (_, response) => response.end("ok"));
  const lines = [PRELUDE];
  const called = new Set();

  /** Makes a call, and checks its arguments. Functions in them are checked by whoever passes them. */
  function start(dotted, ...args) {
    called.add(dotted.replace(/^admin\./, "itx."));
    const written = args.map((arg) => (typeof arg === "function" ? "() => {}" : literal(arg)));
    const promise = dotted.split(".").reduce((holder, key) => holder[key], roots)(...args);
    return [`${dotted}(${written})`, promise];
  }
  /** Makes a call that returns data. */
  async function data(dotted, ...args) {
    const [text, promise] = start(dotted, ...args);
    const result = await promise;
    lines.push(`returns(${text})(${literal(result)});`);
    return result;
  }
  /** Makes a call that returns something with a method, and calls that. */
  async function object(method, dotted, ...args) {
    const [text, promise] = start(dotted, ...args);
    lines.push(`returns((await ${text}).${method}())(${literal(await (await promise)[method]())});`);
  }
  /** Makes a call whose last argument is called back, and checks what that gets. */
  async function feed(type, cause, dotted, ...args) {
    let given;
    const [text, promise] = start(dotted, ...args, (...values) => {
      given = values;
    });
    await promise;
    await cause();
    await eventually(() => assert.ok(given));
    lines.push(`${literal(given)} satisfies Parameters<${type}>;`);
    lines.push(`returns((await ${text}).dispose())(${literal(await promise.dispose())});`);
  }

  await object("describe", "itx.extend", { name: "child", idleTtlMs: 60_000 });
  await object("describe", "itx.narrow", { name: "narrow", allow: [["streams"]] });
  await object("describe", "itx.contexts.get", "child");
  await object("list", "itx.capability", "streams");
  await object("text", "itx.fetch", server, { method: "POST", body: "x" });
  await object("revoke", "itx.gate", { name: "x", verdict: "deny", beforeProvided: true });
  const limit = { max: 9, sum: "args[0]", windowMs: 1000 };
  await itx.gate({ name: "y", verdict: "deny", key: "y", limit, after: [["z"]], per: "child", beforeProvided: true });
  await data("itx.guards.list");
  await data("itx.guards.reset", "y");
  await data("itx.guards.lift", "y");
  const narrowed = await itx.contexts.get("narrow").guards.setAllow([["search"]]);
  called.add("itx.guards.setAllow");
  lines.push(`returns(itx.guards.setAllow([["search"]]))(${literal(narrowed)});`);
  const mcp = await upstream(t, async (request, response) => {
    const { id } = await json(request);
    const result = { supportedVersions: ["2026-07-28"], capabilities: { tools: {} }, tools: [{ name: "a" }] };
    response.end(JSON.stringify({ jsonrpc: "2.0", id, result }));
  });
  await object("revoke", "itx.mcp.mount", { name: "tools", url: mcp, headers: { a: "b" } });
  const spec = { openapi: "3.1.0", paths: { "/a": { get: {} } } };
  await object("revoke", "itx.openapi.mount", { name: "api", spec, baseUrl: server, validate: false });
  await object("revoke", "itx.remote.mount", { name: "far", url: server, headers: { a: "b" }, instructions: "Far." });
  await itx.provideCapability({ name: "f", capability: (x) => x, types: "t", meta: { a: 1 }, group: "g" });
  await data("itx.invoke", { path: ["f"], args: [1] });
  await itx.gate({ path: ["f"], verdict: "hold", condition: "args[0] > 1", timeoutMs: 60_000 });
  const { capabilities, project } = await data("itx.describe");
  await itx.provideCapability({ name: "g", capability: {}, members: [{ name: "say-hi", instructions: "Greets." }] });
  await data("itx.search", "greet or append", { limit: 5 });
  const { executionId } = await data("itx.runs.start", { code: "(itx) => itx.runs.sleep(vars.ms)", vars: { ms: 1 } });
  await data("itx.runs.wait", executionId, { timeoutMs: 10_000 });
  await data("itx.runs.get", executionId);
  await data("itx.runs.trace", executionId);
  await data("itx.runs.list", { state: "succeeded", since: 1, limit: 1 });
  await data("itx.runs.cancel", executionId);
  await data("itx.runs.release", executionId);
  await assert.rejects(async () => await start("itx.runs.sleep", 1)[1], { code: "CONFLICT" });
  await data("itx.contexts.list", { limit: 5 });
  await data("itx.contexts.liveState.get");
  await data("itx.contexts.processor.snapshot");
  await data("itx.contexts.processor.waitUntilProcessed", { offset: 1, timeoutMs: 10_000 });
  await feed('Parameters<Itx["contexts"]["liveState"]["subscribe"]>[0]', () => {}, "itx.contexts.liveState.subscribe");
  await data("itx.contexts.delete", "narrow");
  await object("describe", "itx.projects.get", project);
  await data("itx.projects.list");
  const slug = `types-${project.slice(-12)}`;
  await object("describe", "admin.projects.create", { slug });
  await data("admin.projects.delete", slug);

  await data("stream.append", { type: "x", payload: [1], metadata: { a: 1 }, idempotencyKey: "k", offset: 1 });
  await data("stream.headOffset");
  await data("stream.getEvents", { afterOffset: 0, beforeOffset: 9, eventTypes: ["x"], limit: 1 });
  await feed('Parameters<Stream["tail"]>[1]', () => data("stream.signal", { type: "s", payload: 1 }), "stream.tail", {
    fromNow: true,
  });
  await data("stream.subscribe", { key: "copy", receiver: { stream: "/copy" }, start: "beginning", eventTypes: ["x"] });
  await data("stream.subscribe", { key: "hook", receiver: { webhook: server }, condition: "false", skipPoison: true });
  await data("stream.subscribe", {
    key: "pull",
    receiver: { pull: true },
    start: { afterOffset: 0 },
    batchSize: 1,
    maxAttempts: 2,
  });
  await data("stream.waitForEvent", { afterOffset: 0, timeoutMs: 10_000 });
  lines.push(
    `returns(stream.waitForEvent({ timeoutMs: 1 }))(${literal(await itx.streams.get("/copy").waitForEvent({ afterOffset: 0, timeoutMs: 30_000 }))});`,
  );
  await data("stream.ack", "pull", (await data("stream.pull", "pull", { limit: 1, waitMs: 10_000 })).receipt);
  await data("stream.seek", "pull", 0);
  await data("stream.resume", "pull");
  await data("stream.subscriptions");
  await data("stream.unsubscribe", "hook");
  await data("stream.schedule", { key: "a", event: { type: "x" }, cron: "0 0 1 1 *" });
  await data("stream.schedule", { key: "b", event: { type: "x" }, afterMs: 3_600_000 });
  await data("stream.schedules");
  await data("stream.unschedule", "a");
  await object("schedules", "itx.streams.get", { namespace: project, path: "/types" });
  await data("itx.streams.list", { prefix: "/", limit: 5 });
  await data("stream.setRetention", { maxAgeMs: 60_000 });
  await data("stream.trim", { beforeOffset: 2 });
  await data("stream.delete");

  await data("itx.secrets.set", { path: "/secrets/a", material: "material-a", origins: [server], places: ["headers"] });
  await data("itx.secrets.set", {
    path: "~/b",
    origins: [server],
    refresh: { tokenUrl: server, clientId: "c", refreshToken: "refresh-b", scopes: ["s"] },
  });
  await data("itx.egress.setRules", [{ key: "r", match: { methods: ["PUT"] }, verdict: "hold", timeoutMs: 60_000 }]);
  await data("itx.egress.getRules");
  const held = Promise.allSettled([
    itx.f(2),
    itx.fetch(server, { method: "PUT", body: "x", headers: { a: 'getSecret("/secrets/a")' } }),
  ]);
  await eventually(async () => assert.equal(await itx.approvals.list().length, 2));
  for (const { id } of await data("itx.approvals.list", { state: "pending" })) {
    await data("itx.approvals.decide", { id, verdict: "approve", reason: "fine" });
    await eventually(async () => assert.ok((await data("itx.approvals.get", id)).outcome));
    assert.ok((await data("itx.approvals.withdraw", id)).alreadyDecided);
  }
  await data("itx.approvals.resume");
  const permission = await data("itx.approvals.permit", { host: "api.example.com", methods: ["POST"] });
  await data("itx.approvals.permissions");
  await data("itx.approvals.forget", permission.id);
  await held;
  await data("itx.revokeCapability", { name: "f" });
  await data("itx.secrets.connect", {
    path: "/secrets/account",
    origins: [server],
    oauth: { authorizeUrl: server, tokenUrl: server, clientId: "app", scopes: ["read"], params: { audience: "api" } },
  });
  await data("itx.hooks.create", { name: "pay", stream: "/pay", verify: { scheme: "stripe", secret: "/secrets/a" } });
  await data("itx.hooks.list");
  await data("itx.hooks.delete", "pay");
  await data("itx.secrets.list");
  await data("itx.secrets.delete", "/secrets/a");
  const token = await data("itx.tokens.create", { name: "n", context: "child", ttlSeconds: 60 });
  await data("itx.tokens.list");
  await data("itx.tokens.get", token.id);
  await data("itx.tokens.revoke", token.id, { installed: true, keepTokens: true });
  await data("itx.people.add", { email: "a@example.com" }, { role: "approver", context: "child", slackId: "U1" });
  await data("itx.people.list");
  await data("itx.people.remove", "a@example.com");
  await data("itx.admin.configure", { usageEvents: false, historyDays: 30 });
  await data("itx.admin.eraseHistory", { olderThanMs: 86_400_000 });
  await data("itx.admin.info");
  await data("itx.admin.apply", { setup: { contextTemplates: { plain: {} } } });
  await object("describe", "itx.admin.createContext", { name: "templated", template: "plain" });
  await data("itx.admin.export");
  await data("itx.admin.usage", { hours: 1 });

  await object("listFiles", "itx.repos.create", { slug: "typed" });
  roots.repo = await itx.repos.get("typed");
  lines.push('declare const repo: Awaited<ReturnType<Itx["repos"]["get"]>>;');
  await data("repo.commitFiles", { message: "One", changes: [{ path: "a", content: "a" }] });
  await data("repo.readFile", { path: "a", commit: "main" });
  for (const method of ["listFiles", "log", "info"]) await data(`repo.${method}`);
  lines.push(`(${names(await methodsOf(roots.repo))}) satisfies Record<Methods<typeof repo>, true>;`);
  await object("log", "itx.repos.get", { namespace: project, slug: "typed" });
  await data("itx.repos.list", { limit: 5 });
  await data("itx.workspace.gitClone", { repo: "typed", dir: "/typed" });
  await data("itx.workspace.writeFile", "typed/b", "b");
  await data("itx.workspace.edit", { path: "typed/b", oldString: "b", newString: "c", replaceAll: true });
  await data("itx.workspace.readFile", "typed/b");
  await data("itx.workspace.gitAdd", { paths: ["b"] });
  await data("itx.workspace.deleteFile", "typed/a");
  await data("itx.workspace.glob", "**");
  await data("itx.workspace.gitStatus");
  await data("itx.workspace.gitCommit", { message: "Two", author: { name: "A", email: "a@example.com" } });
  await data("itx.workspace.gitPull", { prefer: "local" });
  await data("itx.workspace.gitPush", { branch: "next" });
  await data("itx.repos.prune", "typed");
  await data("itx.repos.delete", "typed");

  const code = { type: "inline", mainModule: "a.ts", modules: { "a.ts": "export default class {}" } };
  await object("revoke", "itx.provideCapability", { name: "a", capability: { type: "dynamic-worker", source: code } });
  await data("itx.admin.deleteObjectState", { name: "a" });
  await data("itx.expose", { name: "worker", public: true });
  await data("itx.shareUrl", { name: "worker", ttlSeconds: 60 });
  await data("itx.expose.list");
  await data("itx.expose.revoke", { name: "worker" });

  await object("create", "itx.agents.get", "typed");
  roots.agent = await itx.agents.get("typed");
  lines.push('declare const agent: Awaited<ReturnType<Itx["agents"]["get"]>>;');
  await data("agent.configure", {
    instructions: "Be brief.",
    allow: [["streams"]],
    maxAutonomousTurns: 3,
    debounceMs: 0,
  });
  await data("agent.append", {
    type: "events.iterate.com/agent/summary-updated",
    payload: { title: "T", activity: "A" },
  });
  await data("agent.message", "Later", { afterMs: 3_600_000, idempotencyKey: "k" });
  await data("agent.ask", "Hello", { interrupt: true, timeoutMs: 30_000 });
  await data("agent.sendMessage", "Hello");
  await data("agent.cancelTimer", (await data("agent.timers"))[0].id);
  await data("agent.stop");
  await roots.agent.message("Look", { attachments: [{ mediaType: "text/plain", data: new Uint8Array() }] });
  await data("agent.attachment", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  await data("itx.agents.setTemplate", "typed", { instructions: "Be kind." });
  await data("agent.fork", { path: "forked", atOffset: 1, config: { template: "typed" } });
  await data("itx.agents.templates", { limit: 5 });
  await data("itx.agents.deleteTemplate", "typed");
  await data("itx.budgets.set", { tokens: 1_000_000, usd: 5, windowMs: 60_000 });
  for (const method of ["list", "cost", "remove"]) await data(`itx.budgets.${method}`);
  for (const method of ["resume", "info", "stream.subscriptions", "context.describe"]) await data(`agent.${method}`);
  for (const [root, type] of [
    ["agent", "typeof agent"],
    ["itx.agents", 'Itx["agents"]'],
  ]) {
    await data(`${root}.liveState.get`);
    await data(`${root}.processor.snapshot`);
    await data(`${root}.processor.waitUntilProcessed`, { offset: 1 });
    await feed(`Parameters<(${type})["liveState"]["subscribe"]>[0]`, () => {}, `${root}.liveState.subscribe`);
  }
  const own = 'Omit<typeof agent, "stream" | "context">';
  lines.push(`(${names(await methodsOf(roots.agent))}) satisfies Record<Methods<${own}>, true>;`);
  await data("itx.agents.list", { prefix: "/agents/", limit: 5 });
  await data("agent.delete");
  await data("itx.ai.chat", { messages: [{ role: "user", content: "Hello" }], maxTokens: 10 });
  await data("itx.channels.connect", {
    kind: "telegram",
    name: "typed",
    secrets: { botToken: "1:bot-token", secretToken: "secret-token" },
    allowSenders: [],
    agent: { allow: [] },
    apiUrl: server,
  });
  await data("itx.channels.list", { limit: 5 });
  await data("itx.approvals.notify", { key: "team", connection: "typed" });
  await data("itx.approvals.notifiers");
  await data("itx.approvals.unnotify", "team");
  await data("itx.channels.disconnect", "typed");

  const defaults = capabilities.filter((entry) => entry.from === "defaults").map((entry) => entry.name);
  lines.push(`(${names(defaults)}) satisfies Record<keyof Defaults, true>;`);
  const functions = ["fetch", "search", "shareUrl"];
  const expected = functions.map((name) => `itx.${name}`);
  for (const name of ["projects", ...defaults.filter((name) => ![...functions, "worker"].includes(name))]) {
    const methods = await methodsOf(itx[name]);
    lines.push(`(${names(methods)}) satisfies Record<Methods<Itx["${name}"]>, true>;`);
    expected.push(...methods.map((method) => `itx.${name}.${method}`));
  }
  const methods = await methodsOf(roots.stream);
  lines.push(`(${names(methods)}) satisfies Record<Methods<Stream>, true>;`);
  expected.push(...methods.map((method) => `stream.${method}`));
  assert.deepEqual(
    expected.filter((method) => !called.has(method)),
    [],
    "this test must call every method",
  );

  const kernel = new Set([
    "parent",
    ...[...called].filter((name) => name.startsWith("itx.")).map((name) => name.split(".")[1]),
  ]);
  for (const name of defaults) kernel.delete(name);
  for (const name of kernel)
    await assert.rejects(async () => await itx.provideCapability({ name, capability: () => {} }), /kernel/);
  lines.push(`(${names([...kernel])}) satisfies Record<keyof Kernel, true>;`);

  const folder = await mkdtemp(join(tmpdir(), "itx-types-"));
  t.after(() => rm(folder, { recursive: true }));
  await mkdir(join(folder, "node_modules"));
  await symlink(fileURLToPath(new URL("..", import.meta.url)), join(folder, "node_modules", "itx"));
  const source = lines.join("\n");
  await writeFile(join(folder, "tour.mts"), source);
  const tsc = fileURLToPath(new URL("../../../node_modules/.bin/tsc", import.meta.url));
  const flags = ["--noEmit", "--strict", "--target", "es2022", "--module", "nodenext", "tour.mts"];
  const { status, stdout, stderr } = spawnSync(tsc, flags, { cwd: folder, encoding: "utf8" });
  const quoted = stdout.replace(
    /^tour\.mts\((\d+),.*$/gm,
    (error, line) => `${error}\n${source.split("\n")[line - 1].slice(0, 300)}`,
  );
  assert.equal(status, 0, quoted + stderr);
});
