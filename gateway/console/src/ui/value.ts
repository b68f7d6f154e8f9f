// Values as scripts have them. On the wire, what JSON lacks is an object with the key `$itx`.

import { compact, stringify } from "../api/json.ts";
import { laidOut } from "./code.ts";

/** The members that tagged objects have, each for some kinds. */
export interface Tagged {
  $itx: string;
  value?: unknown;
  base64?: string;
  entries?: [string, unknown][];
  headers?: [string, string][];
  body?: string | Tagged;
  method?: string;
  url?: string;
  status?: number;
  statusText?: string;
  name?: string;
  message?: string;
  code?: string;
  details?: unknown;
  context?: string;
  path?: string[];
}

/** How many bytes are spelled out. */
const BYTES = 32;

const quoted = (text: unknown) => JSON.stringify(text);
export const bytesOf = (base64 = "") => Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0));

type Member = [key: string, text?: string];

const objectOf = (members: Member[]) =>
  `{${members.filter(([, text]) => text).map(([key, text]) => `${quoted(key)}:${text}`)}}`;

function spellBytes(bytes: Uint8Array) {
  const hex = [...bytes.subarray(0, BYTES)].map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
  return `Bytes(${quoted(bytes.length > BYTES ? `${hex} … of ${bytes.length}` : hex)})`;
}

/** A body is shown as JSON if it is that, else as text if it is that, and else as bytes. */
function spellBody(body: Tagged["body"]) {
  if (body === undefined) return undefined;
  if (typeof body !== "string" && body?.$itx !== "bytes") return spell(body);
  let text = body as string;
  try {
    if (typeof body !== "string") text = new TextDecoder("utf-8", { fatal: true }).decode(bytesOf(body.base64));
  } catch {
    return spell(body);
  }
  try {
    JSON.parse(text);
    return compact(text);
  } catch {
    return quoted(text);
  }
}

function spellTagged(tag: Tagged) {
  const { $itx: kind, value, headers = [] } = tag;
  const plain = (...names: (keyof Tagged)[]) => names.map((name): Member => [name, stringify(tag[name])]);
  const message = (...names: (keyof Tagged)[]) =>
    objectOf([
      ...plain(...names),
      ["headers", objectOf(headers.map(([name, text]) => [name, quoted(text)]))],
      ["body", spellBody(tag.body)],
    ]);
  switch (kind) {
    case "undefined":
      return "undefined";
    case "number":
      return String(Number(value));
    case "bigint":
      return `${BigInt(value as string)}n`;
    case "date":
      return `Date(${quoted(value ?? "invalid")})`;
    case "bytes":
      return spellBytes(bytesOf(tag.base64));
    case "request":
      return `Request(${message("method", "url")})`;
    case "response":
      return `Response(${message("status", "url")})`;
    case "error":
      return `Error(${objectOf(plain("name", "code", "message", "details"))})`;
    case "handle":
      return `Handle(${objectOf(plain("context", "path"))})`;
    case "object":
      return objectOf((tag.entries ?? []).map(([key, member]) => [key, spell(member)]));
    default:
      return stringify(kind === "json" ? value : tag) ?? "null";
  }
}

/** Returns JSON in which each tagged object is named for what it stands for. The rest stays as it was written. */
export function spell(value: unknown): string {
  const text = stringify(value) ?? "undefined";
  if (typeof value !== "object" || value === null || !text.includes('"$itx"')) return text;
  if (Array.isArray(value)) return `[${value.map(spell)}]`;
  if (!("$itx" in value)) return objectOf(Object.entries(value).map(([key, member]) => [key, spell(member)]));
  try {
    return spellTagged(value as Tagged);
  } catch {
    return text; // It only looks tagged.
  }
}

/** A script's value, or a call's. */
export const valueBlock = (value: unknown, options?: { bare?: boolean }) => laidOut(spell(value), options);
