// A script of ten steps, as one would write it for Restate.

import { createServer } from "node:http2";

Promise.withResolvers ??= () => {
  const resolvers = {};
  resolvers.promise = new Promise((resolve, reject) => Object.assign(resolvers, { resolve, reject }));
  return resolvers;
};
const restate = await import("@restatedev/restate-sdk");

const script = restate.service({
  name: "script",
  handlers: {
    async run(ctx, vars) {
      for (let i = 0; i < 10; i++) await ctx.run(() => i);
      return vars;
    },
  },
});
const [host, port] = process.argv[2].split(":");
createServer(restate.createEndpointHandler({ services: [script], logger: () => {} })).listen(Number(port), host);
