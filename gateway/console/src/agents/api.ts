// What the agents' pages know of the API.

import type { AgentConfig } from "itx";
import { contextUrl, list, streamUrl } from "../api/rest.ts";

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

/** Returns the templates that a context's agents can follow. */
export const templatesAt = (context: string) => list<Template>(`${contextUrl(context)}/templates`, "templates");
