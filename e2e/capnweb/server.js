// A Cap'n Web server that knows nothing of itx. It prints its URL, and ends with its standard input.
// "/socket" takes only WebSockets, "/batch" only batches, and any other path both.

import { createServer } from "node:http";
import { newWebSocketRpcSession, nodeHttpBatchRpcResponse, RpcTarget } from "capnweb";
import { WebSocket, WebSocketServer } from "ws";

globalThis.WebSocket ??= WebSocket; // capnweb reads its constants.

const sockets = new WebSocketServer({ noServer: true });
let callback;

class Counter extends RpcTarget {
  #count = 0;
  add(n) {
    this.#count += n;
    return this.#count;
  }
}

const api = (request) => ({
  math: { add: (a, b) => a + b },
  echo: (value) => value,
  header: (name) => request.headers[name],
  authorized: (key) => request.headers.authorization === `Bearer ${key}`,
  sockets: () => sockets.clients.size,
  counter: () => new Counter(),
  each: (items, f) => Promise.all(items.map((item) => f(item))),
  later(f) {
    const kept = f.dup();
    setTimeout(() => kept("later").finally(() => kept[Symbol.dispose]()), 100);
  },
  keep(f) {
    callback = f.dup();
  },
  callKept: () => callback(),
  download: (bytes) => new Response(new Uint8Array(bytes).fill(120)),
  upload: async (request) => (await request.text()).length,
  fail(code) {
    throw Object.assign(new TypeError("it failed"), { code, details: { at: "server" } });
  },
  hangUp: () => new Promise(() => request.socket.destroy()),
  invoke: ({ path, args }) => ({ path, args }),
  describe: () => ({ capabilities: [{ name: "anything", path: ["anything"] }] }),
});

const server = createServer((request, response) => {
  if (request.url === "/socket") response.writeHead(426).end();
  else nodeHttpBatchRpcResponse(request, response, api(request));
});
server.on("upgrade", (request, socket, head) => {
  if (request.url === "/batch") socket.end("HTTP/1.1 400 Bad Request\r\ncontent-length: 0\r\n\r\n");
  else sockets.handleUpgrade(request, socket, head, (ws) => newWebSocketRpcSession(ws, api(request)));
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
process.stdin.on("end", () => process.exit()).resume();
