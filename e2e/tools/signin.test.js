// The official TypeScript clients sign in to /mcp, given only its URL.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Client as OldClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as OldTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { eventually, upstream } from "../../sdk/typescript/test/helpers.js";

const { ITX_URL, ITX_TOKEN, ITX_CONTEXT, ITX_TENANT } = process.env;
const url = new URL(`/mcp/${ITX_CONTEXT}`, ITX_URL);
const redirectUrl = "http://127.0.0.1:1/back";
const owner = { authorization: `Bearer ${ITX_TOKEN}` };
const tokensUrl = `${ITX_URL}/v1/contexts/self/tokens`;

const versions = {
  "2025-11-25": (name, options) => [new OldClient({ name, version: "1" }), new OldTransport(url, options)],
  "2026-07-28": (name, options) => [
    new Client({ name, version: "1" }, { versionNegotiation: { mode: { pin: "2026-07-28" } } }),
    new StreamableHTTPClientTransport(url, options),
  ],
};

/** Does what the consent page does when its owner allows a client, and returns the query that the client gets. */
async function allow(link, context) {
  const page = new URL((await fetch(link, { redirect: "manual" })).headers.get("location"));
  const consent = `${ITX_URL}/oauth/consent?${page.hash.replace("#authorize=", "")}`;
  assert.equal((await fetch(consent, { method: "POST" })).status, 401);
  const reply = await (
    await fetch(consent, { method: "POST", headers: owner, body: JSON.stringify({ context }) })
  ).json();
  assert.ok(reply.redirect, reply.message);
  return new URL(reply.redirect).searchParams;
}

function providerFor(name) {
  const kept = {};
  const slot = (read, write) => ({
    [read]: () => kept[read],
    [write]: (value) => Object.assign(kept, { [read]: value }),
  });
  return {
    redirectUrl,
    clientMetadata: { client_name: name, redirect_uris: [redirectUrl] },
    ...slot("clientInformation", "saveClientInformation"),
    ...slot("tokens", "saveTokens"),
    ...slot("codeVerifier", "saveCodeVerifier"),
    ...slot("discoveryState", "saveDiscoveryState"),
    ...slot("link", "redirectToAuthorization"),
  };
}

const contextOf = async (client) => (await client.callTool({ name: "describe" })).structuredContent.context;

async function connected(t, [client, transport]) {
  await client.connect(transport);
  t.after(() => client.close());
  return client;
}

async function signIn(t, make, authProvider, context) {
  const [stranger, transport] = make("test", { authProvider });
  await assert.rejects(stranger.connect(transport));
  const answer = await allow(authProvider.link(), context);
  await transport.finishAuth(answer.get("code"), answer.get("iss"));
  return connected(t, make("test", { authProvider }));
}

for (const [version, make] of Object.entries(versions)) {
  test(`${version}: registers, is confined, refreshes, and is revoked`, async (t) => {
    const provider = providerFor(version);
    const client = await signIn(t, make, provider, "tenant");
    assert.equal(await contextOf(client), ITX_TENANT);
    const headers = { authorization: `Bearer ${provider.tokens().access_token}` };
    for (const path of ["/v1/caller", "/mcp/self"])
      assert.equal((await fetch(ITX_URL + path, { headers })).status, 401);

    const { refresh_token } = provider.tokens();
    provider.tokens().access_token = "expired";
    assert.equal(await contextOf(client), ITX_TENANT);
    assert.notEqual(provider.tokens().refresh_token, refresh_token);

    const listed = (await (await fetch(tokensUrl, { headers: owner })).json()).tokens.find(
      ({ name }) => name === version,
    );
    assert.deepEqual([listed.kind, listed.context, listed.resource], ["confined", ITX_TENANT, url.pathname]);
    await fetch(`${tokensUrl}/${listed.id}`, { method: "DELETE", headers: owner });
    await eventually(() => assert.rejects(contextOf(client)));
  });

  test(`${version}: clients on one token have a lasting context each`, async (t) => {
    const contextFor = async (name) => contextOf(await connected(t, make(name, { requestInit: { headers: owner } })));
    const [first, again, other] = [await contextFor("a"), await contextFor("a"), await contextFor("b")];
    assert.equal(first, again);
    assert.notEqual(first, other);
  });
}

test("a client is known by its metadata document", async (t) => {
  const provider = providerFor("Documented");
  const document = { ...provider.clientMetadata };
  const id = `${await upstream(t, (_, response) => response.end(JSON.stringify(document)))}/client.json`;
  provider.saveClientInformation({ client_id: id });
  await assert.rejects(signIn(t, versions["2025-11-25"], provider), /its own URL/);
  Object.assign(document, { client_id: id, redirect_uris: ["https://other.example/back"] });
  await assert.rejects(signIn(t, versions["2025-11-25"], provider), /no redirect URI/);
  document.redirect_uris = [redirectUrl];
  const context = await contextOf(await signIn(t, versions["2025-11-25"], provider));
  assert.ok(![ITX_CONTEXT, ITX_TENANT].includes(context), "a project gives it a new child");
});
