// A stand-in for a billing API, which billing.openapi.yaml describes. It keeps its orders in memory, and each key
// opens one account.

import { json } from "node:stream/consumers";
import { HttpError, serve } from "./serve.js";

/** @typedef {{ id: string, item: string, total: number, refunded: number }} Order */

/** @type {Map<string | undefined, Order[]>} */
const accounts = new Map([
  ["Bearer test_acme", [{ id: "A-1", item: "Anvil", total: 200, refunded: 0 }]],
  ["Bearer test_globex", [{ id: "G-1", item: "Globe", total: 300, refunded: 0 }]],
  ["Bearer test_initech", [{ id: "I-1", item: "Stapler", total: 15, refunded: 0 }]],
]);

/** The idempotency keys of the refunds that have been made. @type {Set<string>} */
const made = new Set();

/** @param {import("node:http").IncomingMessage} request */
function ordersOf(request) {
  const orders = accounts.get(request.headers.authorization);
  if (!orders) throw new HttpError(401, "unknown key");
  return orders;
}

serve("127.0.0.1:7421", {
  "GET /orders": (request) => Response.json(ordersOf(request)),
  "POST /refunds": async (request) => {
    const { order: id, amount } = /** @type {{ order?: string, amount: number }} */ (await json(request));
    const order = ordersOf(request).find((order) => order.id === id);
    if (!order) throw new HttpError(404, `there is no order ${id}`);
    const key = `${id} ${request.headers["idempotency-key"] ?? crypto.randomUUID()}`;
    if (!made.has(key)) {
      const left = order.total - order.refunded;
      if (!(Number.isInteger(amount) && amount > 0 && amount <= left)) {
        throw new HttpError(422, `the amount must be whole dollars, and ${left} are left to refund`);
      }
      order.refunded += amount;
      made.add(key);
    }
    return Response.json(order);
  },
});
