// A client for the tools of an MCP server, in the revisions that have `initialize`.

import { WorkerEntrypoint } from "cloudflare:workers";
import type { Member } from "itx";
import { asText, type Call, LITERAL_BODY, type Schema, typeOf } from "./client.ts";

interface Props {
  url: string;
  headers?: Record<string, string>;
}

interface Message<Result> {
  id?: number;
  result?: Result;
  error?: { message: string };
}

interface Tool {
  name: string;
  description?: string;
  inputSchema: Schema;
  annotations?: { readOnlyHint?: boolean };
}

interface ToolResult {
  content: { type: string; text?: string }[];
  structuredContent?: unknown;
  isError?: boolean;
}

// A worker has an instance for each mount and calling context, so no two of them share a session.
let session: Record<string, string> | undefined;
let lastId = 0;

export class McpClient extends WorkerEntrypoint<Props> {
  /** Calls a tool. Called itself, it lists them. */
  async call({ path: [name], args }: Call): Promise<unknown> {
    if (name === undefined) return this.#members();
    const result = await this.#request<ToolResult>("tools/call", { name, arguments: args[0] ?? {} });
    const texts = result.content.filter((block) => block.type === "text").map((block) => block.text);
    if (result.isError) throw new Error(`${name} failed: ${texts.join("\n")}`);
    return (
      result.structuredContent ??
      (texts.length === result.content.length ? texts.join("\n") : { content: result.content })
    );
  }

  async #members(): Promise<Member[]> {
    type Page = { tools: Tool[]; nextCursor?: string };
    const members: Member[] = [];
    let cursor: string | undefined;
    do {
      const page: Page = await this.#request("tools/list", { cursor });
      for (const { name, description, inputSchema, annotations } of page.tools) {
        const types = `(args: ${typeOf(inputSchema)}): Promise<any>`;
        members.push({ name, instructions: description, types, readOnly: annotations?.readOnlyHint === true });
      }
      cursor = page.nextCursor;
    } while (cursor);
    return members;
  }

  async #request<Result>(method: string, params: object): Promise<Result> {
    const message = { id: ++lastId, method, params };
    let response = await this.#post(message, session ?? (await this.#begin()));
    if (response.status === 404) response = await this.#post(message, await this.#begin()); // The session has expired.
    return resultOf(response, message.id);
  }

  async #begin(): Promise<Record<string, string>> {
    const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "example", version: "1" } };
    const response = await this.#post({ id: 0, method: "initialize", params }, {});
    const { protocolVersion } = await resultOf<{ protocolVersion: string }>(response, 0);
    const id = response.headers.get("mcp-session-id");
    if (/^basic /i.test(id ?? "") || !/^[\d-]+$/.test(protocolVersion))
      throw new Error("the server's session is malformed");
    const headers = { "mcp-protocol-version": protocolVersion, ...(id && { "mcp-session-id": asText(id) }) };
    await this.#post({ method: "notifications/initialized" }, headers);
    session = headers;
    return headers;
  }

  #post(message: object, headers: Record<string, string>): Promise<Response> {
    return fetch(this.ctx.props.url, {
      method: "POST",
      headers: {
        ...this.ctx.props.headers,
        ...headers,
        ...LITERAL_BODY,
        accept: "application/json, text/event-stream",
        "content-type": "application/json",
      },
      body: JSON.stringify({ jsonrpc: "2.0", ...message }),
    });
  }
}

async function resultOf<Result>(response: Response, id: number): Promise<Result> {
  const text = await response.text();
  const streamed = response.headers.get("content-type")?.startsWith("text/event-stream");
  const texts = streamed ? [...text.matchAll(/^data: *(\S.*)$/gm)].map(([, data]) => data) : [text];
  const messages: Message<Result>[] = response.ok ? texts.map((data) => JSON.parse(data)) : [];
  const reply = messages.find((message) => message.id === id && !("method" in message));
  if (!reply?.result)
    throw new Error(reply?.error?.message ?? `the server answered with the status ${response.status}`);
  return reply.result;
}
