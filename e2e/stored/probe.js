// Code that is written for workerd, and must give the same results there and on itx.

import { DurableObject, RpcTarget, WorkerEntrypoint } from "cloudflare:workers";

class Tally extends RpcTarget {
  #total = 0;
  add(n) {
    this.#total += n;
    return this.#total;
  }
}

export class Tools extends WorkerEntrypoint {
  greet(name) {
    return `${this.ctx.props.greeting}, ${name}`;
  }
  async digest(text) {
    const hash = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text));
    return btoa(String.fromCharCode(...new Uint8Array(hash)));
  }
  parse(address) {
    const url = new URL(address);
    return { host: url.host, path: url.pathname, query: [...url.searchParams] };
  }
  async echo(body) {
    const request = new Request("https://example.com/", { method: "POST", body, headers: { "X-A": "1" } });
    const response = Response.json({ body: await request.text(), headers: [...request.headers] }, { status: 201 });
    return [response.status, await response.json()];
  }
  tally() {
    return new Tally();
  }
  fail() {
    throw new RangeError("out of range");
  }
}

export class Counter extends DurableObject {
  constructor(ctx, env) {
    super(ctx, env);
    this.sql = ctx.storage.sql;
    ctx.blockConcurrencyWhile(async () => {
      this.sql.exec(`CREATE TABLE IF NOT EXISTS counter (id INTEGER PRIMARY KEY, n INTEGER);
        INSERT OR IGNORE INTO counter VALUES (1, 0)`);
    });
  }
  increment(by = 1) {
    return this.sql.exec("UPDATE counter SET n = n + ? RETURNING n", by).one().n;
  }
  query(query, ...bindings) {
    const cursor = this.sql.exec(query, ...bindings);
    return { columns: cursor.columnNames, rows: cursor.toArray() };
  }
  blob() {
    return [...new Uint8Array(this.sql.exec("SELECT ? AS b", new Uint8Array([0, 255, 7])).one().b)];
  }
  rollBack() {
    try {
      this.ctx.storage.transactionSync(() => {
        this.increment(1000);
        throw new Error("undone");
      });
    } catch (error) {
      return [error.message, this.increment(0)];
    }
  }
  async keyValue() {
    const storage = this.ctx.storage;
    await storage.put({ "a/1": { at: new Date(5) }, "a/2": new Map([[1n, "x"]]), b: [1, undefined] });
    const [first, second] = (await storage.list({ prefix: "a/" })).values();
    return [
      first.at.getTime(),
      second.get(1n),
      [...(await storage.list({ reverse: true, limit: 2 })).keys()],
      [...(await storage.get(["b", "missing"])).keys()],
      await storage.delete("b"),
      await storage.delete(["a/1", "b"]),
      (await storage.get("b")) === undefined,
    ];
  }
  async alarmTime(at) {
    const before = await this.ctx.storage.getAlarm();
    await this.ctx.storage.setAlarm(at);
    const set = await this.ctx.storage.getAlarm();
    await this.ctx.storage.deleteAlarm();
    return [before, set, await this.ctx.storage.getAlarm()];
  }
  alarm() {}
}
