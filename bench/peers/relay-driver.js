// Provides a function on one connection to the relay, calls it on another, and prints the calls a second.

import { newWebSocketRpcSession } from "capnweb";
import { WebSocket } from "ws";

const [address, callers, milliseconds, text] = process.argv.slice(2);
const payload = JSON.parse(text);
globalThis.WebSocket = WebSocket;
const [provider, caller] = [0, 1].map(() => newWebSocketRpcSession(new WebSocket(`ws://${address}`)));
await provider.provide("echo", (argument) => argument);

async function rate(length) {
  const began = performance.now();
  let done = 0;
  const call = async () => {
    for (; performance.now() - began < length; done++) {
      if ((await caller.invoke("echo", payload)).text !== payload.text) throw new Error("the reply is not the request");
    }
  };
  await Promise.all(Array.from({ length: Number(callers) }, call));
  return (1000 * done) / (performance.now() - began);
}

await rate(1000);
console.log(await rate(Number(milliseconds)));
process.exit();
