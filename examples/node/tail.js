// Prints a stream's events, and then each new one: tail.js STREAM
import { context, streams } from "./connect.js";

// To resume after a lost connection, pass the last message's `cursor` as `afterOffset`.
for await (const { events } of streams.tail({ namespace: context, path: process.argv[2] })) {
  for (const event of events) console.log(`${event.offset} ${event.type} ${event.payload}`);
}
