openapi: 3.1.0
info: { title: Billing, version: "1" }
security: [{ key: [] }]
components:
  securitySchemes:
    key: { type: http, scheme: bearer }
paths:
  /invoices:
    get:
      operationId: invoices
      responses: { "200": { description: The invoices. } }
  /refunds:
    post:
      operationId: refund
      requestBody:
        content:
          application/json:
            schema: { type: object, properties: { amount: { type: number } }, additionalProperties: false }
      responses: { "200": { description: Refunded. } }
