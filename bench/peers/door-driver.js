// Makes the call on its standard input through the TypeScript SDK, and prints the median milliseconds.

import { json } from "node:stream/consumers";
import { connectItx } from "../../sdk/typescript/src/index.js";

const [itx, call, times] = [connectItx(), await json(process.stdin), []];
await itx.invoke(call);
while (times.length < Number(process.argv[2])) {
  const began = performance.now();
  await itx.invoke(call);
  times.push(performance.now() - began);
}
console.log(times.sort((a, b) => a - b)[times.length >> 1]);
process.exit();
