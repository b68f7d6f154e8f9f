/// <reference lib="esnext.disposable" />

import type { Any, Itx, ItxError } from "./itx.js";

export * from "./itx.js";

/**
 * The class of the npm package capnweb. In arguments and results, an instance is sent as its methods, and
 * an instance of any other class as its data. A provided object needs no base class.
 */
export abstract class RpcTarget {}

export interface ConnectOptions {
  /** The server. The default is ITX_URL, and else http://127.0.0.1:7410. */
  url?: string | URL;
  /** The default is ITX_TOKEN. A function is asked for one at each connection. */
  token?: string | (() => string | Promise<string>);
  /** A project's id or slug, a context's id, or "global". The default is ITX_CONTEXT, and else the token's own. */
  context?: string;
  /**
   * How long a function that is an argument can be called. By default it is until the connection ends, and there may
   * be 100,000. With "call" it is until that call returns, unless the call gives a provision, a tail or the like.
   */
  callbacks?: "connection" | "call";
  /** How long a call waits for a lost connection to come back. The default is 15 seconds. */
  offlineMs?: number;
  /** Told each time that the connection is made or lost. Once it is "closed", it stays so. */
  onState?: (state: "connected" | "reconnecting" | "closed", error?: ItxError) => void;
  /** Told when a provision or a tail cannot be made again on a new connection. The default is `console.error`. */
  onError?: (error: ItxError) => void;
}

/**
 * Returns the handle of a context, and starts to connect. Disposing of it closes the connection.
 *
 * A lost connection is made again, with its provisions and its tails. Calls that were in flight fail
 * UNAVAILABLE, and are never sent again.
 */
export function connectItx(options?: ConnectOptions): Itx & Disposable & AsyncDisposable;

/** A tool as the AI SDK takes it. Other loops can use its `name`, `parameters` and `execute`. */
export interface Tool {
  name: string;
  description: string;
  /** The JSON Schema of the arguments. */
  parameters: object;
  /** The same, as a Standard JSON Schema. */
  inputSchema: Any;
  execute(args: Any, options?: { abortSignal?: AbortSignal }): Promise<Any>;
}

/** Returns the tools by which a model finds and calls all of a context, confined to it whatever the token. */
export function toolsOf(itx: Itx): Promise<Record<string, Tool>>;
