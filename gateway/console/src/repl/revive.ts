import type { Tagged } from "../ui/value.ts";

/** A handle, and each of its members. */
type Handle = { [name: string]: Handle } & ((id: string) => Handle);

/**
 * Makes a result again what it was in its script. This runs in the sandbox: its source is sent with the entry, so it
 * may name nothing outside itself. `here` is the id of the context of `itx`.
 */
export function revive(result: unknown, itx: Handle, here: string) {
  function walk(value: unknown): unknown {
    if (typeof value !== "object" || value === null) return value;
    if (Array.isArray(value)) return value.map(walk);
    if ("$itx" in value) return untag(value as Tagged);
    return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, walk(member)]));
  }
  function untag(tag: Tagged) {
    const { method, headers, status, statusText, name, code, details, context = here, path = [] } = tag;
    const body = (walk(tag.body) ?? null) as BodyInit | null;
    switch (tag.$itx) {
      case "number":
        return Number(tag.value);
      case "bigint":
        return BigInt(tag.value as string);
      case "date":
        return new Date((tag.value as string) ?? Number.NaN);
      case "bytes":
        return Uint8Array.from(atob(tag.base64 ?? ""), (byte) => byte.charCodeAt(0));
      case "request":
        return new Request(tag.url as string, { method, headers, body });
      case "response": {
        const empty = [204, 205, 304].includes(status as number);
        const response = new Response(empty ? null : body, { status, statusText, headers });
        return Object.defineProperty(response, "url", { value: tag.url ?? "" });
      }
      case "error":
        return Object.assign(new Error(tag.message), { name, code, details });
      case "handle":
        return path.reduce((handle, key) => handle[key], context === here ? itx : itx.contexts.get(context));
      case "object":
        return Object.fromEntries(walk(tag.entries) as [string, unknown][]);
      default:
        return tag.value;
    }
  }
  return walk(result);
}
