// The product's backend. It serves the page, and gives each user an agent and a chat token for it. The conversation
// itself goes from the browser to itx. It needs a member's token in ITX_TOKEN.

import { readFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { connectItx } from "itx";
import { HttpError, serve } from "./serve.js";

const url = process.env.ITX_URL ?? "http://127.0.0.1:7410";
const itx = connectItx({ url });

/**
 * Says who is asking. This stand-in believes the URL: put your own sign-in here before anyone else can reach it.
 * @param {URLSearchParams} query
 */
function signedIn(query) {
  const [customer, user] = [query.get("customer") ?? "", query.get("user") ?? ""];
  if (![customer, user].every((name) => /^[a-z0-9-]{1,40}$/.test(name))) {
    throw new HttpError(401, "sign in by adding ?customer=acme&user=1 to the address");
  }
  return { customer, user };
}

/** @type {import("./serve.js").Route} */
async function startSession(request, query) {
  const { customer, user } = signedIn(query);
  const [context, agent] = [itx.contexts.get(customer), `user-${user}`];
  try {
    await context.agents.get(agent).create({ template: "support" });
  } catch (error) {
    const { code, message } = /** @type {import("itx").ItxError} */ (error);
    if (code === "NOT_FOUND") throw new HttpError(404, message);
    if (code !== "CONFLICT") throw error; // A user who comes back has an agent.
  }
  const origins = [`http://${request.headers.host}`];
  const { token } = await context.tokens.create({
    role: "chat",
    agent,
    origins,
    ratePerMinute: 10,
    ttlSeconds: 86_400,
  });
  return Response.json({ api: `${url}/chat`, token });
}

const page = await readFile(new URL("index.html", import.meta.url));
const { outputFiles } = await build({
  entryPoints: [fileURLToPath(new URL("chat.tsx", import.meta.url))],
  bundle: true,
  format: "esm",
  minify: true,
  write: false,
});

serve("127.0.0.1:7420", {
  "GET /": () => new Response(page, { headers: { "content-type": "text/html; charset=utf-8" } }),
  "GET /chat.js": () => new Response(outputFiles[0].text, { headers: { "content-type": "text/javascript" } }),
  "POST /session": startSession,
});
