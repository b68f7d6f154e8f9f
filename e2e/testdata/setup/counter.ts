import { DurableObject } from "cloudflare:workers";

/** Counts events. */
export class Counter extends DurableObject {
  async add(batch: { events: unknown[] }): Promise<void> {
    await this.ctx.storage.put("n", (await this.get()) + batch.events.length);
  }

  async get(): Promise<number> {
    return ((await this.ctx.storage.get("n")) as number | undefined) ?? 0;
  }
}
