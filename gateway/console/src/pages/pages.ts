import type { Caller, Place } from "../place.ts";
import type { IconName } from "../ui/icons.ts";
import { accountsPage } from "./accounts.ts";
import { agentsPage } from "./agents.ts";
import { approvalsPage } from "./approvals.ts";
import { budgetsPage } from "./budgets.ts";
import { contextsPage } from "./contexts.ts";
import { peoplePage } from "./people.ts";
import { permissionsPage } from "./permissions.ts";
import { projectsPage } from "./projects.ts";
import { replPage } from "./repl.ts";
import { rulesPage } from "./rules.ts";
import { runsPage } from "./runs.ts";
import { secretsPage } from "./secrets.ts";
import { startPage } from "./start.ts";
import { streamsPage } from "./streams.ts";
import { tokensPage } from "./tokens.ts";
import { usagePage } from "./usage.ts";

export interface Page {
  /** In the URL. */
  name: IconName;
  title: string;
  draw(place: Place): Node;
}

const PAGES: Page[] = [
  { name: "approvals", title: "Approvals", draw: approvalsPage },
  { name: "agents", title: "Agents", draw: agentsPage },
  { name: "runs", title: "Runs", draw: runsPage },
  { name: "contexts", title: "Contexts", draw: contextsPage },
  { name: "streams", title: "Streams", draw: streamsPage },
  { name: "repl", title: "REPL", draw: replPage },
  { name: "secrets", title: "Secrets", draw: secretsPage },
  { name: "accounts", title: "Accounts", draw: accountsPage },
  { name: "rules", title: "Rules", draw: rulesPage },
  { name: "permissions", title: "Permissions", draw: permissionsPage },
  { name: "people", title: "People", draw: peoplePage },
  { name: "tokens", title: "Tokens", draw: tokensPage },
  { name: "budgets", title: "Budgets", draw: budgetsPage },
  { name: "usage", title: "Usage", draw: usagePage },
  { name: "projects", title: "Projects", draw: projectsPage },
  { name: "start", title: "Get started", draw: startPage },
];

/** Returns the pages that a caller can use. The first is where the console opens. */
export const pagesFor = ({ kind }: Caller) => (kind === "approver" ? PAGES.slice(0, 1) : PAGES);
