// Makes the calls on workerd.

import calls from "./calls.js";

export { Counter, Tools } from "./probe.js";

export default {
  async fetch(_, env, ctx) {
    const tools = ctx.exports.Tools({ props: { greeting: "Hello" } });
    return Response.json(await calls({ tools, counter: env.COUNTERS.getByName("one") }));
  },
};
