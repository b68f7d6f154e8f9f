// The little that the example's two servers need of a web framework.

import { createServer } from "node:http";

/** An error whose message the caller may see. */
export class HttpError extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @typedef {(request: import("node:http").IncomingMessage, query: URLSearchParams) => Response | Promise<Response>} Route */

/**
 * Serves routes such as "GET /", and prints the URL. The variable PORT overrides the address's port.
 * @param {string} address
 * @param {Record<string, Route>} routes
 */
export function serve(address, routes) {
  const [host, port] = address.split(":");
  /** @param {import("node:http").IncomingMessage} request */
  async function answer(request) {
    try {
      const url = new URL(request.url ?? "/", `http://${address}`);
      const route = routes[`${request.method} ${url.pathname}`];
      if (!route) throw new HttpError(404, "there is no such route");
      return await route(request, url.searchParams);
    } catch (error) {
      if (error instanceof HttpError) return Response.json({ message: error.message }, { status: error.status });
      if (error instanceof SyntaxError) return Response.json({ message: "the body is not JSON" }, { status: 400 });
      console.error(error);
      return Response.json({ message: "the server failed, and its log says why" }, { status: 500 });
    }
  }

  const server = createServer(async (request, response) => {
    const reply = await answer(request);
    response.writeHead(reply.status, Object.fromEntries(reply.headers)).end(await reply.text());
  });
  server.listen(Number(process.env.PORT ?? port), host, () => {
    console.log(`http://${host}:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`);
  });
}
