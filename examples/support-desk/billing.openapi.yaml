openapi: 3.0.3
info: { title: Billing, version: "1" }
security: [{ key: [] }]
paths:
  /orders:
    get:
      operationId: listOrders
      summary: Lists the customer's orders
      responses:
        "200":
          description: The orders
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Order" } }
  /refunds:
    post:
      operationId: refund
      summary: Refunds all or part of an order
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [order, amount]
              additionalProperties: false
              properties:
                order: { type: string, pattern: "^[A-Z]-[0-9]+$" }
                amount: { type: integer, minimum: 1, description: Whole dollars }
      responses:
        "200":
          description: The order, after the refund
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Order" }
components:
  securitySchemes:
    key: { type: http, scheme: bearer }
  schemas:
    Order:
      type: object
      properties:
        id: { type: string }
        item: { type: string }
        total: { type: integer }
        refunded: { type: integer }
