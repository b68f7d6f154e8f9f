// What the two clients share.

/** A call of an entry. The path is the name of a member, however the caller spelled it, or empty for the entry itself. */
export interface Call {
  path: string[];
  args: unknown[];
}

/** The part of JSON Schema that a signature shows. */
export interface Schema {
  type?: string;
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
}

/** Returns a schema as a type of TypeScript. */
export function typeOf(schema: Schema = {}): string {
  if (schema.properties) {
    const members = Object.entries(schema.properties).map(
      ([name, member]) => `${JSON.stringify(name)}${schema.required?.includes(name) ? "" : "?"}: ${typeOf(member)}`,
    );
    return `{ ${members.join("; ")} }`;
  }
  if (schema.type === "array") return `${typeOf(schema.items)}[]`;
  return schema.type === "integer" ? "number" : (schema.type ?? "any");
}

/** A header that tells egress that nothing in the body is a placeholder. */
export const LITERAL_BODY = { "itx-literal-body": "1" };

/** Returns a part of a URL or a header that will reach the server as it is, though it may look like a placeholder. */
export function asText(text: string): string {
  return text.replace(/(getSecret|signWebhook)(?=(~text~)*(\(|%28))/g, "$1~text~");
}
