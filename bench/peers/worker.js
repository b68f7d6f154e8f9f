// The work of itx's `:append` and `:run` routes, as one would write it for workerd.

import { DurableObject, WorkerEntrypoint } from "cloudflare:workers";

export class Stream extends DurableObject {
  constructor(ctx, env) {
    super(ctx, env);
    ctx.storage.sql.exec(
      "CREATE TABLE IF NOT EXISTS events (offset INTEGER PRIMARY KEY, createdAt TEXT, type TEXT, payload TEXT)",
    );
  }

  append(events) {
    const insert = "INSERT INTO events (createdAt, type, payload) VALUES (?, ?, ?) RETURNING offset, createdAt";
    return events.map((event) => ({
      ...event,
      ...this.ctx.storage.sql.exec(insert, new Date().toISOString(), event.type, JSON.stringify(event.payload)).one(),
    }));
  }
}

export class Admin extends WorkerEntrypoint {
  info() {
    return { project: { slug: "default" } };
  }
}

export default {
  async fetch(request, env, ctx) {
    const { events, code, vars } = await request.json();
    if (events) return Response.json({ events: await env.STREAMS.getByName(request.url).append(events) });
    const worker = env.LOADER.load({
      compatibilityDate: "2026-12-01",
      mainModule: "script.js",
      modules: {
        "script.js": `import { WorkerEntrypoint } from "cloudflare:workers";
          export default class extends WorkerEntrypoint { run(vars) { return (${code})(this.env); } }`,
      },
      env: { admin: ctx.exports.Admin({}) },
      globalOutbound: null,
    });
    return Response.json({ result: await worker.getEntrypoint().run(vars) });
  },
};
