// The project's worker. Its two named exports are clients that do what itx.mcp and itx.openapi do, as user code.

import { WorkerEntrypoint } from "cloudflare:workers";

export { McpClient } from "./mcp.ts";
export { OpenApiClient } from "./openapi.ts";

export default class extends WorkerEntrypoint {}
