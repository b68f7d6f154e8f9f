# yaml-language-server: $schema=itx.schema.json
#
#   itx apply
#   itx invoke shop.refund '{"amount": 20}' -c acme
#   itx invoke shop.refund '{"amount": 200}' -c acme    # waits for `itx approvals approve`

vars:
  largest: 50 # itx apply --var largest=100

# A stand-in for your own tool. `file: shop.ts` bundles a module, and `mounts` takes an API or an MCP server.
code:
  shop:
    instructions: Refunds orders.
    members:
      - name: refund
        types: "(refund: { amount: number }): Promise<string>"
    modules:
      shop.js: |
        import { WorkerEntrypoint } from "cloudflare:workers";
        export default class extends WorkerEntrypoint {
          refund({ amount }) {
            return `refunded ${amount}`;
          }
        }

gates:
  - key: large-refunds
    path: shop.refund
    verdict: hold
    condition: args[0].amount > ${largest}

# A key stays out of this file. It names the environment variable that has it:
# secrets:
#   stripe: { env: STRIPE_KEY, origins: [https://api.stripe.com] }

# Another customer is one call: itx contexts create globex --template customer
contextTemplates:
  customer:
    allow: [shop]

contexts:
  acme:
    template: customer
