// The tool that scripts call. itx loads it as stored code, and workerd as an entrypoint.

import { WorkerEntrypoint } from "cloudflare:workers";

const orders = Array.from({ length: 2000 }, (_, i) => ({
  id: `order-${i}`,
  customer: { id: (i * 31) % 200, name: `Customer ${(i * 31) % 200}` },
  status: ["paid", "paid", "open", "refunded"][i % 4],
  total: ((i * 7919) % 50000) / 100,
  createdAt: new Date(1.7e12 + i * 6e4).toISOString(),
  tags: ["web", i % 3 ? "domestic" : "export"],
}));

export default class extends WorkerEntrypoint {
  orders() {
    return orders;
  }

  echo(sent) {
    return sent;
  }
}
