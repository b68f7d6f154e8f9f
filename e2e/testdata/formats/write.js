// Writes some of each kind of data that itx stores. Nothing in it expires.

export default async (itx) => {
  const inline = (code) => ({ type: "inline", mainModule: "a.ts", modules: { "a.ts": code } });
  const child = await itx.extend({ name: "child" });
  await child.narrow({ name: "narrow", allow: [["orders"]] });

  const orders = itx.streams.get("/orders");
  await orders.subscribe({ key: "copy", receiver: { stream: "/copies" }, eventTypes: ["placed"] });
  await orders.subscribe({ key: "pull", receiver: { pull: true }, condition: "payload.total > 1" });
  await orders.append({ type: "placed", payload: { total: 2, note: "é" }, metadata: { a: 1 }, idempotencyKey: "k" });
  await orders.schedule({ key: "later", event: { type: "due" }, at: "2200-01-01T00:00:00Z" });
  await itx.streams.get("/copies").waitForEvent({ afterOffset: 0, timeoutMs: 10_000 });
  await itx.provideCapability({ name: "orders", capability: await orders, instructions: "An alias." });

  const source = inline(`import { DurableObject } from "cloudflare:workers";
    export class A extends DurableObject {
      async fill() {
        this.ctx.storage.sql.exec("CREATE TABLE t (n); INSERT INTO t VALUES (42)");
        await this.ctx.storage.put({ plain: { a: [1] }, rich: new Map([[1n, new Date(5)]]) });
        await this.ctx.storage.setAlarm(7258118400000);
      }
      async read() {
        const { storage } = this.ctx;
        return [storage.sql.exec("SELECT n FROM t").one(), await storage.get("plain"), [...(await storage.get("rich"))], await storage.getAlarm()];
      }
      alarm() {}
    }`);
  await itx.provideCapability({
    name: "object",
    capability: { type: "dynamic-durable-object", className: "A", source },
  });
  await itx.object.fill();
  const changes = [{ path: "worker.ts", content: 'export default { hello: () => "from the repo" };' }];
  await itx.repos.get("config").commitFiles({ message: "First", changes });
  await itx.workspace.writeFile("notes/a.txt", "a note");
  await itx.expose({ name: "worker", public: true });

  await itx.secrets.set({ path: "/secrets/a", material: "example-material", origins: ["https://example.com"] });
  await itx.egress.setRules([{ key: "none", match: { hosts: ["example.com"] }, verdict: "deny" }]);
  const paths = { "/pets": { get: { operationId: "listPets", responses: { 200: { description: "Pets." } } } } };
  const spec = { openapi: "3.0.0", info: { title: "Pets", version: "1" }, paths };
  await itx.openapi.mount({ name: "pets", spec, baseUrl: "https://example.com" });
  await itx.remote.mount({ name: "far", url: "https://example.com/rpc" });

  await child.gate({ name: "worker", verdict: "hold" });
  const held = child.worker.hello();
  const { payload } = await itx.streams.get("/approvals").waitForEvent({ afterOffset: 0, timeoutMs: 10_000 });
  await itx.approvals.decide({ id: payload.id, verdict: "approve", reason: "fine" });
  await held;

  const agent = itx.agents.get("/agents/ada");
  await agent.create({ instructions: "Be brief.", allow: [["orders"]] });
  await agent.append({ type: "events.iterate.com/agent/summary-updated", payload: { title: "Orders" } });
  const secrets = { botToken: "1:example-token", secretToken: "example-secret" };
  await itx.channels.connect({ kind: "telegram", name: "t", secrets, allowSenders: ["1"], agent: { allow: [] } });
  await itx.admin.configure({ usageEvents: false });

  // From here on, the contexts' state is in checkpoints, and the orders have a gap.
  for (const journal of ["/itx", `/itx/${(await child.describe()).context}`]) {
    await itx.streams.get(journal).trim({ beforeOffset: Number.MAX_SAFE_INTEGER });
  }
  await itx.streams.get("/orders").trim({ beforeOffset: 2 });
  return (await itx.tokens.create({ name: "kept", context: "child" })).token;
};
