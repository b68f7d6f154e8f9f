// What the npm package capnweb provides through a mounted server. ITX_MOUNT has the options that mount another itx.

import assert from "node:assert/strict";
import { test } from "node:test";
import { newWebSocketRpcSession, RpcTarget } from "capnweb";
import WebSocket from "ws";
import { env, eventually, upstream } from "../../sdk/typescript/test/helpers.js";

globalThis.WebSocket ??= WebSocket; // capnweb reads its constants.

const door = `${env.url}/api/itx/${env.context}`;
const headers = { authorization: `Bearer ${env.token}` };

function connect(t) {
  const itx = newWebSocketRpcSession(new WebSocket(door, { headers }));
  t.after(() => itx[Symbol.dispose]());
  return itx;
}

class Router extends RpcTarget {
  disposed = false;
  call({ path, args }) {
    return `${path.join("/")}(${args})`;
  }
  [Symbol.dispose]() {
    this.disposed = true;
  }
}

for (const [name, capability, expected] of [
  ["router", new Router(), "a/b(1)"],
  ["catchall", { call: ({ path }) => path }, ["a", "b"]],
  ["plain", { a: { b: (n) => n + 1 } }, 2],
]) {
  test(`a mounted itx calls what it is provided: ${name}`, async (t) => {
    const itx = connect(t);
    await itx.remote.mount({ name: "other", ...JSON.parse(process.env.ITX_MOUNT) });
    await itx.other.provideCapability({ name, capability });
    assert.deepEqual(await itx.other[name].a.b(1), expected);
  });
}

test("a provide that fails with UNAVAILABLE releases its functions", async (t) => {
  const itx = connect(t);
  await itx.remote.mount({ name: "down", url: await upstream(t, (_, response) => response.writeHead(503).end()) });
  const capability = new Router();
  await assert.rejects(async () => await itx.down.provideCapability({ name: "x", capability }), {
    code: "UNAVAILABLE",
  });
  await eventually(() => assert.ok(capability.disposed));
});
