// These tests need a server whose egress may reach loopback, and a member of a new project. The tests in
// e2e/capnweb_node_test.go start one and run them.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

const { ITX_URL, ITX_OTHER_URL, ITX_TOKEN, ITX_CONTEXT } = process.env;
assert.ok(ITX_URL && ITX_TOKEN && ITX_CONTEXT, "set ITX_URL, ITX_TOKEN, and ITX_CONTEXT to a project's id");

/** In a cluster, `otherUrl` is another gateway. */
export const env = { url: ITX_URL, otherUrl: ITX_OTHER_URL ?? ITX_URL, token: ITX_TOKEN, context: ITX_CONTEXT };

/** Runs a script over REST, and returns its result. */
export async function run(code, vars = {}, context = env.context) {
  const response = await fetch(`${env.url}/v1/contexts/${context}:run`, {
    method: "POST",
    headers: { authorization: `Bearer ${env.token}` },
    body: JSON.stringify({ code, vars }),
  });
  const reply = await response.json();
  if (!response.ok) throw Object.assign(new Error(reply.message), { code: reply.code });
  return reply.result;
}

export async function eventually(check) {
  for (const end = Date.now() + 30_000; ; await sleep(25)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > end) throw error;
    }
  }
}

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

/** Starts an HTTP server, and returns its URL. */
export function upstream(t, handle) {
  const server = createServer(handle);
  t.after(() => server.close().closeAllConnections());
  return listen(server);
}

/** Starts a network to the gateway that a test can cut, or make drop all that it carries. */
export async function network(t) {
  const sockets = new Set();
  const { hostname, port } = new URL(env.url);
  let up = true;
  const server = net.createServer((near) => {
    if (!up) return near.destroy();
    const far = net.connect(port, hostname);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from.on("error", () => {}).on("close", () => sockets.delete(from) && to.destroy());
      from.pipe(to);
    }
  });
  const cut = () => {
    up = false;
    for (const socket of sockets) socket.destroy();
  };
  t.after(() => cut(server.close()));
  return {
    url: await listen(server),
    cut,
    mend: () => {
      up = true;
    },
    silence: () => {
      for (const socket of sockets) socket.unpipe().removeAllListeners("close");
    },
  };
}
