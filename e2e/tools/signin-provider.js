// A certified OpenID provider, at which anyone signs in by typing an email. It prints its URL, and serves until its input closes.

import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const provider = new Provider(issuer, {
  // A native client's redirect URI may have any port.
  clients: [
    {
      client_id: "itx",
      client_secret: "the-client-secret",
      application_type: "native",
      redirect_uris: ["http://localhost/console/oidc/callback"],
    },
    {
      client_id: "app",
      client_secret: "the-app-secret",
      application_type: "native",
      grant_types: ["authorization_code", "refresh_token"],
      redirect_uris: ["http://127.0.0.1/connect/callback"],
    },
  ],
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  features: { devInteractions: { enabled: false }, revocation: { enabled: true } },
  findAccount: (_, email) => ({
    accountId: email,
    claims: () => ({
      sub: email,
      email,
      email_verified: !email.startsWith("unverified"),
      groups: [email.split("@")[1]],
    }),
  }),
});
const serve = provider.callback();
/** The tokens that it has given, which a test looks for where they must not be. @type {string[]} */
const issued = [];
provider.on("access_token.saved", (token) => issued.push(token.jti));
provider.on("refresh_token.saved", (token) => issued.push(token.jti));

server.on("request", async (request, response) => {
  const { pathname, searchParams } = new URL(request.url, issuer);
  if (pathname === "/issued") return response.end(JSON.stringify(issued));
  if (!pathname.startsWith("/interaction/")) return serve(request, response);
  const accountId = searchParams.get("email");
  if (!accountId) return response.setHeader("content-type", "text/html").end('<form><input name="email"></form>');
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  await provider.interactionFinished(request, response, {
    login: { accountId },
    consent: { grantId: await grant.save() },
  });
});
console.log(issuer);
process.stdin.resume().on("end", () => process.exit());
