// Prints the events that a subscription has not acknowledged yet, and acknowledges them: pull.js STREAM KEY
import { context, streams } from "./connect.js";

const [path, key] = process.argv.slice(2);
const subscription = { namespace: context, path, key };

// Setting the same subscription again changes nothing, so each run goes on where the last one stopped.
await streams.subscribe({ ...subscription, start: "beginning", receiver: { pull: true } });
for (;;) {
  // A worker that stays would set `waitMs`, and go on after an empty batch.
  const { events, receipt } = await streams.pull(subscription);
  if (events.length === 0) break;
  for (const event of events) console.log(`${event.offset} ${event.type} ${event.payload}`);
  await streams.ack({ ...subscription, receipt });
}
