// A stand-in for a shop's API, which the README and the guides use: itx deploy shop examples/shop.ts

export default {
  /** Looks up an order. */
  getOrder(order: number): { order: number; total: number } {
    return { order, total: 80 };
  },

  /** Gives money back to the customer. */
  refund(request: { order: number; amount: number }): string {
    return `refunded $${request.amount} of order ${request.order}`;
  },
};
