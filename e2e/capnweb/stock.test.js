// The door, as the npm package capnweb sees it with nothing of itx's.

import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { test } from "node:test";
import { newHttpBatchRpcSession, newWebSocketRpcSession, RpcSession, RpcTarget, WebSocketTransport } from "capnweb";
import WebSocket from "ws";
import { env, eventually, run, upstream } from "../../sdk/typescript/test/helpers.js";

globalThis.WebSocket ??= WebSocket; // capnweb reads its constants.

const door = (url = env.url, ref = env.context) => `${url}/api/itx/${ref}`;
const dial = (url, token = env.token) => new WebSocket(url, { headers: { authorization: `Bearer ${token}` } });

function connect(t, url = door(), token = env.token) {
  const itx = newWebSocketRpcSession(dial(url, token));
  t.after(() => itx[Symbol.dispose]());
  return itx;
}

const rejects = (promise, expected) => assert.rejects(async () => await promise, expected);
const entry = async (itx, name) => (await itx.describe()).capabilities.find((entry) => entry.name === name);

test("a token comes in a header or in a subprotocol", async () => {
  const socket = new WebSocket(door(), ["itx", `bearer.${env.token}`], { origin: "https://elsewhere.example" });
  const itx = newWebSocketRpcSession(socket);
  assert.equal(await itx.describe().context, env.context);
  assert.equal(socket.protocol, "itx");
  itx[Symbol.dispose]();

  for (const [open, status] of [
    [() => new WebSocket(door()), 401],
    [() => dial(door(), "wrong"), 401],
    [() => new WebSocket(door(), ["itx", "bearer.wrong"]), 401],
    [() => dial(door(env.url, "no-such-project")), 404],
    [() => dial(door(env.url, "global")), 404],
  ]) {
    const [error] = await once(open(), "error");
    assert.match(error.message, new RegExp(`: ${status}$`));
  }
});

test("a chain of calls is sent before any answer comes", async (t) => {
  const transport = new WebSocketTransport(dial(door()));
  const log = [];
  const itx = new RpcSession({
    send: (message) => log.push(JSON.parse(message)[0]) && transport.send(message),
    receive: () => transport.receive().finally(() => log.push("received")),
    abort: (reason) => transport.abort(reason),
  }).getRemoteMain();
  t.after(() => itx[Symbol.dispose]());

  const child = itx.extend();
  const appended = child.streams.get("log").append({ type: "made", payload: { in: child.describe().context } });
  assert.equal(await appended[0].payload.in, await child.describe().context);
  assert.equal(log.slice(0, log.indexOf("received")).filter((kind) => kind === "push").length, 5);
});

test("map runs at the door", async (t) => {
  const itx = connect(t);
  await itx.streams.get("/map/a").append({ type: "x", payload: 1 });
  await itx.streams.get("/map/b").append({ type: "x", payload: { $itx: "live" } }, { type: "x", payload: 3 });
  const payloads = await itx.streams.list({ prefix: "/map/" }).map((stream) => ({
    path: stream.path,
    absent: stream.absent,
    payloads: itx.streams
      .get(stream.path)
      .getEvents()
      .map((event) => event.payload),
  }));
  assert.deepEqual(payloads, [
    { path: "/map/a", payloads: [1] },
    { path: "/map/b", payloads: [{ $itx: "live" }, 3] },
  ]);
});

test("values keep their types through a script", async (t) => {
  const itx = connect(t);
  const sent = [
    [[1], [], [[]], ["error", "x", "y"]],
    { $itx: "handle", context: "global", path: [new Date(0)] },
    [undefined, null, Number.NaN, Infinity, -Infinity, -(2n ** 80n), 1e21, "\u2028\n😀\ud800"],
    [new Date(1_800_000_000_123), new Date(8.64e15), new Date(-8.64e15), new Date(-1e14)],
    Buffer.from([0, 255, 1, 2]),
    Object.assign(new TypeError("no"), { code: "E_NO", details: { list: [1] } }),
  ];
  const received = [];
  await itx.provideCapability({ name: "values", capability: (back) => (back ? received.push(...back) : sent) });
  await run("async (itx) => itx.values(await itx.values())");
  assert.deepEqual(received, sent);

  await itx.provideCapability({ name: "echo", capability: (value) => value });
  assert.deepEqual(Object.keys(await itx.echo({ a: undefined, b: 1, c: undefined })), ["b"]);
  assert.equal(await itx.echo(new URL("itx:%7B%7D")), "itx:%7B%7D");
  assert.equal((await itx.echo(new Blob(["blob"]))).toString(), "blob");
  assert.equal((await itx.streams.get("/values").getEvents({ limit: undefined })).length, 0);
});

test("functions, targets and plain objects are capabilities", async (t) => {
  const itx = connect(t, door(env.otherUrl));
  class Counter extends RpcTarget {
    #count = 0;
    add(n) {
      this.#count += n;
      return this.#count;
    }
    child() {
      return new Counter();
    }
  }
  class Router extends RpcTarget {
    call({ path, args }) {
      return `${path.join("/")}(${args})`;
    }
  }
  const plain = { math: { twice: (n) => 2 * n }, plus: (n) => 10 + n };
  await itx.provideCapability({ name: "counter", capability: new Counter() });
  await itx.provideCapability({ name: "router", capability: new Router() });
  await itx.provideCapability({ name: "plain", capability: plain });
  await itx.provideCapability({ name: "catchall", capability: { call: ({ path }) => path } });
  await itx.provideCapability({ name: "each", capability: async (items, f) => Promise.all(items.map((x) => f(x))) });
  await itx.provideCapability({ name: "log", capability: itx.streams.get("/aliased") });
  const result = await run(`async (itx) => [
    await itx.counter.add(2), await itx.counter.add(3), await itx.counter.child().add(1), await itx.router.a.b(1, 2),
    await itx.plain.math.twice(4), await itx.plain.plus(1), await itx.catchall.x.y(),
    await itx.each([1, 2], (x) => x + 1), (await itx.log.append({ type: "x" }))[0].path,
  ]`);
  assert.deepEqual(result, [2, 5, 1, "a/b(1,2)", 8, 11, ["x", "y"], [2, 3], "/aliased"]);
  await rejects(itx.plain.absent(), { code: "NOT_FOUND" });
  await rejects(itx.provideCapability({ name: "data", capability: { a: 1 } }), { code: "BAD_REQUEST" });
});

test("errors keep their codes and details", async (t) => {
  const itx = connect(t);
  await rejects(itx.stream.get("/x").append({ type: "x" }), { code: "NOT_FOUND", message: /did you mean "streams"/ });
  const server = await upstream(t, (_, response) => response.end());
  await rejects(itx.fetch(server, { headers: { a: 'getSecret("/secrets/none")' } }), (error) => {
    return error instanceof Error && error.code === "FORBIDDEN" && typeof error.details.reason === "string";
  });
  const thrown = {
    coded: Object.assign(new Error("taken"), { code: "CONFLICT", details: { by: ["a"] } }),
    bare: new RangeError("too far"),
    text: "oops",
  };
  await itx.provideCapability({ name: "fail", capability: (kind) => Promise.reject(thrown[kind]) });
  await rejects(itx.fail("coded"), { code: "CONFLICT", message: "taken", details: { by: ["a"] } });
  await rejects(itx.fail("bare"), { code: "CAPABILITY_ERROR", message: "RangeError: too far" });
  await rejects(itx.fail("text"), { code: "CAPABILITY_ERROR", message: /oops/ });
});

test("only an explicit disposal ends a provision", async (t) => {
  const itx = connect(t);
  let released = false;
  const capability = Object.assign(() => "here", { [Symbol.dispose]: () => (released = true) });
  const provision = await itx.provideCapability({ name: "kept", capability });

  // A promise that is released, a stub that is lent to a function, and one that a function returns.
  itx.provideCapability({ name: "dropped", capability: () => "here" })[Symbol.dispose]();
  await itx.provideCapability({ name: "borrow", capability: () => {} });
  await itx.borrow(provision);
  const make = async () => await itx.provideCapability({ name: "returned", capability: () => "here" });
  await itx.provideCapability({ name: "make", capability: make });
  await run("async (itx) => { await itx.make(); }");
  await eventually(async () => assert.equal(await itx.dropped(), "here"));
  assert.deepEqual([await itx.kept(), await itx.returned(), released], ["here", "here", false]);

  provision[Symbol.dispose]();
  await rejects(itx.kept(), { code: "NOT_FOUND" });
  await eventually(() => assert.ok(released));

  const gate = await itx.gate({ name: "dropped", verdict: "deny" });
  gate[Symbol.dispose]();
  await rejects(itx.dropped(), { code: "FORBIDDEN" });
});

test("a provider that leaves stays listed, unless it disposed first", async (t) => {
  const [itx, leaving] = [connect(t), connect(t, door(env.otherUrl))];
  const called = Promise.withResolvers();
  await leaving.provideCapability({ name: "stuck", capability: () => new Promise(called.resolve) });
  const tidy = await leaving.provideCapability({ name: "tidy", capability: () => {} });
  const call = rejects(itx.stuck(), { code: "UNAVAILABLE" });
  await called.promise;
  tidy[Symbol.dispose]();
  leaving[Symbol.dispose]();
  await call;
  await eventually(async () => {
    assert.equal((await entry(itx, "stuck")).connected, false);
    assert.equal(await entry(itx, "tidy"), undefined);
  });
});

test("a tail calls back until it is disposed of", async (t) => {
  const stream = await connect(t).streams.get("/tail");
  const seen = [];
  let released = false;
  const onEvents = (events) => void seen.push(...events.map((event) => event.offset));
  await stream.append({ type: "x" });
  const tail = await stream.tail({}, Object.assign(onEvents, { [Symbol.dispose]: () => (released = true) }));
  await stream.append({ type: "x" });
  await eventually(() => assert.deepEqual(seen, [1, 2]));
  tail[Symbol.dispose]();
  await eventually(() => assert.ok(released));
});

test("bodies stream both ways", async (t) => {
  const itx = connect(t);
  const large = randomBytes(6 << 20);
  const digest = (data) => createHash("sha256").update(Buffer.from(data)).digest("hex");
  const [more, closed] = [Promise.withResolvers(), Promise.withResolvers()];
  const server = await upstream(t, async (request, response) => {
    if (request.url === "/endless") {
      const writing = setInterval(() => response.write("tick"), 20);
      return response.on("close", () => closed.resolve(clearInterval(writing)));
    }
    if (request.url === "/slow") {
      response.write("first");
      return response.end(await more.promise);
    }
    const body = Buffer.concat(await request.toArray());
    response.writeHead(201, { "x-length": request.headers["content-length"] ?? "none" }).end(body);
  });

  const small = await itx.fetch(new Request(server, { method: "POST", body: "hello" }));
  assert.deepEqual([small.status, small.headers.get("x-length"), await small.text()], [201, "5", "hello"]);
  const echoed = await itx.fetch(new Request(server, { method: "POST", body: large }));
  assert.equal(digest(await echoed.arrayBuffer()), digest(large));

  const reader = (await itx.fetch(`${server}/slow`)).body.getReader();
  assert.equal(Buffer.from((await reader.read()).value).toString(), "first");
  more.resolve("second");
  assert.equal(Buffer.from((await reader.read()).value).toString(), "second");
  assert.ok((await reader.read()).done);

  await (await itx.fetch(`${server}/endless`)).body.cancel();
  await closed.promise;

  const broken = new ReadableStream({
    start: (c) => c.enqueue(Buffer.from("a")),
    pull: (c) => c.error(new Error("cut")),
  });
  await itx.provideCapability({ name: "broken", capability: () => new Response(broken) });
  await assert.rejects(async () => (await itx.broken()).text(), /cut/);
});

test("what capnweb could not read fails its call, and not the provider's session", async (t) => {
  const itx = connect(t);
  await itx.provideCapability({ name: "take", capability: () => "taken" });
  const request = (fields) => ({ $itx: "request", method: "GET", url: "http://a.example/", headers: [], ...fields });
  for (const arg of [
    request({ url: "relative" }),
    request({ url: "http://a.example:99999/" }),
    request({ url: "http://1.2.3.4.5/" }),
    request({ body: "text" }),
    request({ method: "TRACE" }),
    request({ headers: [["a b", "c"]] }),
    { $itx: "response", status: 99, headers: [] },
    { $itx: "bigint", value: "x" },
    JSON.parse("[".repeat(300) + "]".repeat(300)),
  ]) {
    const response = await fetch(`${env.url}/v1/contexts/${env.context}:invoke`, {
      method: "POST",
      headers: { authorization: `Bearer ${env.token}` },
      body: JSON.stringify({ path: ["take"], args: [arg] }),
    });
    assert.match((await response.json()).code, /BAD_REQUEST|LIMIT_EXCEEDED|CAPABILITY_ERROR/);
    assert.equal(await itx.take(), "taken", JSON.stringify(arg).slice(0, 100));
  }
  await run(`async (itx) => itx.take(new Request("http://bücher.example/%zz"), new Response(null, { status: 204 }))`);
});

test("calls beyond those in flight wait their turn, and nested ones do not", async (t) => {
  const itx = connect(t);
  await itx.provideCapability({ name: "inner", capability: (n) => n });
  await itx.provideCapability({ name: "outer", capability: async (n) => await itx.inner(n) });
  const numbers = Array.from({ length: 1500 }, (_, i) => i);
  assert.deepEqual(await Promise.all(numbers.map((n) => itx.outer(n))), numbers);
});

test("a revoked token ends its session", async (t) => {
  const itx = connect(t);
  const { id, token } = await itx.tokens.create();
  const other = connect(t, door(), token);
  await other.describe();
  const broken = new Promise((resolve) => other.onRpcBroken(resolve));
  await itx.tokens.revoke(id);
  assert.equal((await broken).code, "UNAUTHENTICATED");
});

test("an HTTP batch pipelines, and takes no provider", async () => {
  const batch = () =>
    newHttpBatchRpcSession(new Request(door(), { headers: { authorization: `Bearer ${env.token}` } }));
  const itx = batch();
  const [events, missing] = await Promise.allSettled([itx.streams.get("/batch").append({ type: "x" }), itx.absent()]);
  assert.deepEqual([events.value[0].offset, missing.reason.code], [1, "NOT_FOUND"]);
  await rejects(batch().provideCapability({ name: "f", capability: () => {} }), { message: /WebSocket/ });
});
