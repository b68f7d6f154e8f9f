// The cells of the tables of secrets and accounts.

import type { Scope } from "../place.ts";
import { liveBadge } from "../ui/connection.ts";
import { type Child, el, h } from "../ui/dom.ts";
import { count, when } from "../ui/format.ts";
import { acting, badge, copyButton, muted, quietButton, strong } from "../ui/parts.ts";
import { disconnect, invite, reconnect } from "./accounts.ts";
import type { Labelled } from "./api.ts";
import { deleteSecret, replaceSecret } from "./forms.ts";

const NAMED = 3;

export const stateCell = ({ account }: Labelled) =>
  account?.connected
    ? liveBadge("connected")
    : account?.perContext
      ? badge("for each context", "info")
      : liveBadge("not connected", "warn");

export function nameCell({ path, account, refresh, aws, hasFields, updatedAt }: Labelled): Child {
  const kind = !account && (refresh ? "OAuth" : aws ? "AWS" : hasFields && "JSON");
  const mount = account?.onConnect?.slice(0, -1).join(".");
  return [
    el("div.toolbar", strong(path), kind && badge(kind, "info")),
    muted(mount ? `for the mount ${mount}` : ["written ", when(updatedAt)]),
  ];
}

export const ownerCell = ({ link }: Scope, { context, owner }: Labelled) =>
  context ? h("a", { href: link("contexts", context) }, owner) : el("span.muted.whole", "the project");

export const originsCell = ({ origins, places }: Labelled): Child =>
  origins.length > 0
    ? [origins.map((origin) => el("div", origin)), muted(`in ${places.join(", ")}`)]
    : muted("nowhere: it verifies webhooks");

export function sharingCell({ sharers }: Labelled) {
  if (sharers.length === 0) return el("span.muted.whole", "members only");
  return sharers.length > NAMED
    ? h("span", { title: sharers.join(", ") }, count(sharers.length, "context"))
    : sharers.join(", ");
}

export const useCell = ({ useCount, lastUsedAt }: Labelled): Child =>
  lastUsedAt ? [el("div.whole", count(useCount, "time")), muted(when(lastUsedAt))] : el("span.muted.whole", "never");

export function actionsCell({ project }: Scope, secret: Labelled, changed: () => void): Child {
  const { account, path } = secret;
  const connect = () =>
    account?.perContext
      ? quietButton("Get a link", () => invite(project, secret, changed))
      : quietButton(
          account?.connected ? "Reconnect" : "Connect",
          acting(() => reconnect(project, secret)),
        );
  return [
    copyButton(`getSecret(${JSON.stringify(path)})`, "Copy its placeholder"),
    account ? connect() : quietButton("Replace", () => replaceSecret(project, secret, changed)),
    account?.connected && quietButton("Disconnect", () => disconnect(project, secret, changed)),
    quietButton("Delete", () => deleteSecret(project, secret, changed)),
  ];
}
