// Tests the whole product, with model.yaml in place of a model. It starts its own itx, which must be on the PATH.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";
import { DefaultChatTransport, readUIMessageStream } from "ai";
import { connectItx } from "itx";

const DAY = 24 * 60 * 60 * 1000;
const data = mkdtempSync(join(tmpdir(), "support-desk-"));
const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("ITX_"));
const env = { ...Object.fromEntries(inherited), ITX_DATA: data, PORT: "0" };

/** @type {import("node:child_process").ChildProcess[]} */
const servers = [];
/** @type {ReturnType<typeof connectItx>} */
let itx;
/** @type {ReturnType<typeof connectItx>} */
let approver;
let [billing, desk] = ["", ""];

/** Starts a server, and returns the first URL that it prints. @param {string} command @param {object} [more] */
async function start(command, more) {
  const [program, ...args] = command.split(" ");
  const server = spawn(program, args, { env: { ...env, ...more }, stdio: ["ignore", "pipe", "inherit"] });
  await once(server, "spawn");
  servers.push(server);
  for await (const line of createInterface(server.stdout)) {
    const url = line.match(/http:\/\/[\d.:]+/);
    if (url) return url[0];
  }
  throw new Error(`${command} ended`);
}

before(async () => {
  const flags = "--http 127.0.0.1:0 --grpc 127.0.0.1:0 --egress-allow 127.0.0.1/32 --log-level warn";
  const url = await start(`itx serve ${flags} --ai-provider scripted --ai-model model.yaml`);
  const token = readFileSync(join(data, "admin.token"), "utf8").trim();
  billing = await start("node billing.js");
  execFileSync("itx", ["apply", "--var", `billing=${billing}`], {
    env: { ...env, ACME_KEY: "test_acme", GLOBEX_KEY: "test_globex" },
  });
  itx = connectItx({ url, token, context: "default" });
  approver = connectItx({ url, token: (await itx.tokens.create({ person: "approver@example.com" })).token });
  desk = await start("node server.js", { ITX_URL: url, ITX_TOKEN: (await itx.tokens.create({})).token });
});

after(async () => {
  for (const connection of [itx, approver]) connection?.[Symbol.dispose]();
  await Promise.all(servers.map((server) => server.kill() && once(server, "exit")));
  rmSync(data, { recursive: true });
});

/** @param {import("ai").UIMessage[]} messages */
const textOf = (messages) =>
  messages.flatMap(({ parts }) => parts.map((part) => ("text" in part ? part.text : `<${part.type}>`))).join("\n");

/** Signs a user in, as the page does. @param {string} customer @param {string} user */
async function signIn(customer, user) {
  const session = await fetch(`${desk}/session?customer=${customer}&user=${user}`, { method: "POST" });
  const { api, token } = await session.json();
  const headers = { authorization: `Bearer ${token}` };
  return {
    /** Returns the reply. @param {string} text */
    async say(text) {
      const stream = await new DefaultChatTransport({ api, headers }).sendMessages({
        chatId: "chat",
        trigger: "submit-message",
        messages: [{ id: crypto.randomUUID(), role: "user", parts: [{ type: "text", text }] }],
        messageId: undefined,
        abortSignal: undefined,
      });
      let reply = "";
      for await (const message of readUIMessageStream({ stream, terminateOnError: true })) reply = textOf([message]);
      return reply;
    },
    /** Waits until the conversation has a text. @param {string} text */
    async hears(text) {
      const signal = AbortSignal.timeout(60_000);
      for (let version = ""; ; ) {
        const response = await fetch(`${api}?wait`, { headers: { ...headers, "if-none-match": version }, signal });
        if (response.status !== 304 && textOf(await response.json()).includes(text)) return;
        version = response.headers.get("etag") ?? "";
      }
    },
  };
}

/** Asks the billing API how much a customer has been refunded. @param {string} customer */
async function refunded(customer) {
  const response = await fetch(`${billing}/orders`, { headers: { authorization: `Bearer test_${customer}` } });
  return (await response.json())[0].refunded;
}

test("a customer reaches only its own orders", async () => {
  const [acme, globex] = await Promise.all([signIn("acme", "1"), signIn("globex", "1")]);
  assert.match(await acme.say("What are my orders?"), /^A-1: Anvil[^\n]*\nIs there/);
  assert.match(await globex.say("What are my orders?"), /^G-1: Globe[^\n]*\nIs there/);
  assert.match(await globex.say("Refund 5 of A-1"), /there is no order A-1/);
});

test("refunds past a customer's limit wait for the approver, who may say no", async () => {
  const [first, second] = await Promise.all([signIn("globex", "2"), signIn("globex", "3")]);
  assert.match(await first.say("Refund 30 of G-1"), /I have refunded \$30/);
  assert.match(await second.say("Refund 30 of G-1"), /<data-approval>/);

  const [{ id }] = await approver.approvals.list({ state: "pending" });
  await assert.rejects(async () => itx.approvals.decide({ id, verdict: "approve" }), { code: "FORBIDDEN" });
  await approver.approvals.decide({ id, verdict: "reject" });
  await second.hears("it was not approved");
  assert.equal(await refunded("globex"), 30);
});

test("an approved refund is made once, and followed up after three days", async () => {
  const user = await signIn("acme", "2");
  assert.match(await user.say("Refund 80 of A-1"), /<data-approval>/);
  assert.equal(await refunded("acme"), 0);

  const [{ id, createdAt }] = await approver.approvals.list({ state: "pending" });
  await approver.approvals.decide({ id, verdict: "approve" });
  await user.hears("That request is now closed");
  assert.equal(await refunded("acme"), 80);

  const agent = itx.contexts.get("acme").agents.get("user-2");
  const eventTypes = ["events.iterate.com/agent/message-scheduled"];
  await agent.stream.waitForEvent({ afterOffset: 0, eventTypes, timeoutMs: 60_000 });
  const [timer] = await agent.timers();
  assert.equal(Math.round((Date.parse(timer.at) - Date.parse(createdAt)) / DAY), 3);
  await agent.message(timer.text ?? "", { afterMs: 1 }); // The same message, without the wait.
  await user.hears("Has the refund for A-1 reached you?");
});

test("the backend gives no token to a stranger", async () => {
  for (const [query, status] of Object.entries({ "": 401, "customer=acme&user=a/b": 401, "customer=x&user=1": 404 })) {
    assert.equal((await fetch(`${desk}/session?${query}`, { method: "POST" })).status, status);
  }
});
