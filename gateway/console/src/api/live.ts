// Following what changes, through lost connections. A browser has only six connections to a server for all its
// tabs, so a tab that is out of sight holds none.

import { isTransient } from "itx/src/errors.js";
import { sleep } from "itx/src/sleep.js";
import { Store } from "../ui/store.ts";
import { fromServer, send, unreachable } from "./rest.ts";

/** How many of the things that the page follows cannot be reached. */
export const lost = new Store(0);

export const visible = new Store(!document.hidden);
document.addEventListener("visibilitychange", () => {
  visible.value = !document.hidden;
});

/** The server sends a heartbeat every 10 seconds. */
const SILENCE_MS = 25_000;

/**
 * Makes an attempt again whenever it ends, for as long as a signal lasts and the page is in sight. It calls
 * `reached` once it has heard from the server. An error that trying again would not mend goes to `failed`.
 */
export function keep(
  outer: AbortSignal,
  attempt: (signal: AbortSignal, reached: () => void) => Promise<unknown>,
  failed: (error: unknown) => void,
) {
  visible.watch(outer, async (inSight, signal) => {
    let failures = 0;
    const setFailures = (now: number) => {
      lost.value += Math.sign(now) - Math.sign(failures);
      failures = now;
    };
    while (inSight && !signal.aborted) {
      try {
        await attempt(signal, () => setFailures(0));
      } catch (error) {
        if (signal.aborted) break;
        if (!isTransient(error) && (error as Error).name !== "TimeoutError") {
          failed(error);
          break;
        }
        setFailures(failures + 1);
        await sleep(Math.min(250 * 2 ** failures, 3000), signal);
      }
    }
    setFailures(0);
  });
}

interface Polled<T> {
  read(): Promise<T>;
  show(value: T): void;
  fail(error: unknown): void;
  everyMs?: number;
}

/** Shows what `read` returns, now and every few seconds. The function that it returns reads again at once. */
export function poll<T>(outer: AbortSignal, { read, show, fail, everyMs = 3000 }: Polled<T>) {
  const turn = new Store(0);
  turn.watch(outer, (_, current) => {
    const attempt = async (signal: AbortSignal, reached: () => void) => {
      const value = await read();
      reached();
      if (!signal.aborted) show(value);
      await sleep(everyMs, signal);
    };
    keep(current, attempt, fail);
  });
  return () => void turn.value++;
}

interface Message {
  /** "" for an event of a stream. */
  name: string;
  data: string;
}

/** Reads server-sent events, some at a time, until they fail or end. */
export async function readEvents(
  url: string,
  outer: AbortSignal,
  receive: (messages: Message[]) => void,
): Promise<never> {
  const cut = new AbortController();
  let watchdog = setTimeout(() => cut.abort(unreachable()), SILENCE_MS);
  try {
    const response = await send(url, {
      headers: { accept: "text/event-stream" },
      signal: AbortSignal.any([outer, cut.signal]),
    });
    const reader = (response.body as NonNullable<Response["body"]>).pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = ""; ; ) {
      const { value } = await reader.read().catch(() => ({ value: undefined }));
      if (value === undefined || outer.aborted) throw unreachable();
      clearTimeout(watchdog);
      watchdog = setTimeout(() => cut.abort(unreachable()), SILENCE_MS);
      const blocks = (rest + value).split("\n\n");
      rest = blocks.pop() as string;
      const messages = blocks.map(messageOf).filter(({ data }) => data);
      const last = messages.at(-1)?.name === "error" ? messages.pop() : undefined;
      receive(messages);
      if (last) throw fromServer(JSON.parse(last.data));
    }
  } finally {
    clearTimeout(watchdog);
    cut.abort();
  }
}

function messageOf(block: string): Message {
  const message = { name: "", data: "" };
  for (const line of block.split("\n")) {
    if (line.startsWith("data: ")) message.data += line.slice(6);
    else if (line.startsWith("event: ")) message.name = line.slice(7);
  }
  return message;
}
