// Middleware: shadows a capability that the context inherits, and remembers its results for a minute: cache.js NAME
import { PassThrough } from "node:stream";
import { context, registry } from "./connect.js";

const name = process.argv[2];

/** Results by path and arguments. @type {Map<string, string>} */
const cache = new Map();
/** The server's calls that were passed on, by the ids of our calls. @type {Map<bigint, { id: bigint, key: string }>} */
const passedOn = new Map();
let lastId = 1n;

const outbox = new PassThrough({ objectMode: true });
outbox.write({ provides: [{ id: lastId, ref: context, name }] });
for await (const frame of registry.session(outbox)) {
  for (const { id, path, args, timeoutMs } of frame.calls) {
    const key = JSON.stringify([path, args]);
    if (cache.has(key)) {
      outbox.write({ results: [{ id, value: cache.get(key) }] });
      continue;
    }
    passedOn.set(++lastId, { id, key });
    // `parent` reaches what the shadow hides, and `cause` nests this call in the one that it answers.
    outbox.write({
      calls: [{ id: lastId, ref: context, path: ["parent", ...name.split("."), ...path], args, timeoutMs, cause: id }],
    });
  }
  for (const { id, value, error } of frame.results) {
    const call = passedOn.get(id);
    if (!call) {
      if (error) throw new Error(error.message);
      console.log(`caching ${name}`);
      continue;
    }
    passedOn.delete(id);
    outbox.write({ results: [{ id: call.id, value, error }] });
    if (!error) {
      cache.set(call.key, value);
      setTimeout(() => cache.delete(call.key), 60_000).unref();
    }
  }
  if (frame.released.length > 0) outbox.end(); // It was revoked or replaced.
}
