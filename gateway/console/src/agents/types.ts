export interface AgentCatalogRecord {
  path: string;
  summary: {
    title?: string;
    description?: string;
    activity?: string;
    waitingFor?: "user_input" | "external_event" | "timer";
    pinned: boolean;
  };
  timestamps: { createdAt: string; lastWorkAt: string };
}

export interface AgentRuntime {
  triggers: { pending: number; runnable: number };
  llmRequests: { scheduled: number; requested: number; started: number };
  runningScripts: number;
}
