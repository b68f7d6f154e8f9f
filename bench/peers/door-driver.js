// Makes the calls on its standard input through the TypeScript SDK, and prints the median milliseconds of all but the first.

import { text } from "node:stream/consumers";
import { connectItx } from "../../sdk/typescript/src/index.js";

const revive = (_, value) => (value?.$itx === "bytes" ? new Uint8Array(Buffer.from(value.base64, "base64")) : value);
const [itx, calls, times] = [connectItx(), JSON.parse(await text(process.stdin), revive), []];
await itx.invoke(calls.shift());
for (const call of calls) {
  const began = performance.now();
  await itx.invoke(call);
  times.push(performance.now() - began);
}
console.log(times.sort((a, b) => a - b)[times.length >> 1]);
process.exit();
