// What the agents' pages know of the API.

import type { AgentConfig, ContextInfo } from "itx";
import { hasCode } from "itx/src/errors.js";
import { contextUrl, get, list, streamUrl } from "../api/rest.ts";

export const AGENT_EVENTS = "events.iterate.com/agent/";

export interface Template {
  name: string;
  context: string;
  config: AgentConfig;
  version: number;
}

/** An attachment as events name it. */
export interface AttachmentRef {
  id: string;
  name?: string;
  mediaType: string;
  size: number;
}

/** Takes a path or a name. The server says which agent that is, and `/orders` is the same as `orders`. */
export const agentUrl = (project: string, ref: string) =>
  streamUrl(project, ref.replace(/^\/?/, "/")).replace("/streams/", "/agents/");

/** Returns the templates that a context's agents can follow. A narrowed context cannot list them, so its parent does. */
export async function templatesAt(project: string, context = project): Promise<Template[]> {
  try {
    return await list<Template>(`${contextUrl(context)}/templates`, "templates");
  } catch (error) {
    if (context === project || !hasCode(error, "NOT_FOUND")) throw error;
    const found = await get<{ context: ContextInfo }>(`${contextUrl(project)}/contexts/${context}`);
    return templatesAt(project, found.context.parent);
  }
}
