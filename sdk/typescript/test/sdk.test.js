import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { inspect } from "node:util";
import { connectItx, RpcTarget } from "itx";
import { provideModule } from "itx/bundle";
import "./corpus.js";
import { env, eventually, network, run, upstream } from "./helpers.js";

function connect(t, options) {
  const itx = connectItx(options);
  t.after(() => itx[Symbol.asyncDispose]());
  return itx;
}

const rejects = (promise, expected) => assert.rejects(async () => await promise, expected);

describe("the SDK", { concurrency: true }, () => {
  test("connects by the environment, and chains calls", async (t) => {
    const itx = await connect(t);
    const [event] = await itx.extend().streams.get("log").append({ type: "made", payload: undefined });
    assert.equal(event.offset, 1);
    assert.equal(await itx.describe().context, env.context);
    assert.deepEqual(
      await itx.streams
        .get(event.path)
        .getEvents()
        .map((e) => e.type),
      ["made"],
    );
    assert.equal(inspect(await itx.streams.get("/x")), "[Handle itx.streams./x]");
    await rejects(itx.stream.get("/x").append({ type: "x" }), { code: "NOT_FOUND", message: /did you mean/ });
    await rejects(itx.describe().absent(), TypeError);
  });

  test("says why it cannot connect", async (t) => {
    await rejects(connect(t, { token: "wrong" }).describe(), { code: "UNAUTHENTICATED" });
    await rejects(connect(t, { token: "a b" }).describe(), { code: "UNAUTHENTICATED" });
    await rejects(connect(t, { context: "no-such-project" }).describe(), { code: "NOT_FOUND" });
    assert.throws(() => connectItx({ url: "localhost:7410" }), { code: "BAD_REQUEST" });

    const net = await network(t);
    net.cut();
    const itx = connect(t, { url: net.url, token: async () => `${env.token}\n` });
    await rejects(itx.describe(), { code: "UNAVAILABLE", message: /no connection to 127/ });
    net.mend();
    await itx.describe();
    itx[Symbol.dispose]();
    await rejects(itx.describe(), { code: "UNAVAILABLE", message: /closed/ });
  });

  test("provides functions, objects and instances with no wrapper", async (t) => {
    const itx = connect(t, { url: env.otherUrl });
    class Tally extends RpcTarget {
      count = 0;
      add(n) {
        this.count += n;
        return this.count;
      }
    }
    class Shop {
      #stock = 3;
      geo = { map: (x) => `map of ${x}` };
      take() {
        return --this.#stock;
      }
      tally() {
        return new Tally();
      }
      async record(stream, note) {
        return note((await stream.append({ type: "sold" }))[0].path);
      }
      fail() {
        throw Object.assign(new Error("sold out"), { code: "CONFLICT", details: { left: 0 }, key: "private" });
      }
    }
    await itx.provideCapability({ name: "shop", capability: new Shop() });
    await itx.provideCapability({ name: "twice", capability: (n) => 2 * n });
    await itx.provideCapability({ name: "any", capability: { call: ({ path, args }) => [path, args] } });
    await itx.provideCapability({ name: "sales", capability: itx.streams.get("/sales") });
    const result = await run(`async (itx) => [
      await itx.shop.take(), await itx.shop.geo.map("x"), await itx.shop.tally().add(5), await itx.twice(4),
      await itx.any.a.b(1), await itx.shop.record(itx.sales, (path) => "at " + path),
    ]`);
    assert.deepEqual(result, [2, "map of x", 5, 8, [["a", "b"], [1]], "at /sales"]);
    assert.equal(await itx.shop.geo.map("y"), "map of y");
    assert.equal(await itx.twice(itx.twice(1)), 4);
    await rejects(itx.shop.fail(), { code: "CONFLICT", message: "sold out", details: { left: 0 } });
    await rejects(itx.shop.give(), { code: "NOT_FOUND", message: /no member "give"; it has geo\.map, take/ });
    await rejects(itx.invoke({ path: ["twice", "call"], args: [] }), { code: "NOT_FOUND" });
    const large = "x".repeat(33 << 20);
    await itx.provideCapability({ name: "large", capability: () => large });
    const failures = [itx.large(), itx.twice(large), itx.extend().twice(large)].map((call) =>
      call.catch((e) => e.code),
    );
    assert.deepEqual(await Promise.all([...failures, itx.twice(1)]), [...Array(3).fill("LIMIT_EXCEEDED"), 2]);
    await rejects(itx.twice(new Map()), { message: /a Map cannot be sent/ });
  });

  test("ends callbacks with their call, if it is asked to", async (t) => {
    for (const callbacks of ["connection", "call"]) {
      const itx = await connect(t, { callbacks }).extend();
      let kept;
      const keep = (f) => {
        kept = f;
        return f(1);
      };
      await itx.provideCapability({ name: "keep", capability: keep });
      assert.equal(await itx.keep((n) => n + 1), 2);
      const later = await kept(2).catch((error) => error.code);
      assert.equal(later, callbacks === "call" ? "UNAVAILABLE" : 3);

      const tailed = Promise.withResolvers();
      await itx.streams.get("log").tail({}, tailed.resolve);
      await itx.streams.get("log").append({ type: "x" });
      assert.equal((await tailed.promise)[0].offset, 1);
    }
  });

  test("keeps every key of a payload", async (t) => {
    const text = '{"constructor":1,"~toString":{"__proto__":[2]},"toJSON":"{\\"valueOf\\":","$itx":"live"}';
    const stream = connect(t).streams.get("/keys");
    await stream.append({ type: "x", payload: JSON.parse(text) });
    assert.deepEqual(await stream.getEvents()[0].payload, JSON.parse(text));
    assert.equal(
      await run(`async (itx) => JSON.stringify(await itx.streams.get("/keys").getEvents()[0].payload)`),
      text,
    );
  });

  test("disposes of live provisions before the next call", async (t) => {
    const itx = connect(t);
    (await itx.provideCapability({ name: "brief", capability: () => 1 }))[Symbol.dispose]();
    await rejects(itx.brief(), { code: "NOT_FOUND" });
    itx.provideCapability({ name: "brief", capability: () => 1 })[Symbol.dispose]();
    await rejects(itx.brief(), { code: "NOT_FOUND" });

    const alias = await itx.provideCapability({ name: "stored", capability: itx.streams });
    alias[Symbol.dispose]();
    await itx.stored.list();
    await alias.revoke();
    await rejects(itx.stored.list(), { code: "NOT_FOUND" });

    const leaving = connectItx();
    (await leaving.provideCapability({ name: "tidy", capability: () => 1 }))[Symbol.dispose]();
    await leaving[Symbol.asyncDispose]();
    await rejects(itx.tidy(), { code: "NOT_FOUND" });
  });

  test("fetches, and is middleware for a script's fetch", async (t) => {
    const server = await upstream(t, async (request, response) => {
      if (request.url === "/old") return response.writeHead(307, { location: "/new" }).end();
      if (request.url === "/never") return;
      const body = Buffer.concat(await request.toArray()).toString();
      response.end(JSON.stringify({ via: request.headers.via, keyed: request.headers.key === "sdk-secret-1", body }));
    });
    const itx = connect(t, { url: env.otherUrl });
    const moved = await itx.fetch(`${server}/old`, { method: "POST", body: new URLSearchParams({ a: "b" }) });
    assert.deepEqual([moved.url, moved.redirected, (await moved.json()).body], [`${server}/new`, true, "a=b"]);
    assert.equal(await itx.fetch(server).json().keyed, false);
    await rejects(itx.fetch(`${server}/never`, { signal: AbortSignal.timeout(50) }), { name: "TimeoutError" });

    await itx.secrets.set({ path: "/secrets/sdk", material: "sdk-secret-1", origins: [server] });
    const child = await itx.extend();
    const seen = [];
    await child.provideCapability({
      name: "fetch",
      capability: (request) => {
        if (request.url.endsWith("/echo")) return new Response(request.body);
        seen.push(request.headers.get("key"));
        request.headers.set("via", "node");
        return child.parent.fetch(request);
      },
    });
    const script = `async () => [
      await (await fetch(vars.server, { method: "POST", body: "hi", headers: { key: 'getSecret("/secrets/sdk")' } })).json(),
      await (await fetch(vars.server + "/echo", { method: "POST", body: new Response("back").body })).text(),
    ]`;
    assert.deepEqual(await run(script, { server }, await child.describe().context), [
      { via: "node", keyed: true, body: "hi" },
      "back",
    ]);
    assert.deepEqual(seen, ['getSecret("/secrets/sdk")']);
  });

  test("reconnects with its handles, provisions and tails", async (t) => {
    const net = await network(t);
    const states = [];
    const [itx, other] = [connect(t, { url: net.url, onState: (state) => states.push(state) }), connect(t)];
    const child = await itx.extend();
    const there = await other.contexts.get(await child.describe().context);
    let stuck = 0;
    const provision = await child.provideCapability({ name: "kept", capability: () => "kept" });
    await child.provideCapability({ name: "replaced", capability: () => "old" });
    await child.provideCapability({ name: "revoked", capability: () => "old" }).revoke();
    await there.provideCapability({ name: "replaced", capability: () => "new" });
    await there.provideCapability({ name: "stuck", capability: () => new Promise(() => stuck++) });
    const offsets = [];
    const tail = await child.streams.get("log").tail({}, (events) => void offsets.push(...events.map((e) => e.offset)));
    let entries;
    await child.contexts.liveState.subscribe((state) => {
      entries = state.capabilities.map((entry) => entry.name);
    });

    for (let round = 1; round <= 3; round++) {
      await there.streams.get("log").append({ type: "online" });
      const inFlight = rejects(child.stuck(), { code: "UNAVAILABLE" });
      await eventually(() => assert.equal(stuck, round));
      net.cut();
      await inFlight;
      await rejects(there.kept(), { code: "UNAVAILABLE" });
      await there.streams.get("log").append({ type: "offline" });
      const waiting = child.kept();
      net.mend();
      assert.equal(await waiting, "kept");
    }
    await eventually(() => assert.deepEqual(offsets, [1, 2, 3, 4, 5, 6]));
    assert.deepEqual([stuck, await there.replaced()], [3, "new"]);
    assert.deepEqual(states.slice(0, 3), ["connected", "reconnecting", "connected"]);

    await tail.dispose();
    await provision.revoke();
    await rejects(there.kept(), { code: "NOT_FOUND" });
    await eventually(() => assert.deepEqual(entries, ["replaced", "stuck"]));
  });

  test("takes back no entry that was revoked while it was away, and misses no event", async (t) => {
    const net = await network(t);
    const [itx, other] = [connect(t, { url: net.url }), connect(t)];
    const child = await itx.extend();
    const there = await other.contexts.get(await child.describe().context);
    await child.provideCapability({ name: "revoked", capability: () => "old" });
    await there.streams.get("log").append({ type: "before" });
    const types = [];
    await child.streams.get("log").tail({ fromNow: true }, (events) => void types.push(...events.map((e) => e.type)));
    net.cut();
    await there.revokeCapability({ name: "revoked" });
    await there.streams.get("log").append({ type: "offline" });
    net.mend();
    await eventually(() => assert.deepEqual(types, ["offline"]));
    await rejects(child.revoked(), { code: "NOT_FOUND" });
  });

  test("bundles a module with its dependencies, and provides it", async (t) => {
    const itx = await connect(t).extend();
    const file = new URL("../../../e2e/stored/project/main.ts", import.meta.url);
    await provideModule(itx, { name: "greeter", file, props: { mark: "!" } });
    assert.equal(await itx.greeter.greet("Ada"), "HELLO, ADA!");
  });

  test("fails a call that has waited too long for the connection", async (t) => {
    const net = await network(t);
    const lost = Promise.withResolvers();
    const itx = connect(t, {
      url: net.url,
      offlineMs: 100,
      onState: (state) => state === "reconnecting" && lost.resolve(),
    });
    await itx.describe();
    net.cut();
    await lost.promise;
    await rejects(itx.describe(), { code: "UNAVAILABLE", message: /not sent/ });
  });

  test("notices a silent server", async (t) => {
    const net = await network(t);
    const itx = connect(t, { url: net.url });
    await itx.provideCapability({ name: "quiet", capability: () => "back" });
    net.silence();
    await rejects(itx.describe(), { code: "UNAVAILABLE", message: /silent/ });
    assert.equal(await itx.quiet(), "back");
  });

  test("stops when its token is revoked", async (t) => {
    const owner = connect(t);
    const { id, token } = await owner.tokens.create();
    const closed = Promise.withResolvers();
    const itx = connect(t, { token, onState: (state, error) => state === "closed" && closed.resolve(error) });
    await itx.describe();
    await owner.tokens.revoke(id);
    assert.equal((await closed.promise).code, "UNAUTHENTICATED");
    await rejects(itx.describe(), { code: "UNAUTHENTICATED" });
  });
});
