# Every section of a set-up.
vars:
  api: null
  mcp: null
  smtp: null
  largest: 50

settings:
  usageEvents: true

secrets:
  tools: { env: TOOLS_KEY, origins: ["${mcp}/"] }
  signing: { env: SIGNING_KEY, verifyOnly: true }
  shared: { env: SHARED_KEY, origins: ["${api}"], sharedWith: [acme] }
  login: { env: LOGIN, fields: true, publicFields: [user], places: [body, headers], origins: ["${api}"] }
  crm:
    origins: ["${api}"]
    refresh: { tokenUrl: "${mcp}/token", clientId: crm, clientSecret: /secrets/tools }

rules:
  - key: no-deletes
    match: { methods: [DELETE] }
    verdict: deny
  - key: payments
    match: { hosts: ["*.example.com"] }
    verdict: hold
    timeout: 90m

mounts:
  billing:
    type: openapi
    specFile: billing.yaml
    baseUrl: ${api}
    secret: ~/billing
  tools:
    type: mcp
    url: ${mcp}
    headers:
      Authorization: Bearer getSecret("/secrets/tools")
  other: { type: remote, url: "${api}/rpc", instructions: Another server. }

code:
  counter: { file: counter.ts, class: Counter }

gates:
  - key: refunds
    path: billing.refund
    verdict: deny
    limit: { max: "${largest}", sum: "args[0].body.amount", window: 24h }
    per: child
  - path: tools.fail
    verdict: hold
    approvers: [approver@example.com]

permissions:
  - host: https://API.example.com
    methods: [post]

people:
  Approver@example.com: { role: approver }
  engineers: { role: member }

agentTemplates:
  support:
    instructions: Be brief. Prices are written $${amount}.
    allow: [billing]
    scriptTimeout: 2m

channels:
  mail:
    kind: email
    secrets: { signingSecret: /secrets/signing }
    allowSenders: ["*@example.com"]
    smtp: { url: "${smtp}", from: support@example.com }
    agent: { template: support }

notifiers:
  held: { connection: mail, to: approver@example.com }

hooks:
  stripe:
    stream: payments
    verify: { scheme: stripe, secret: /secrets/signing }

subscriptions:
  - key: count
    stream: /orders
    start: beginning
    condition: payload.total > 1
    receiver: { capability: counter.add }

schedules:
  - { key: weekly, stream: /ticks, cron: "0 9 * * 1", event: { type: tick, payload: { id: 12345678901234567890 } } }
  - { key: once, stream: /ticks, at: "2999-01-31T10:00:00+01:00", event: { type: tick } }

contextTemplates:
  customer:
    vars: { tokens: "1000" }
    allow: [billing, streams]
    secrets:
      ~/billing: { origins: ["${api}"] }
    budget: { tokens: "${tokens}", window: 3d }
    mounts:
      count: { type: alias, context: .., path: counter.get }
    subscriptions:
      - { key: copy, stream: refunds, receiver: { stream: "/all/${name}" } }

contexts:
  acme:
    template: customer
    vars: { tokens: 5000 }
    secrets:
      ~/billing: { env: ACME_KEY }
    gates:
      - { path: billing.invoices, verdict: deny }
    contexts:
      trial: { idleTtl: 30d }
