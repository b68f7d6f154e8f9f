import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { connectItx } from "../../sdk/typescript/src/index.js";

const { ITX_URL: url, ITX_TOKEN: token, ITX_CONTEXT: context, API_URL: api } = process.env;

test("what a member's shadow of fetch sends on is held for whoever asked", async (t) => {
  const itx = connectItx({ url, token, context });
  t.after(() => itx[Symbol.dispose]());
  await itx.provideCapability({ name: "fetch", capability: (...args) => itx.parent.fetch(...args) });

  const asked = { first: "vars.api", second: "new Request(vars.api)", third: "new URL(vars.api)" };
  const replies = [];
  let pending = [];
  for (const [name, input] of Object.entries(asked)) {
    await itx.extend({ name });
    const confined = await itx.tokens.create({ context: name });
    const body = JSON.stringify({ code: `async () => (await fetch(${input})).status`, vars: { api } });
    replies.push(
      fetch(`${url}/v1/contexts/self:run`, {
        method: "POST",
        headers: { authorization: `Bearer ${confined.token}` },
        body,
      }),
    );
    while (pending.length < replies.length) {
      const answered = await Promise.race([replies.at(-1), setTimeout(20)]);
      assert.equal(answered, undefined, `the request of ${name} was not held`);
      pending = await itx.approvals.list({ state: "pending" });
    }
  }
  assert.deepEqual(
    pending.map((held) => held.contextName),
    Object.keys(asked),
  );

  for (const { id } of pending) await itx.approvals.decide({ id, verdict: "approve" });
  for (const reply of replies) assert.equal((await (await reply).json()).result, 200);
});
