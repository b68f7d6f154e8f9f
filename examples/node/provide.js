// Provides stats.mean and stats.max until it is stopped: provide.js
import { PassThrough } from "node:stream";
import { context, registry } from "./connect.js";

/** @import { MessageInitShape } from "@bufbuild/protobuf" */
/** @import { Call, ResultSchema } from "./gen/itx/registry/v1/session_pb.js" */

/** @type {Map<string, (...args: number[][]) => number | Promise<number>>} */
const methods = new Map([
  ["mean", (numbers) => numbers.reduce((a, b) => a + b) / numbers.length],
  ["max", (numbers) => numbers.reduce((a, b) => Math.max(a, b))],
]);

/**
 * @param {Call} call
 * @returns {Promise<MessageInitShape<typeof ResultSchema>>}
 */
async function answer({ id, path, args }) {
  const name = path.join(".");
  const method = methods.get(name);
  if (!method) return { id, error: { code: "NOT_FOUND", message: `stats has no '${name}'` } };
  try {
    return { id, value: JSON.stringify(await method(...JSON.parse(args))) };
  } catch (error) {
    return { id, error: { message: String(error) } };
  }
}

const outbox = new PassThrough({ objectMode: true });
outbox.write({ provides: [{ id: 1n, ref: context, name: "stats", instructions: "mean(numbers) and max(numbers)" }] });
for await (const frame of registry.session(outbox)) {
  for (const { error } of frame.results) {
    if (error) throw new Error(error.message);
    console.log("providing stats");
  }
  for (const call of frame.calls) {
    console.log(`${call.path.join(" ")} ${call.args}`);
    answer(call).then((result) => outbox.write({ results: [result] }));
  }
  if (frame.released.length > 0) outbox.end(); // It was revoked or replaced.
}
