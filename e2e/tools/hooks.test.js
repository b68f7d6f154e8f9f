// Stripe's and GitHub's own libraries sign what these tests send.

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { test } from "node:test";
import { sign } from "@octokit/webhooks-methods";
import Stripe from "stripe";

const { ITX_URL, ITX_TOKEN, ITX_CONTEXT } = process.env;
const secret = `whsec_${Buffer.from("the key that signs").toString("base64")}`;
const now = Math.floor(Date.now() / 1000);

/** @param {string} path @param {object} [body] */
async function rest(path, body) {
  const headers = { authorization: `Bearer ${ITX_TOKEN}` };
  const response = await fetch(ITX_URL + path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  assert.ok(response.ok, await response.clone().text());
  return response.text();
}

/** Makes a hook, and returns a function that delivers to it, and one that reads its stream. @param {string} scheme */
async function hook(scheme, key = secret) {
  const options = { name: scheme, stream: `/in/${scheme}`, verify: { scheme, secret: key } };
  const { url } = JSON.parse(await rest(`/v1/contexts/${ITX_CONTEXT}/hooks`, options)).hook;
  /** @param {string} body @param {Record<string, string>} headers */
  const send = async (body, headers) => (await fetch(url, { method: "POST", body, headers })).status;
  const read = () => rest(`/v1/streams/${ITX_CONTEXT}/in/${scheme}`);
  const types = async () => JSON.parse(await read()).events.map((/** @type {{ type: string }} */ event) => event.type);
  return { url, send, read, types };
}

test("Stripe's delivery becomes one event, with its digits", async () => {
  await rest(`/v1/contexts/${ITX_CONTEXT}/secrets`, { path: "/secrets/stripe", material: secret, verifyOnly: true });
  const { send, read, types } = await hook("stripe", "/secrets/stripe");
  const body = '{"id": "evt_1", "type": "invoice.paid", "n": 9007199254740993, "note": "café", "pending_webhooks": 2}';
  const signed = (payload = body, more = {}) => ({
    "stripe-signature": Stripe.webhooks.generateTestHeaderString({ payload, secret, ...more }),
  });
  const retry = body.replace('s": 2', 's": 1');
  assert.deepEqual(
    await Promise.all([send(body, signed()), send(body, signed()), send(retry, signed(retry))]),
    [200, 200, 200],
  );
  for (const headers of [
    {},
    signed(retry),
    signed(body, { secret: "other" }),
    signed(body, { timestamp: now - 600 }),
  ]) {
    assert.equal(await send(body, headers), 401);
  }
  assert.deepEqual(await types(), ["stripe/invoice.paid"]);
  assert.match(await read(), /9007199254740993.*café/);
});

test("GitHub's delivery is one event, whatever id it is sent again with", async () => {
  const { send, types } = await hook("github");
  const body = '{"ref": "refs/heads/main"}';
  const headers = { "x-hub-signature-256": await sign(secret, body), "x-github-event": "push" };
  for (const id of ["1", "1", "2"]) assert.equal(await send(body, { ...headers, "x-github-delivery": id }), 200);
  assert.equal(await send(`${body} `, headers), 401);
  assert.deepEqual(await types(), ["github/push"]);
});

test("Slack's challenge is answered, and the other schemes verify", async () => {
  /** @param {string | Buffer} key @param {string} text */
  const mac = (key, text) => createHmac("sha256", key).update(text).digest();
  const [slack, standard, plain] = await Promise.all([hook("slack"), hook("standard"), hook("hmac")]);
  const body = '{"type": "url_verification", "challenge": "c1"}';
  const signature = `v0=${mac(secret, `v0:${now}:${body}`).toString("hex")}`;
  const headers = { "x-slack-request-timestamp": `${now}`, "x-slack-signature": signature };
  assert.equal(await (await fetch(slack.url, { method: "POST", body, headers })).text(), "c1");
  const proof = `v1,old v1,${mac(Buffer.from("the key that signs"), `m1.${now}.${body}`).toString("base64")}`;
  assert.equal(
    await standard.send(body, { "webhook-id": "m1", "webhook-timestamp": `${now}`, "webhook-signature": proof }),
    200,
  );
  assert.equal(
    await standard.send(body, { "webhook-id": "m2", "webhook-timestamp": `${now}`, "webhook-signature": proof }),
    401,
  );
  assert.equal(await plain.send("a=1", { "x-signature": mac(secret, "a=1").toString("base64") }), 200);
  assert.equal(await plain.send("a=1", {}), 401);
  assert.deepEqual([await standard.types(), await plain.types()], [["standard/url_verification"], ["hmac/received"]]);
});
