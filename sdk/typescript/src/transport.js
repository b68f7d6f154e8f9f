import { maskKeys, unmaskKeys } from "./keys.js";

/**
 * Returns the transport of a socket that is connecting. That of capnweb needs a global WebSocket, which
 * Node.js 20 lacks.
 * @param {WebSocket} socket
 * @param {() => void} heard Called at each message.
 * @returns {import("capnweb").RpcTransport}
 */
export function transportOf(socket, heard) {
  /** @type {string[]} */
  const early = [];
  socket.onopen = () => {
    for (const message of early.splice(0)) socket.send(message);
  };
  const messages = new ReadableStream({
    start(controller) {
      socket.onmessage = ({ data }) => {
        heard();
        controller.enqueue(data);
      };
      socket.onerror = () => {}; // It is followed by a close.
      socket.onclose = () => controller.close();
    },
  }).getReader();
  return {
    send(message) {
      if (socket.readyState === socket.CONNECTING) early.push(unmaskKeys(message));
      else socket.send(unmaskKeys(message));
    },
    async receive() {
      const { done, value } = await messages.read();
      if (done) throw new Error("the socket has closed");
      return maskKeys(value);
    },
    abort: () => socket.close(),
  };
}
