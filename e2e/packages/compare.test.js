// Runs each case here and in the deployed worker, and compares the results. ITX_TEST_FULL=1 tries more of Intl.

import assert from "node:assert/strict";
import { once } from "node:events";
import { after, test } from "node:test";
import * as intl from "./intl.js";
import { server } from "./server.js";
import worker, { cases } from "./worker.js";

await once(server.listen(0, "127.0.0.1"), "listening");
after(() => server.close().closeAllConnections());

async function inSandbox(name, argument) {
  const response = await fetch(`${process.env.ITX_URL}/v1/contexts/${process.env.ITX_CONTEXT}:invoke`, {
    method: "POST",
    headers: { authorization: `Bearer ${process.env.ITX_TOKEN}` },
    body: JSON.stringify({ path: ["packages", name], args: [argument] }),
  });
  const text = await response.text();
  assert.ok(response.ok, text);
  return JSON.parse(text).result;
}

const base = `http://127.0.0.1:${server.address().port}`;
const argument = { base, seed: 20270301, count: process.env.ITX_TEST_FULL ? 8000 : 800 };

/** Where the Go modules' data is of another release of CLDR than Node's. */
const OTHER_DATA = /^\["es-MX",{"style":"percent"|^\["da".*"USD"|^\["it".*"INR"/;

for (const [name, run] of Object.entries(cases)) {
  test(name, async () => {
    const [got, want] = [await inSandbox(name, argument), JSON.parse(JSON.stringify(await run(argument)))];
    if (!(name in intl.cases)) return assert.deepEqual(got, want);
    const wrong = want.flatMap((line, i) => (line === got[i] || OTHER_DATA.test(line) ? [] : `${line}, not ${got[i]}`));
    // Each release of CLDR respells a few things.
    const allowed = process.versions.cldr.startsWith("48") ? 0 : want.length / 8;
    assert.ok(wrong.length <= allowed, wrong.slice(0, 20).join("\n"));
  });
}

test("each verifies what the other signs", async () => {
  const valid = Array(5).fill(true);
  assert.deepEqual(await inSandbox("verify", { signed: await worker.sign() }), valid);
  assert.deepEqual(await worker.verify({ signed: await inSandbox("sign", {}) }), valid);
});
