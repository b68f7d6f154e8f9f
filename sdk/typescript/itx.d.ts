// The itx handle.
//
// A script is `async (itx) => …`, and a client gets the same handle from `connectItx()`. A handle points at a
// context: a table of capabilities that has a parent. A call such as `itx.slack.chat.post(x)` goes to the entry
// with the longest prefix of its path, in the nearest context that has one. The chain ends in the defaults, so
// each of those can be shadowed. `describe()` lists what there is.
//
// Every call is asynchronous, and calls chain with no `await` between them:
//
//   await itx.streams.get("/orders").append({ type: "placed", payload: { id: 7 } });
//
// Arguments and results may hold JSON, undefined, bigints, dates, bytes, errors, Requests, Responses, handles
// and functions. A function can be called for as long as the script or the connection that passed it lasts.

/** A handle: the kernel, the defaults, and whatever has been provided. */
export interface Itx extends Kernel, Defaults, KnownCaps {}

/**
 * The capabilities that you know a context to have. Add to it:
 *
 *   declare module "itx" { interface KnownCaps { weather: Remote<{ today(city: string): string }> } }
 */
// biome-ignore lint/suspicious/noEmptyInterface: Users merge their own declarations into it.
export interface KnownCaps {}

/** A function or an object as its callers see it. */
export type Remote<T> = T extends (...args: infer Args) => infer Result
  ? (...args: Args) => Promise<Awaited<Result>>
  : { [Name in keyof T]: Remote<T[Name]> };

/** The promise of a handle, which can be used as that handle at once. */
export type Chain<T> = Promise<T> & T;

// biome-ignore lint/suspicious/noExplicitAny: What a capability takes and gives is its own to say.
export type Any = any;

/** What a failed call throws. Tell errors apart by `code`, and then by `details.reason`. */
export interface ItxError extends Error {
  code:
    | "NOT_FOUND" // also for all that lies outside your grant
    | "FORBIDDEN"
    | "BAD_REQUEST"
    | "CONFLICT"
    | "UNAVAILABLE" // the call may or may not have taken effect
    | "LIMIT_EXCEEDED"
    | "TIMEOUT"
    | "CAPABILITY_ERROR" // the capability itself threw
    | "UNAUTHENTICATED"
    | "INTERNAL";
  details?: Record<string, Any>;
}

// ---- The kernel ----

/** The verbs of every handle. They act on the handle's own context, and their names cannot be provided. */
export interface Kernel {
  /** Lists what can be called here, own entries first. If the result has `next`, pass that as `after` for the rest. */
  describe(page?: { after?: string; limit?: number; mounts?: boolean }): Promise<Description>;

  /**
   * Adds an entry, or replaces the one at that path. The capability is one of:
   * - a function, which is called with the arguments;
   * - an object with a `call` method, which gets `call({ path, args })` for every path under it;
   * - any other object, on whose members the rest of the path is followed;
   * - a handle, such as `itx.streams.get("/x")`, which is stored as an alias and runs as you;
   * - an `Address` of stored code, which lasts and runs as you.
   *
   * The first three are live. A script's end removes them. While a client is away, calls to its entries fail
   * UNAVAILABLE, and never reach what they shadow. Clients that provide one path under one `group` share its calls.
   */
  provideCapability(
    provision: At &
      Listing & { capability: Address | object; group?: string; members?: Member[]; ask?: "writes" | "never" },
  ): Chain<Provision>;

  /** Removes this context's entry at exactly that path. An inherited one can only be shadowed or gated. */
  revokeCapability(at: At): Promise<void>;

  /** Makes a call whose path is data. */
  invoke(call: { path: string[]; args: unknown[] }): Promise<Any>;

  /** Returns the handle at a dotted name, such as "slack.chat". */
  capability(name: string): Any;

  /**
   * Makes a child, which inherits everything and can shadow any of it. With `parent`, it inherits from that
   * server instead, or from a worker that has `invoke({ path, args })` and `describe()`.
   */
  extend(options?: Child & { parent?: Server | Address }): Chain<Itx>;

  /** Makes a child that inherits only these paths, such as `[["slack", "chat"]]`. `["streams", "/x"]` shares that stream. */
  narrow(options: Child & { allow: string[][] }): Chain<Itx>;

  /**
   * Denies the calls under a path, here and in all descendants, or holds each until a person approves it.
   * A path that nothing answers is refused, unless `beforeProvided` is set. `revoke()` or `guards.lift` lifts a gate.
   */
  gate(options: At & Gate & Expecting & { beforeProvided?: boolean }): Chain<Provision>;

  /** Starts lookup one level up. It is how a shadow reaches what it hides: `itx.parent.fetch(request)`. */
  parent: Itx;

  projects: Projects;
}

/** A path, dotted or as a list. */
export type At = { name: string } | { path: string[] };

export interface Expecting {
  /** Throws CONFLICT unless this is the id of what is replaced, or "none" and nothing is. */
  ifMatch?: string;
}

/** What `describe` shows of an entry. */
export interface Listing {
  /** A sentence or two for whoever finds it. */
  instructions?: string;
  /** TypeScript declarations. */
  types?: string;
  /** Its `instructions` and `types` count as the entry's own, if those are not given. */
  meta?: object;
}

/**
 * One of all the functions that an entry has. `search` finds it, and it can be called by its name or in camelCase.
 * Guards cover both, and the provider gets the name. What is not listed can be neither called nor gated.
 */
export interface Member {
  name: string;
  instructions?: string;
  /** Its signature, such as "(city: string): Promise<number>". */
  types?: string;
  /** With `ask: "writes"`, confined code needs approval to call a member that is not read-only. */
  readOnly?: boolean;
  /** The JSON Schema of its one argument. A call is checked against it before it is held. */
  schema?: object;
  /** Other dotted names that reach it. */
  spellings?: string[];
}

/** An entry or one of its members. Call it at `path`. */
export interface Hit extends Omit<Entry, "meta" | "group" | "members"> {
  /** A member's name, as its provider wrote it. */
  member?: string;
}

/** Disposing of a provision, as `using` does, revokes it only if it is live. */
export interface Provision extends Disposable, AsyncDisposable {
  /** Removes the entry, unless a newer provision has replaced it. */
  revoke(): Promise<void>;
}

export interface Child {
  /** A repeated name returns the same context. */
  name?: string;
  /** How long it may be idle before it goes, with its data: 7 days if it has no name, and else for ever. */
  idleTtlMs?: number;
}

export interface Description {
  context: string;
  project: string;
  name?: string;
  parent?: string;
  /** The path under which this context's streams lie. */
  base: string;
  capabilities: Entry[];
  guards: Guard[];
  next?: string;
  /** What could not be described, such as a parent whose server is down. */
  warnings?: string[];
}

export interface Entry extends Listing {
  name: string;
  path: string[];
  kind: "live" | "alias" | "loopback" | "env-binding" | "durable-object" | Address["type"];
  /** Absent on own entries, else a context's id or "defaults". */
  from?: string;
  /** Set on live entries. */
  connected?: boolean;
  /** Set on a default whose verbs are for a project's owners. */
  forOwners?: boolean;
  group?: string;
  /** How many members it lists. `types` may have only the first few, and `search` finds the rest. */
  members?: number;
  ask?: "writes" | "never";
}

export interface Gate {
  verdict: "hold" | "deny";
  /** CEL over `args`, such as "args[0].amount > 100". It counts as true if it fails to evaluate. */
  condition?: string;
  timeoutMs?: number;
  /** A gate replaces the context's gate with the same key, and keeps what that one remembers. */
  key?: string;
  /** The emails or groups of those who may decide. */
  approvers?: string[];
  /** Only a call that would take the count of calls, or the sum of a CEL expression, past `max` within `windowMs`. */
  limit?: { max: number; sum?: string; windowMs: number };
  /** Only once one of these paths has been called. */
  after?: string[][];
  /** Keeps a history for each child of the context, and not one for all. */
  per?: "child";
}

/** Changing a guard takes at least the access of whoever set it. */
export interface Guards {
  /** The guards that calls from here pass, own ones first, with what each remembers. */
  list(): Promise<Guard[]>;
  lift(idOrKey: string): Promise<void>;
  /** Makes a gate forget the calls that it has seen. */
  reset(idOrKey: string, options?: { child?: string }): Promise<void>;
  /** Replaces the paths that this context inherits. */
  setAllow(allow: string[][]): Promise<void>;
}

export interface Guard extends Partial<Gate> {
  id: string;
  kind: "gate" | "narrow";
  from?: string;
  path?: string[];
  allow?: string[][];
  /** In `guards.list`: how much of the limit is used, and whether a path of `after` has been called. */
  used?: number;
  triggered?: boolean;
  children?: { child: string; used?: number; triggered?: boolean }[];
}

/** Every `list` takes these. `after` is the id or the path of the last item of the page before. */
export interface Page {
  limit?: number;
  after?: string;
}

export interface Projects {
  get(idOrSlug: string): Chain<Itx>;
  list(page?: Page): Promise<Project[]>;
  /** For an admin. */
  create(options: { slug: string }): Chain<Itx>;
  /** For an admin. */
  delete(idOrSlug: string): Promise<void>;
}

export interface Project {
  id: string;
  slug: string;
  createdAt: string;
}

// ---- The defaults ----

/** What every chain ends in. Those marked "owners" need a member in person, or a script that one is running. */
export interface Defaults {
  guards: Guards;
  /**
   * Makes an HTTP request; a script's bare `fetch` is this too. In a header, the text `getSecret("/secrets/x")`
   * or `getSecret("/secrets/x", { field: "a.b" })` stands for a secret. It is filled in as the request leaves,
   * and scrubbed from the response. A refusal is FORBIDDEN, and `details.reason` says why.
   */
  fetch(input: string | URL | Request, init?: RequestInit): Promise<Response>;
  streams: Streams;
  runs: Runs;
  contexts: Contexts;
  /** Finds capabilities, tools and operations by the words in their names, instructions and types. Best first. */
  search(query: string, options?: { limit?: number }): Promise<Hit[]>;
  mcp: Mcp;
  openapi: OpenApi;
  remote: Remotes;
  repos: Repos;
  /** Extensions share the project's. An agent and confined code each have their own. */
  workspace: Workspace;
  /** The project's own code: the default export of worker.ts in its `config` repo, as it was last pushed. */
  worker: Any;
  agents: Agents;
  ai: Ai;
  /** Not for confined code. */
  budgets: Budgets;
  /** Owners. */
  channels: Channels;
  /** Owners. */
  expose: Expose;
  /** Owners. Returns a link that opens one capability's `fetch`: for an hour by default. */
  shareUrl(options: At & { ttlSeconds?: number }): Promise<string>;
  /** Owners. */
  secrets: Secrets;
  /** Owners. */
  hooks: Hooks;
  /** Owners. */
  egress: Egress;
  /** Owners and approvers. */
  approvals: Approvals;
  /** Owners. */
  tokens: Tokens;
  people: People;
  /** Owners. */
  admin: Admin;
}

// ---- Streams: append-only journals of events ----

export interface Streams {
  /** "/x" is a path in the project, "x" one under this context's base, and "slug:/x" one of another project. */
  get(ref: string | { namespace?: string; path: string }): Chain<Stream>;
  list(options?: Page & { prefix?: string }): Promise<StreamInfo[]>;
}

export interface StreamInfo {
  path: string;
  headOffset: number;
  createdAt: string;
  maxAgeMs?: number;
}

/** A stream exists from its first append. */
export interface Stream {
  /** Appends all of the events or none, and returns once they are durable. */
  append(...events: EventInput[]): Promise<Event[]>;
  /** Returns the offset of the last event, or 0. */
  headOffset(): Promise<number>;
  /** Returns a page: 1,000 events by default. */
  getEvents(options?: Selection & { beforeOffset?: number; limit?: number }): Promise<Event[]>;
  /** Returns the first event that matches, or fails TIMEOUT. Without `afterOffset`, only a new one counts. */
  waitForEvent(options: Selection & { timeoutMs: number }): Promise<Event>;
  /** Calls back with the history and then each new batch, one call at a time, until it is disposed of or throws. */
  tail(
    options: Selection & { fromNow?: boolean },
    onEvents: (events: Event[], signals: Signal[]) => unknown,
  ): Promise<Feed>;
  /** Reaches current tails only, and is never stored. */
  signal(signal: { type: string; payload?: unknown }): Promise<void>;

  /** Delivers events in order and at least once, whether or not you stay. A webhook's new key is shown once. */
  subscribe(options: SubscriptionInput): Promise<Subscription & { signingSecret?: string }>;
  unsubscribe(key: string): Promise<void>;
  subscriptions(): Promise<Subscription[]>;
  /** Starts a halted subscription again. */
  resume(key: string): Promise<void>;
  seek(key: string, afterOffset: number): Promise<void>;
  /** Returns the next batch of a subscription with `pull`. It comes again until its receipt is acknowledged. */
  pull(key: string, options?: { limit?: number; waitMs?: number }): Promise<{ events: Event[]; receipt?: string }>;
  ack(key: string, receipt: string): Promise<void>;

  /** Appends an event later. `cron` is in UTC, unless it starts with "CRON_TZ=Zone ". */
  schedule(
    options: { key: string; event: EventInput } & ({ at: string | Date } | { afterMs: number } | { cron: string }),
  ): Promise<Schedule>;
  unschedule(key: string): Promise<void>;
  schedules(): Promise<Schedule[]>;
  /** Erases the events before an offset. Offsets are never used again. */
  trim(options: { beforeOffset: number }): Promise<{ erased: number }>;
  /** Erases the stream with its subscriptions and schedules. */
  delete(): Promise<void>;
  /** Erases each event at this age, once every subscription has delivered it. 0 keeps events for ever. */
  setRetention(options: { maxAgeMs: number }): Promise<void>;
}

/** Something that calls back until it is disposed of. */
export interface Feed extends Disposable, AsyncDisposable {
  dispose(): Promise<void>;
}

export interface EventInput {
  type: string;
  /** Any JSON. */
  payload?: unknown;
  metadata?: object;
  /** The same key with the same body returns the first event. With another body it is a CONFLICT. */
  idempotencyKey?: string;
  /** Where the event must land, or else the batch is a CONFLICT. */
  offset?: number;
}

export interface Event {
  /** Counts from 1. An event that is erased leaves a gap. */
  offset: number;
  createdAt: string;
  path: string;
  type: string;
  payload?: Any;
  metadata?: Record<string, Any>;
  idempotencyKey?: string;
  source: Source;
}

export interface Signal {
  type: string;
  payload?: Any;
  source: Source;
}

/** Who did something. Only the platform writes it. */
export interface Source {
  kind: "platform" | "admin" | "member" | "confined" | "approver" | "chat";
  tokenId?: string;
  context?: string;
  executionId?: string;
  /** The email of the person whose token it was. */
  person?: string;
  /** The path of the agent whose script it was. */
  agent?: string;
  trail?: number[];
  copiedFrom?: { namespace: string; path: string; offset: number; type: string; createdAt: string; via?: string[] };
}

export interface Selection {
  afterOffset?: number;
  /** Exact types, or prefixes that end in "*". */
  eventTypes?: string[];
}

export type Receiver =
  | { capability: string[] } // is called with `{ events }`
  | { stream: string } // gets a copy of each event, exactly once
  | { webhook: string; secret?: string } // gets `{ events }` by POST, signed as Standard Webhooks specifies
  | { run: string } // a script that runs once for each event, which it gets as `vars.event`
  | { agent: string } // the path of an agent that gets each event as a message, once
  | { pull: true };

export interface SubscriptionInput {
  key: string;
  receiver: Receiver;
  eventTypes?: string[];
  /** CEL over `event`, `payload` and `metadata`. */
  condition?: string;
  /** "now" by default. */
  start?: "beginning" | "now" | { afterOffset: number };
  /** The attempts at one batch before it halts: 10 by default. */
  maxAttempts?: number;
  /** Skips an event that keeps failing. The subscription halts after five in a row. */
  skipPoison?: boolean;
  batchSize?: number;
}

export interface Subscription extends Omit<SubscriptionInput, "start"> {
  state: "active" | "retrying" | "waiting" | "halted";
  cursor: number;
  lag: number;
  attempts: number;
  lastError?: string;
  /** How many events were skipped, and how many of those since the last delivery. */
  skipped?: number;
  skippedInARow?: number;
}

export interface Schedule {
  key: string;
  event: EventInput;
  cron?: string;
  nextAt: string;
  /** The size of the event's payload and metadata, where a long list leaves them out. */
  omittedBytes?: number;
}

// ---- Contexts, here and elsewhere ----

/** This context's descendants, and its own state. */
export interface Contexts extends Processed<ContextState> {
  get(idOrName: string): Chain<Itx>;
  list(page?: Page): Promise<ContextInfo[]>;
  /** Deletes a context with its descendants and their data. */
  delete(idOrName: string): Promise<void>;
}

/** The state that a journal folds to. */
export interface Processed<Live, State = Live> {
  liveState: {
    get(): Promise<Live>;
    /** Calls back with the state now, and after each change. */
    subscribe(onState: (state: Live) => unknown): Promise<Feed>;
  };
  processor: {
    snapshot(): Promise<{ offset: number; state: State }>;
    waitUntilProcessed(options: { offset: number; timeoutMs?: number }): Promise<void>;
  };
}

/** A context's own entries and guards. */
export type ContextState = Pick<Description, "context" | "base" | "capabilities" | "guards">;

export interface ContextInfo {
  id: string;
  name?: string;
  parent: string;
  base: string;
  createdAt: string;
  idleTtlMs?: number;
}

export interface Mcp {
  /**
   * Makes an MCP server's tools a capability: `itx.NAME.TOOL(args)`. A tool returns its structured content, or else
   * its text as a string, even if that is JSON, or else `{ content }`. It throws if it fails. There are also listTools,
   * listResources, listResourceTemplates, readResource, listPrompts and getPrompt. Headers may name secrets.
   */
  mount(options: At & Listing & Expecting & McpOptions): Chain<Provision>;
}

export interface McpOptions {
  url: string;
  headers?: Server["headers"];
  /** Owners. The server has a sign-in. Until someone has signed in, a call throws with a link in `details.connectUrl`. */
  oauth?: true | OAuthClient;
  /** With "writes", the default, confined code waits for approval before it calls a tool that is not read-only. */
  ask?: "writes" | "never";
}

export interface OpenApi {
  /**
   * Makes an HTTP API a capability: `itx.NAME.OPERATION({ path?, query?, headers?, cookies?, body? })`, by the
   * operationId as written or in camelCase. It returns the decoded body, and throws on a status of 400 or more,
   * with `details.status`. A second argument `{ response: true }` gives the Response instead.
   */
  mount(
    options: At & Listing & Expecting & ({ spec: object | string } | { specUrl: string }) & ApiOptions,
  ): Chain<Provision>;
}

export interface ApiOptions {
  /** In place of the document's servers. It and the headers may name secrets. */
  baseUrl?: string;
  headers?: Server["headers"];
  /** The path of a secret, which is sent as the document's security schemes say; or a path for each scheme. */
  secret?: string | Record<string, string>;
  /** With "writes", the default, confined code waits for approval before any operation but a GET or a HEAD. */
  ask?: "writes" | "never";
  /** Such as "Idempotency-Key": the server honours it, so a run sends one, and may repeat a call that a crash cut short. */
  idempotencyHeader?: string;
  serverVariables?: Record<string, string>;
  /** If false, arguments are not checked against the document's schemas. */
  validate?: boolean;
}

export interface Remotes {
  /** Makes a server's main object a capability, until it is revoked. Its requests go through `fetch`. */
  mount(options: At & Listing & Server): Chain<Provision>;
}

/** A Cap'n Web server, such as another itx at "wss://HOST/api/itx/REF". Its headers may name secrets. */
export interface Server {
  url: string;
  headers?: Record<string, string> | [string, string][];
}

// ---- Repos and files ----

/** Git repos. Each belongs to the context that made it, and a project has "config" from the start. */
export interface Repos {
  /** Takes a slug or an id. `namespace` is another project, or a context's id. */
  get(ref: string | { namespace?: string; slug: string }): Chain<Repo>;
  create(options: { slug: string }): Chain<Repo>;
  list(page?: Page): Promise<{ id: string; slug: string; context: string; createdAt?: string }[]>;
  delete(slugOrId: string): Promise<void>;
  /** Removes for good the commits and files that no branch or tag reaches. */
  prune(slugOrId: string): Promise<{ objects: number; freedBytes: number }>;
}

/** `commit` is a full hash, a branch or a tag: the default branch if it is left out. */
export interface Repo {
  /** Commits on top of the branch's head, whatever that is by then. With `parent`, any other head is a CONFLICT. */
  commitFiles(options: {
    message: string;
    changes: { path: string; content?: string | Uint8Array; delete?: true }[];
    branch?: string;
    parent?: string;
    author?: Author;
  }): Promise<{ commit: string }>;
  readFile(options: { path: string; commit?: string; encoding: "bytes" }): Promise<Uint8Array>;
  readFile(options: { path: string; commit?: string }): Promise<string>;
  listFiles(options?: { commit?: string }): Promise<string[]>;
  /** Latest first: 100 by default. */
  log(options?: {
    commit?: string;
    limit?: number;
  }): Promise<{ commit: string; message: string; author: Author; date: string; parents: string[] }[]>;
  /** Git clones from `gitPath` on the server, and `stream` has an event for each push. */
  info(): Promise<{
    id: string;
    slug: string;
    gitPath: string;
    stream: string;
    storedBytes: number;
    defaultBranch: string;
    branches: Record<string, string>;
    tags: Record<string, string>;
  }>;
}

export interface Author {
  name: string;
  email: string;
}

/** Files that last. "a/b" and "/a/b" are one path. `dir` names a checkout, and may be left out if there is only one. */
export interface Workspace {
  readFile(path: string, options: { encoding: "bytes" }): Promise<Uint8Array>;
  readFile(path: string): Promise<string>;
  writeFile(path: string, content: string | Uint8Array): Promise<void>;
  /** Replaces text that occurs exactly once, unless `replaceAll` is set. */
  edit(options: {
    path: string;
    oldString: string;
    newString: string;
    replaceAll?: boolean;
  }): Promise<{ replacements: number }>;
  deleteFile(path: string, options?: { recursive?: boolean }): Promise<void>;
  /** Returns the paths that match, in order: "**" matches all. */
  glob(pattern: string): Promise<string[]>;

  /** Checks out the head of a branch of a repo of the project, or of a URL. `dir` is its name by default. */
  gitClone(
    options: ({ repo: string } | ({ url: string } & GitCredentials)) & { dir?: string; branch?: string },
  ): Promise<Checkout>;
  /** `ahead` counts the commits that are not pushed. */
  gitStatus(options?: {
    dir?: string;
  }): Promise<Checkout & { ahead: number; staged: FileChange[]; unstaged: FileChange[] }>;
  /** Stages files, folders or patterns within the checkout: all by default. Returns the paths that it staged. */
  gitAdd(options?: { dir?: string; paths?: string[] }): Promise<string[]>;
  gitCommit(options: { message: string; dir?: string; author?: Author }): Promise<{ commit: string }>;
  /** Puts your commits and changes on top of the remote's. A file that both changed is a CONFLICT without `prefer`. */
  gitPull(options?: { dir?: string; prefer?: "local" | "remote" } & GitCredentials): Promise<Checkout>;
  /** A CONFLICT if the remote has moved. With `branch`, the checkout follows that one from then on. */
  gitPush(options?: { dir?: string; branch?: string; force?: boolean } & GitCredentials): Promise<Checkout>;
}

/** Such as `{ password: 'getSecret("/secrets/github")' }`. A checkout remembers those that name secrets. */
export interface GitCredentials {
  username?: string;
  password?: string;
  headers?: Record<string, string>;
}

export interface Checkout {
  dir: string;
  branch: string;
  commit?: string;
}

export interface FileChange {
  path: string;
  change: "added" | "modified" | "deleted";
}

// ---- Stored code ----

/**
 * Code that stays. A worker exports a class that extends `WorkerEntrypoint` of "cloudflare:workers", and a
 * stateful object one that extends `DurableObject`, with SQLite in `this.ctx.storage`. Callers call its methods.
 * `await this.env.ITX.get()` is the handle of the context that has it. An object's state is kept by that context
 * and its path, and outlasts a change of source.
 */
export type Address =
  | { type: "dynamic-worker"; source: CodeSource; entrypoint?: string; props?: object }
  | { type: "dynamic-durable-object"; source: CodeSource; className: string };

/** TypeScript, JavaScript and JSON. `commit` is a hash, or "latest". */
export type CodeSource = { bundle?: { minify?: boolean; externals?: string[] } } & (
  | { type: "inline"; mainModule: string; modules: Record<string, string> }
  | { type: "repo"; repo: string; commit: string; path: string }
);

export interface Expose {
  /** Serves a capability's `fetch(request)` on an origin of its own. It takes a member's token unless it is public. */
  (options: At & { public?: boolean }): Promise<{ url: string }>;
  list(page?: Page): Promise<{ name: string; path: string[]; public?: boolean; url: string; id: string }[]>;
  /** Stops serving it, and ends the links to it. */
  revoke(at: At): Promise<void>;
}

// ---- Agents, models and channels ----

/** What an agent's own context has as well. `allow` hides none of these, nor `workspace` or `search`. */
export interface AgentItx extends Itx {
  agent: Agent;
  /** Says something at once, without ending the turn. */
  sendMessage(text: string): Promise<void>;
  stream: Stream;
}

export interface Agents extends Processed<AgentDatabase> {
  /** "/agents/x" is a path in the project. "x" is the same there, and within an agent is one below it. */
  get(path: string): Chain<Agent>;
  list(options?: Page & { prefix?: string }): Promise<AgentCatalogRecord[]>;
  /** Changes every agent that was made with `{ template: name }` too. It is not for confined code. */
  setTemplate(name: string, config: Omit<AgentConfig, "template">): Promise<void>;
  templates(options?: Page): Promise<{ name: string; context: string; config: AgentConfig; version: number }[]>;
  deleteTemplate(name: string): Promise<void>;
}

/** A stream, a confined context and a model that acts by writing scripts. */
export interface Agent extends Processed<{ runtimeChange: AgentRuntimeTransition }, Record<string, Any>> {
  /** A second time is a CONFLICT. */
  create(config?: AgentConfig): Promise<void>;
  /** Changes the fields that are given. Like `resume` and `delete`, it is not for the agent itself. */
  configure(config: AgentConfig): Promise<void>;
  /** Removes it, with its data and the agents below it. Its path can be used again. */
  delete(): Promise<void>;
  info(): Promise<AgentInfo>;
  /** Returns once the message is durable. It waits its turn, unless `interrupt` stops what is under way. */
  message(text: string, options?: MessageOptions & { afterMs?: number }): Promise<void>;
  /** Returns the answer. It waits 10 minutes by default. */
  ask(text: string, options?: MessageOptions & { timeoutMs?: number; schema?: undefined }): Promise<string>;
  /** Returns an answer that fits a JSON Schema. */
  ask<T = Any>(text: string, options: MessageOptions & { timeoutMs?: number; schema: object }): Promise<T>;
  /** Ends its turn, and cancels its waiting scripts. Its timers stay. */
  stop(): Promise<void>;
  /** The messages that it will be given later, soonest first. */
  timers(): Promise<{ id: string; at: string; text?: string }[]>;
  cancelTimer(id: string): Promise<void>;
  /** Makes an agent that has this conversation up to an offset, and none of its runs, timers or data. */
  fork(options: { path: string; atOffset?: number; config?: AgentConfig }): Promise<AgentInfo>;
  /** The data of an attachment that it was given. Its events and its prompt have the id. */
  attachment(id: string): Promise<Uint8Array>;
  /** Also takes "events.iterate.com/agent/summary-updated", with fields of a summary. Null clears one. */
  append: Stream["append"];
  sendMessage(text: string): Promise<void>;
  /** Counts its limits afresh, and lets it go on if it was paused. */
  resume(): Promise<void>;
  stream: Stream;
  context: AgentItx;
}

/** An image, a PDF or a text file. Of any other, a model is told that there was one. */
export interface Attachment {
  name?: string;
  mediaType: string;
  data: Uint8Array;
}

export interface MessageOptions {
  attachments?: Attachment[];
  interrupt?: boolean;
  idempotencyKey?: string;
}

export interface AgentConfig {
  /** The template that supplies what is absent here, now and whenever it changes. */
  template?: string;
  instructions?: string;
  model?: string;
  /** All that it inherits, such as `[["fetch"], ["slack", "chat"]]`. Without it, everything. */
  allow?: string[][];
  /** Another of the operator's providers than "ai". */
  binding?: string;
  /** These two pause it, and cover the agents that it spawns: 50 and 10 million by default. */
  maxAutonomousTurns?: number;
  tokenBudget?: number;
  contextTokens?: number;
  debounceMs?: number;
  scriptTimeoutMs?: number;
}

export interface AgentInfo {
  path: string;
  context: string;
  config: AgentConfig;
  summary: AgentSummary;
  runtime: AgentRuntime;
  /** Since it was last resumed, and ever. Both count the agents that it spawned. */
  spent: { autonomousTurns: number; tokens: number; usd?: number };
  total: Cost;
  paused?: { reason: "autonomous-turns" | "token-budget" | "budget"; agent?: string; message: string };
  waitingRuns?: { executionId: string; approvals?: string[] }[];
}

export interface AgentSummary {
  /** At most 120 characters; `description` may have 600, and `activity` 240. */
  title?: string;
  description?: string;
  activity?: string;
  waitingFor?: "user_input" | "external_event" | "timer";
  /** The ids of the approvals that its scripts wait for. */
  approvals?: string[];
  pinned: boolean;
}

export interface AgentCatalogRecord {
  path: string;
  summary: AgentSummary;
  timestamps: { createdAt: string; lastWorkAt: string; summaryUpdatedAt?: string; activityUpdatedAt?: string };
}

export interface AgentDatabase {
  birthCertificate: object | null;
  agents: Record<string, AgentCatalogRecord>;
  waitingForSinceOffsets: Record<string, number>;
}

export interface AgentRuntime {
  triggers: { pending: number; runnable: number };
  llmRequests: { scheduled: number; requested: number; started: number };
  runningScripts: number;
}

export interface AgentRuntimeTransition {
  runtime: AgentRuntime;
  sinceOffset: number;
  since: string;
}

/** The operator's language model. */
export interface Ai {
  chat(request: {
    messages: { role: "system" | "user" | "assistant"; content: string; attachments?: Attachment[] }[];
    model?: string;
    maxTokens?: number;
    temperature?: number;
    /** A JSON Schema that the reply must fit. It is then also given as `value`. */
    schema?: object;
  }): Promise<{
    text: string;
    value?: Any;
    finishReason: "stop" | "length" | "refusal" | "content_filter" | "empty";
    model: string;
    usage: {
      inputTokens: number;
      outputTokens: number;
      cachedTokens?: number;
      cacheWriteTokens?: number;
      usd?: number;
    };
  }>;
}

/** What a context and its descendants may spend on models. `context` is an id or a name, and by default this one. */
export interface Budgets {
  set(options: { context?: string; tokens?: number; usd?: number; windowMs: number }): Promise<Budget>;
  /** Those at and below this context that were set, and the default ones that have been used. */
  list(options?: Page): Promise<Budget[]>;
  remove(options?: { context?: string }): Promise<void>;
  /** What has ever been spent. */
  cost(options?: { context?: string }): Promise<Cost>;
}

export interface Budget {
  context: string;
  tokens?: number;
  usd?: number;
  windowMs: number;
  /** No one set it: it is the one that every confined root has. */
  default?: boolean;
  /** Within the last window, and ever. */
  spent: Cost;
  total: Cost;
}

export interface Cost {
  tokens: number;
  /** For the models that the operator gave a price. */
  usd: number;
}

/** Each thread of a connection gets an agent, whose answers go back to it. */
export interface Channels {
  connect(channel: ChannelInput): Promise<Channel>;
  list(page?: Page): Promise<Channel[]>;
  disconnect(name: string): Promise<void>;
}

export interface ChannelInput {
  kind: "slack" | "telegram" | "email";
  name: string;
  /** Each is a secret's path, or its text, which is then stored as a secret. */
  secrets: { botToken?: string; signingSecret?: string; secretToken?: string; smtpPassword?: string };
  /** User ids, or addresses and "*@DOMAIN". "*" is anyone, and an empty list no one. */
  allowSenders: string[];
  agent: AgentConfig & { allow: string[][] };
  apiUrl?: string;
  smtp?: { url: string; from: string; username?: string };
}

export interface Channel extends ChannelInput {
  hookUrl: string;
  context: string;
}

// ---- What may leave, and who decides ----

/** Secrets are written, and never read. */
export interface Secrets {
  set(secret: {
    /** Such as "/secrets/stripe". "~/x" is this context's own, and `getSecret("~/x")` finds the nearest. */
    path: string;
    /** With `refresh` it is the first access token, and may be left out; with `refresh.grant`, the private key or key file. */
    material?: string | object;
    /** Where it may be sent, such as "https://api.stripe.com". It is required, unless `verifyOnly` is set. */
    origins?: string[];
    /** It only verifies webhooks, and is sent nowhere. */
    verifyOnly?: boolean;
    /** It signs requests whose Authorization header is its placeholder. Material: `{ accessKeyId, secretAccessKey, sessionToken? }`. */
    aws?: Secret["aws"];
    /** The ids of the contexts whose confined code may name it. */
    sharedWith?: string[];
    /** The fields of the material that are no secret, such as a user's name. They are not scrubbed from replies. */
    publicFields?: string[];
    /** Only headers by default. */
    places?: Secret["places"];
    refresh?: Refresh;
    /** Throws CONFLICT unless this is the `revision` of the secret at the path, or "none" and there is none. */
    ifMatch?: string;
  }): Promise<Secret>;
  /**
   * Gives a link at which a person signs in to an OAuth provider, whose tokens become the secret. Until then, a call
   * that needs it throws FORBIDDEN, with `details.reason` "not-connected" and a link in `details.connectUrl`.
   */
  connect(account: {
    path: string;
    origins: string[];
    oauth: OAuthClient & { clientId: string; issuer?: string; authorizeUrl?: string; tokenUrl?: string };
    sharedWith?: string[];
    places?: Secret["places"];
    /** How long the link lasts: an hour by default. */
    ttlSeconds?: number;
    ifMatch?: string;
  }): Promise<{ url: string; expiresAt: string; redirectUri: string }>;
  /** With `all`, those of every context too, and `after` is an `absolutePath`. */
  list(page?: Page & { all?: boolean }): Promise<Secret[]>;
  delete(path: string): Promise<void>;
}

export interface Secret {
  path: string;
  origins: string[];
  sharedWith: string[];
  places: ("headers" | "path" | "query" | "body")[];
  refresh?: Omit<Refresh, "refreshToken" | "expiresIn">;
  /** Set if a person connects it, by a link. */
  account?: {
    connected: boolean;
    authorizeUrl: string;
    scopes: string[];
    params?: Record<string, string>;
    perContext?: boolean;
    namesIssuer?: boolean;
    copiedFrom?: string;
    onConnect?: string[];
  };
  /** Each is read from the request's host by default. */
  aws?: { region?: string; service?: string };
  context?: string;
  absolutePath?: string;
  publicFields?: string[];
  /** In `list`. The revision changes when it is set or connected. `hasFields` says that the material is an object. */
  revision?: string;
  hasFields?: boolean;
  updatedAt: string;
  useCount: number;
  lastUsedAt?: string;
}

export interface OAuthClient {
  clientId?: string;
  /** A secret's path, or the text, which is then sealed with the tokens. */
  clientSecret?: string;
  /** A key in PEM, which signs in place of `clientSecret`. */
  privateKey?: string;
  clientAuth?: "basic" | "body";
  scopes?: string[];
  /** More parameters of the authorization request. `audience` and `resource` go in token requests too. */
  params?: Record<string, string>;
  tokenParams?: Record<string, string>;
  /** Each context below this one connects an account of its own. */
  perContext?: boolean;
}

/** Webhooks of other services. Each delivery that is signed with the secret becomes one event, of the type "NAME/KIND". */
export interface Hooks {
  create(hook: Pick<Hook, "name" | "stream" | "verify">): Promise<Hook>;
  list(page?: Page): Promise<Hook[]>;
  delete(name: string): Promise<void>;
}

export interface Hook {
  name: string;
  stream: string;
  /** `secret` is a secret's path, or the text, which is then stored as a secret. `header` is for "hmac". */
  verify: { scheme: "stripe" | "github" | "slack" | "standard" | "hmac"; secret: string; header?: string };
  url: string;
  createdAt: string;
}

/** How an OAuth access token is renewed: by the refresh token, or without one by client credentials or `grant`. */
export interface Refresh {
  /** These two are required, unless the material is a service account's key file. */
  tokenUrl?: string;
  clientId?: string;
  /** The material is a private key that signs each token request. "jwt-bearer" is for Google's service accounts. */
  grant?: "jwt-bearer" | "github-app";
  /** The user that a "jwt-bearer" grant acts for. */
  subject?: string;
  issuer?: string;
  /** More parameters of the token request, such as `audience`. */
  params?: Record<string, string>;
  /** The seconds that the first access token has left. Without it, that token is replaced when it is first used. */
  expiresIn?: number;
  /** The path of a secret. */
  clientSecret?: string;
  refreshToken?: string;
  scopes?: string[];
  clientAuth?: "basic" | "body";
}

/** The first rule that matches a request decides. One that matches none is allowed, but confined code must ask. */
export interface Egress {
  setRules(rules: Rule[]): Promise<Rule[]>;
  getRules(): Promise<Rule[]>;
}

export interface Rule {
  key: string;
  match: { hosts?: string[]; methods?: string[]; pathPrefix?: string; secrets?: string[] };
  verdict: "allow" | "deny" | "hold";
  /** How long a held request waits: 24 hours by default. */
  timeoutMs?: number;
  /** Emails or groups. Only they may decide what the rule holds. */
  approvers?: string[];
  /** The server makes a request once for each value of this header, so a resumed run may repeat one that has it. */
  idempotencyHeader?: string;
}

/** The calls that wait for a person. An approval releases exactly the call that it shows, at most once. */
export interface Approvals {
  list(options?: Page & { state?: Approval["state"] }): Promise<Approval[]>;
  get(id: string): Promise<Approval>;
  decide(decision: {
    id: string;
    verdict: "approve" | "reject";
    reason?: string;
    /** Makes a permission for calls like this one, if it is held by default. Owners only. */
    remember?: boolean;
    /** Whom that covers. By default, the channel or template that the agent came from, or else its context. */
    scope?: "context" | "project";
  }): Promise<Approval>;
  /** Takes back a held call, which is then never made. For whoever asked, and for owners. */
  withdraw(id: string): Promise<Approval>;
  /** Makes the approved calls that a restore has paused, or one of them, and returns their ids. */
  resume(id?: string): Promise<string[]>;
  /** Lets confined code in a context, this one by default, do something without asking. It overrides no gate or rule. */
  permit(
    permission: { context?: string; channel?: string; template?: string } & (
      | { host: string /** Beside GET and HEAD. "*" is all. */; methods?: string[] }
      | { path: string[] }
    ),
  ): Promise<Permission>;
  permissions(): Promise<Permission[]>;
  forget(id: string): Promise<void>;
  /** Sends each held call through one of the `channels`. The same key replaces a notifier. */
  notify(notifier: Omit<Notifier, "context"> & { context?: string }): Promise<Notifier>;
  notifiers(): Promise<Notifier[]>;
  unnotify(key: string): Promise<void>;
}

export interface Notifier {
  key: string;
  /** The connection's name. */
  connection: string;
  /** A Slack channel's or user's id, a Telegram chat's id, or an email. Without it, each person who may decide. */
  to?: string;
  /** The context whose calls it sends, with those of its descendants. By default, the handle's. */
  context: string;
}

export interface Permission {
  id: string;
  context: string;
  channel?: string;
  template?: string;
  host?: string;
  methods?: string[];
  path?: string[];
  createdAt: string;
  createdBy?: Source;
}

export interface Approval {
  id: string;
  state: "pending" | "approved" | "rejected" | "expired" | "withdrawn";
  call:
    | {
        method: string;
        url: string;
        headers?: { name: string; value: string }[];
        body?: string;
        bodyBase64?: string;
        secrets?: string[];
      }
    | { context: string; path: string[]; args: Any[] };
  context: string;
  contextName?: string;
  /** The names of the contexts above that one, such as a customer's, outermost first. Confined code sees none. */
  ancestorNames?: string[];
  /** Who first asked, whatever mount carried the call. */
  requestedBy: Source;
  /** No one has decided about such calls by confined code. `remember` can. */
  byDefault?: boolean;
  /** The permission that `remember` would make. Only owners see it. */
  rememberAs?: Omit<Permission, "id" | "createdAt" | "createdBy">;
  reasons?: string[];
  /** The emails and groups that may decide it, if its rule or gates name any. */
  approvers?: string[];
  /** Its address in the console. */
  url?: string;
  /** In the reply to a decision that came too late. `decision.by` says whose stands. */
  alreadyDecided?: boolean;
  paused?: boolean;
  rule?: string;
  gates?: string[];
  createdAt: string;
  expiresAt: string;
  decision?: {
    verdict: "approve" | "reject" | "withdraw";
    reason?: string;
    by?: Source;
    at: string;
    permissionId?: string;
  };
  outcome?: {
    kind: "completed" | "failed" | "unknown";
    status?: number;
    body?: string;
    result?: Any;
    omitted?: boolean;
    error?: Pick<ItxError, "code" | "message" | "details">;
  };
}

export interface Tokens {
  /** Makes a member's token, one confined to `context`, an approver's, a person's or a chat's. It is shown only here. */
  create(options?: {
    name?: string;
    /** An approver is limited to this context's subtree, and by default to that of the handle. */
    context?: string;
    role?: "approver" | "chat";
    /** A member's or an approver's token ends no later than its maker. */
    ttlSeconds?: number;
    /** At "global": the projects that it is a member of. */
    projects?: string[];
    /** The email of one of the project's people. The token has their role, and ends when they are removed. */
    person?: string;
    /** For a chat token: its agent, the origins whose pages may use it (any by default), and its messages a minute (20). */
    agent?: string;
    origins?: string[];
    ratePerMinute?: number;
  }): Promise<{ id: string; token: string; context?: string; expiresAt?: string }>;
  /** With `expired`, lists those that have expired and can still be revoked. */
  list(page?: Page & { expired?: boolean }): Promise<Token[]>;
  /** Says what a token, or a person by their id, made and installed. */
  get(id: string): Promise<TokenDetails>;
  /** Ends a token, with the tokens and links that it made. What a confined one installed stops. */
  revoke(id: string, options?: RevokeOptions): Promise<void>;
}

export interface RevokeOptions {
  /** Also removes what a member installed. */
  installed?: boolean;
  /** The caller takes over the tokens and links that it made. */
  keepTokens?: boolean;
}

export interface Token {
  id: string;
  name?: string;
  kind: "member" | "confined" | "approver" | "chat";
  projects: string[];
  context?: string;
  createdAt: string;
  expiresAt?: string;
  /** The id of the token or the person that made it. Absent for the admin. */
  maker?: string;
  person?: string;
  /** The path of the only MCP URL that takes it, if a client got it by OAuth. */
  resource?: string;
  agent?: string;
  origins?: string[];
  ratePerMinute?: number;
}

export interface TokenDetails {
  token?: Token;
  /** What would end with it. */
  made: { tokens: number; links: number };
  installed: {
    kind: "capability" | "subscription" | "schedule" | "person";
    name: string;
    context?: string;
    stream?: string;
  }[];
}

/** Who may sign in to the project. */
export interface People {
  /** Gives a person or a group a role, in place of any that they have. `context` limits an approver to a subtree. */
  add(
    who: { email: string } | { group: string },
    options: { role: "member" | "approver"; context?: string; slackId?: string; telegramId?: string },
  ): Promise<Person>;
  list(page?: Page): Promise<Person[]>;
  /** Ends their sessions and tokens. */
  remove(emailOrGroup: string, options?: RevokeOptions): Promise<void>;
}

export interface Person {
  id: string;
  email?: string;
  group?: string;
  role: "member" | "approver";
  context?: string;
  slackId?: string;
  telegramId?: string;
  /** Their groups at their last sign-in. */
  groups: string[];
  /** The group that let them in, if they were not added by email. */
  via?: string;
  addedAt: string;
}

/** The project's own settings. */
export interface Admin {
  info(): Promise<{ project: Project; settings: Settings; version: string }>;
  configure(settings: Settings): Promise<Settings>;
  /** Erases the settled runs, the settled approvals, the logs and the usage events that are older than this. */
  eraseHistory(options: { olderThanMs: number }): Promise<void>;
  /** Deletes all that the stateful object at a path of this context has stored. */
  deleteObjectState(at: At): Promise<void>;
  /** Counts the calls of each capability, by period, over 24 hours by default. */
  usage(options?: { hours?: number }): Promise<{ since: string; until: string; periodMs: number; usage: Usage[] }>;
  /** Makes the project match a set-up: an itx.yaml as JSON, with no variables and no names of files. */
  apply(options: {
    setup: Record<string, Any>;
    /** The material of the set-up's secrets, by the names in their `env`. */
    environment?: Record<string, string>;
    dryRun?: boolean;
    /** Also removes what an earlier apply made and the set-up no longer has. */
    prune?: boolean;
    /** The `at` of each change that may delete data. */
    confirm?: string[];
  }): Promise<{ changes: SetupChange[]; notes: string[] }>;
  /** Returns a set-up that applies with no change. `notes` name what it leaves out. */
  export(): Promise<{ setup: Record<string, Any>; notes: string[] }>;
  /** Makes a child of the project from one of the set-up's `contextTemplates`, which it then follows. */
  createContext(options: {
    name: string;
    template: string;
    vars?: Record<string, string | number | boolean>;
    /** The material of the template's secrets, by names such as "~/billing". */
    secrets?: Record<string, string | Record<string, string>>;
  }): Chain<Itx>;
}

export interface SetupChange {
  action: "create" | "update" | "remove";
  /** Such as "contexts.acme.gates.refunds". */
  at: string;
  /** What an update changes, as JSON. A secret's material has neither `from` nor `to`. */
  fields?: { name: string; from?: string; to?: string }[];
  deletesData?: boolean;
  /** Where a hook or a channel receives. */
  url?: string;
}

export interface Usage {
  /** The start of the period. */
  at: string;
  capability: string;
  calls: number;
  errors: number;
  /** Those of the errors that are refusals: by a gate, a narrowing, a rule or an approver, or for want of rights. */
  denied: number;
  durationUs: number;
}

export interface Settings {
  /** Appends an event to "/itx/usage" for each call of a capability. */
  usageEvents?: boolean;
  /** The age at which runs, approvals and logs are erased: 90 in a new project. 0 keeps them for ever. */
  historyDays?: number;
}

/** A script's run, or a confined token's call outside any script. */
export interface Run {
  executionId: string;
  state: RunState;
  result?: Any;
  error?: { code: string; message: string; details?: Record<string, Any> };
  logs: { level: string; message: string }[];
  waitingFor?: {
    /** "release" means that a restored backup has paused it. */
    kind: "approval" | "sleep" | "event" | "agent" | "run" | "release";
    approvalIds?: string[];
    approvalUrls?: string[];
    until?: string;
    on?: string;
  };
  /** Whether it would go on after a restart. If not, `notResumable` says why. */
  resumable: boolean;
  notResumable?: string;
  kind: "script" | "call";
  name?: string;
  context: string;
  tokenId?: string;
  agent?: string;
  person?: string;
  createdAt: string;
  settledAt?: string;
}

export type RunState = "queued" | "running" | "waiting" | "succeeded" | "failed" | "cancelled";

/** One call of a run. An owner's run has no `args` and no `result`. */
export interface TracedCall {
  number: number;
  at: string;
  durationMs?: number;
  context?: string;
  path: string[];
  args?: Any[];
  outcome?: "succeeded" | "failed";
  result?: Any;
  error?: { code: string; message: string; details?: Record<string, Any> };
  guards?: string[];
  approvals?: string[];
  /** Who decided them. Only members see it. */
  decisions?: ({ approvalId: string; verdict: "approve" | "reject" | "withdraw" } & Partial<
    Pick<Source, "kind" | "person" | "tokenId">
  >)[];
  requests?: { method: string; url: string; status?: number; secrets: string[]; indirect?: boolean }[];
  omitted?: boolean;
}

/** Scripts that outlive restarts, and the record of their calls. */
export interface Runs {
  /** Queues a script, which runs without the owner verbs. The same key gives the same run. */
  start(options: {
    code: string;
    vars?: object;
    key?: string;
    timeoutMs?: number;
    filename?: string;
  }): Promise<{ executionId: string }>;
  get(id: string): Promise<Run>;
  /** Gives the run once it has settled, or as it is after `timeoutMs`. */
  wait(id: string, options?: { timeoutMs?: number }): Promise<Run>;
  /** Ends a run, and withdraws its calls that wait for approval. */
  cancel(id: string): Promise<Run>;
  /** Newest first, without results and logs. `after` is the id of the last run of the page before. */
  list(options?: {
    state?: RunState;
    tokenId?: string;
    agent?: string;
    person?: string;
    since?: Date | string | number;
    after?: string;
    limit?: number;
  }): Promise<Run[]>;
  /** Up to 12 MiB of a run's calls. `after` is the number of the last call of the page before. */
  trace(id: string, options?: { after?: number }): Promise<TracedCall[]>;
  /** Pauses this script for some milliseconds or until a date, for up to a year. It leaves memory meanwhile. */
  sleep(msOrDate: number | Date): Promise<void>;
  /** Lets a run, or all of them, go on after a backup was restored. It is an owner verb. */
  release(id?: string): Promise<void>;
}
