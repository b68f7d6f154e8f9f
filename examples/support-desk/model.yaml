# What a model would do with instructions.md, as rules: `itx serve --ai-provider scripted --ai-model model.yaml`.
# The first rule that matches the last message applies.

- when: '^\[The run \S+ has ended'
  say: That request is now closed.
- when: '^\[A message that was scheduled.*\nFollow up on the refund of order (\S+)\.'
  say: Has the refund for {{1}} reached you?

- when: '(?i)refund \$?(\d+) .*?([A-Z]-\d+)'
  run:
    - |
      async (itx) => {
        const body = { order: {{2}}.toUpperCase(), amount: Number({{1}}) };
        try {
          await itx.billing.refund({ body });
          await itx.sendMessage(`I have refunded $${body.amount} of ${body.order}.`);
        } catch (error) {
          await itx.sendMessage(`I could not refund that: ${error.details?.body?.message ?? "it was not approved"}.`);
        }
      }
  say: Is there anything else that I can do?

- when: (?i)orders
  run:
    - |
      async (itx) => {
        const orders = await itx.billing.listOrders();
        await itx.sendMessage(orders.map((o) => `${o.id}: ${o.item}, $${o.total}, $${o.refunded} refunded`).join("\n"));
      }
  say: Is there anything else that I can do?

- when: '\[Attachment "(.*?)"'
  say: Thank you, I have {{1}}.
- say: I can list your orders, or refund one. Try "Refund 20 of A-1".
