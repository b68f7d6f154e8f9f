# A support agent for many customers. docs/guides/support-desk.md walks through it.

vars:
  billing: http://127.0.0.1:7421
  approver: approver@example.com

# One mount serves every customer. "~/billing" is the key of whichever customer's agent calls it.
mounts:
  billing:
    type: openapi
    specFile: billing.openapi.yaml
    baseUrl: ${billing}
    secret: ~/billing
    idempotencyHeader: Idempotency-Key

people:
  ${approver}: { role: approver }

# Each customer can be refunded 50 dollars a day. Past that, a refund waits for the approver.
gates:
  - key: refunds
    path: billing.refund
    verdict: hold
    limit: { max: 50, sum: "args[0].body.amount", window: 24h }
    per: child
    approvers: ["${approver}"]

agentTemplates:
  support:
    instructionsFile: instructions.md
    allow: [billing]

subscriptions:
  - key: follow-up
    stream: /approvals
    eventTypes: [events.iterate.com/approval/settled]
    condition: payload.outcome.kind == "completed"
    receiver: { runFile: follow-up.ts }

contextTemplates:
  customer:
    secrets:
      ~/billing: { origins: ["${billing}"] }
    budget: { tokens: 1000000, window: 24h }

contexts:
  acme:
    template: customer
    secrets:
      ~/billing: { env: ACME_KEY }
  globex:
    template: customer
    secrets:
      ~/billing: { env: GLOBEX_KEY }
