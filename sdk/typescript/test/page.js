// What browser.test.js has a page do. It posts how that went to its own server.

import { connectItx } from "itx";

async function main({ url, token, context, upstream }) {
  using wrong = connectItx({ url, token: "wrong", context });
  const refused = await wrong.describe().catch((error) => error.code);

  using itx = connectItx({ url, token, context });
  const { promise: tailed, resolve } = Promise.withResolvers();
  using _tail = await itx.streams.get("/page").tail({}, (events) => resolve(events[0].payload));
  let called;
  {
    const capability = { title: () => document.title, bytes: () => new Uint8Array([1, 2]) };
    using _provision = await itx.provideCapability({ name: "page", capability });
    called = await (await fetch("/call")).json();
  }
  const disposed = await itx.page.title().catch((error) => error.code);
  const body = "x".repeat(1 << 20);
  const echoed = (await itx.fetch(`${upstream}/echo`, { method: "POST", body }).text()) === body;
  return { refused, called, tailed: await tailed, disposed, echoed };
}

const outcome = await main(await (await fetch("/config")).json()).catch((error) => ({ error: error.stack }));
await fetch("/outcome", { method: "POST", body: JSON.stringify(outcome) });
