// A Cap'n Web server that passes each call on to the function that a client has provided.

import { newWebSocketRpcSession, RpcTarget } from "capnweb";
import { WebSocket, WebSocketServer } from "ws";

globalThis.WebSocket = WebSocket;
const provided = new Map();

class Relay extends RpcTarget {
  provide(name, target) {
    provided.set(name, target.dup());
  }

  invoke(name, argument) {
    return provided.get(name)(argument);
  }
}

const [host, port] = process.argv[2].split(":");
new WebSocketServer({ host, port: Number(port) }).on("connection", (socket) =>
  newWebSocketRpcSession(socket, new Relay()),
);
