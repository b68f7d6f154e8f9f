// Appends an event: append.js STREAM TYPE JSON
import { context, streams } from "./connect.js";

const [path, type, payload] = process.argv.slice(2);
const { events } = await streams.append({ namespace: context, path, events: [{ type, payload }] });
console.log(`${events[0].offset}`);
