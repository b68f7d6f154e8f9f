// The work of itx's `:append`, `:run` and `:invoke` routes, as one would write it for workerd.

import { DurableObject, WorkerEntrypoint } from "cloudflare:workers";

export { default as Shop } from "./shop.js";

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

// Each thread has an isolate of its own, so the addresses are kept in an object, and this is a cache of them.
const addresses = new Map();

async function learn(env, name) {
  addresses.set(name, await env.HOSTS.getByName("addresses").address(name));
}

function load(env, ctx, name) {
  return env.LOADER.get(name, () => ({
    compatibilityDate: "2026-12-01",
    mainModule: "main.js",
    modules: addresses.get(name).source.modules,
    env: { admin: ctx.exports.Admin({}) },
    globalOutbound: null,
  }));
}

export class Host extends DurableObject {
  provide(name, address) {
    this.ctx.storage.kv.put(name, address);
  }

  address(name) {
    return this.ctx.storage.kv.get(name);
  }

  async call(name, method, args) {
    if (!addresses.has(name)) await learn(this.env, name);
    const facet = this.ctx.facets.get(name, () => ({
      class: load(this.env, this.ctx, name).getDurableObjectClass(addresses.get(name).className),
    }));
    return facet[method](...args);
  }
}

async function invoke(env, ctx, [name, method], args) {
  if (name === "provideCapability") return env.HOSTS.getByName("addresses").provide(args[0].name, args[0].capability);
  if (!addresses.has(name)) await learn(env, name);
  if (addresses.get(name).className) return env.HOSTS.getByName(name).call(name, method, args);
  const entrypoint = load(env, ctx, name).getEntrypoint();
  return entrypoint[method](...args);
}

export default {
  async fetch(request, env, ctx) {
    const { events, code, vars, path, args } = await request.json();
    if (path) return Response.json({ result: await invoke(env, ctx, path, args) });
    if (events) return Response.json({ events: await env.STREAMS.getByName(request.url).append(events) });
    const worker = env.LOADER.load({
      compatibilityDate: "2026-12-01",
      mainModule: "script.js",
      modules: {
        "script.js": `import { WorkerEntrypoint } from "cloudflare:workers";
          export default class extends WorkerEntrypoint { run(vars) { return (${code})(this.env); } }`,
      },
      env: { shop: ctx.exports.Shop({}) },
      globalOutbound: null,
    });
    return Response.json({ result: await worker.getEntrypoint().run(vars) });
  },
};
