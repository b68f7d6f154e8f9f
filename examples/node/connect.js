// The connection that the examples share.
import { createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import { RegistryService } from "./gen/itx/registry/v1/registry_pb.js";
import { StreamsService } from "./gen/itx/streams/v1/streams_pb.js";

/** https://HOST[:PORT], or in plaintext http://HOST:PORT or HOST:PORT. */
const url = process.env.ITX_URL ?? "127.0.0.1:7411";

const transport = createGrpcTransport({
  baseUrl: url.includes("://") ? url : `http://${url}`,
  interceptors: [
    (next) => (request) => {
      request.header.set("authorization", `Bearer ${process.env.ITX_TOKEN}`);
      return next(request);
    },
  ],
});

/** A project's slug or id, a context's id, or "self" for the token's own. */
export const context = process.env.ITX_CONTEXT ?? "self";
export const registry = createClient(RegistryService, transport);
export const streams = createClient(StreamsService, transport);
