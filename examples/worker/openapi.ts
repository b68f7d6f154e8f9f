// A client for an API that takes JSON, with parameters in the path and the query, from a document of OpenAPI 3 in JSON.

import { WorkerEntrypoint } from "cloudflare:workers";
import type { Member } from "itx";
import { asText, type Call, LITERAL_BODY, type Schema, typeOf } from "./client.ts";

interface Props {
  specUrl: string;
  baseUrl: string;
  headers?: Record<string, string>;
}

interface Declared {
  operationId?: string;
  summary?: string;
  parameters?: { name: string; in: string; required?: boolean; schema?: Schema }[];
  requestBody?: object;
}

interface Operation extends Declared {
  method: string;
  template: string;
}

interface Argument {
  path?: Record<string, unknown>;
  query?: Record<string, unknown>;
  body?: unknown;
}

// An instance reads the document once.
let known: Map<string, Operation> | undefined;

export class OpenApiClient extends WorkerEntrypoint<Props> {
  /** Calls an operation. Called itself, it lists them. */
  async call({ path: [name], args }: Call): Promise<unknown> {
    known ??= await this.#operations();
    if (name === undefined) return [...known].map(memberOf);
    const operation = known.get(name);
    if (!operation) throw new Error(`the document no longer has ${name}; mount it again`);

    const { path = {}, query = {}, body } = (args[0] ?? {}) as Argument;
    const filled = operation.template.replace(/\{(.+?)\}/g, (_, parameter: string) => {
      const text = String(path[parameter] ?? "");
      if (/^\.{0,2}$/.test(text)) throw new Error(`path.${parameter} is required, and may not be "." or ".."`);
      return encodeURIComponent(text);
    });
    const search = new URLSearchParams();
    for (const [key, given] of Object.entries(query)) {
      for (const item of [given].flat()) search.append(key, String(item));
    }
    const response = await fetch(this.ctx.props.baseUrl + asText(`${filled}?${search}`.replace(/\?$/, "")), {
      method: operation.method,
      headers: { ...this.ctx.props.headers, ...LITERAL_BODY, "content-type": "application/json" },
      body: JSON.stringify(body),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${name} answered with the status ${response.status}: ${text.slice(0, 500)}`);
    return text && response.headers.get("content-type")?.includes("json") ? JSON.parse(text) : text;
  }

  async #operations(): Promise<Map<string, Operation>> {
    const { paths }: { paths: Record<string, Record<string, Declared>> } = await (
      await fetch(this.ctx.props.specUrl)
    ).json();
    const operations = new Map<string, Operation>();
    for (const [template, item] of Object.entries(paths)) {
      for (const [method, declared] of Object.entries(item)) {
        if (declared.operationId && template.startsWith("/")) {
          operations.set(declared.operationId, { ...declared, method: method.toUpperCase(), template });
        }
      }
    }
    return operations;
  }
}

function memberOf([name, { method, summary, parameters = [], requestBody }]: [string, Operation]): Member {
  const properties: Record<string, Schema> = requestBody ? { body: {} } : {};
  for (const place of ["path", "query"]) {
    const here = parameters.filter((parameter) => parameter.in === place);
    if (here.length === 0) continue;
    properties[place] = {
      properties: Object.fromEntries(here.map((parameter) => [parameter.name, parameter.schema ?? {}])),
      required: here.filter((parameter) => parameter.required).map((parameter) => parameter.name),
    };
  }
  const types = `(args: ${typeOf({ properties, required: ["path"] })}): Promise<any>`;
  return { name, instructions: summary, types, readOnly: ["GET", "HEAD"].includes(method) };
}
