// The forms that connect and disconnect an account.

import type { Project } from "itx";
import { contextUrl, post } from "../api/rest.ts";
import { withDirectory } from "../contexts/directory.ts";
import { code, mono } from "../ui/code.ts";
import { confirmDestroy } from "../ui/destroy.ts";
import { ask, showDialog } from "../ui/dialog.ts";
import { el, h } from "../ui/dom.ts";
import { when, words } from "../ui/format.ts";
import { button } from "../ui/parts.ts";
import { type Labelled, titleOf } from "./api.ts";
import { makeRoom, originsField, placeFields, secretPath, sharingField } from "./placing.ts";

interface ConnectLink {
  url: string;
  expiresAt: string;
  redirectUri?: string;
}

function showLink(name: string, { url, expiresAt, redirectUri }: ConnectLink) {
  const open = h("a.button.primary", { href: url, target: "_blank", rel: "noreferrer" }, "Open the link");
  const dialog = showDialog(
    `Connect ${name}`,
    el("p", "Whoever opens this link decides whose account is connected. Open it, or send it only to that person."),
    code(url, { plain: true }),
    el("p.muted", "It works once, and ends ", when(expiresAt)),
    redirectUri && el("p.muted", "The provider must know ", mono(redirectUri), " as the client's redirect URI."),
    el(
      "div.actions",
      button("Done", () => dialog.close()),
      open,
    ),
  );
}

const section = "If it has no issuer";

export const addAccount = (project: Project, done: () => void) =>
  withDirectory(project, (directory) =>
    ask(
      "Connect an account",
      "First register a client with the provider. You then get a link at which a person signs in.",
      {
        fields: {
          ...placeFields(directory, "google"),
          whose: {
            label: "Who signs in",
            options: { one: "One person, for all", each: "Each context below, for itself" },
          },
          origins: originsField(),
          issuer: { label: "Issuer", placeholder: "https://accounts.google.com" },
          clientId: { label: "Client id", required: true },
          clientSecret: { label: "Client secret", kind: "secret" },
          scopes: { label: "Scopes", placeholder: "openid email offline_access" },
          sharedWith: sharingField(directory),
          authorizeUrl: { section, label: "Authorization URL" },
          tokenUrl: { section, label: "Token URL" },
        },
        verb: "Get the link",
        async submit({ path: typed, context, whose, origins, scopes, sharedWith, ...client }, submission) {
          const perContext = whose === "each";
          const path = secretPath(typed, perContext || context !== project.id);
          const oauth = { ...client, scopes: words(scopes), perContext };
          const account = { path, oauth, origins: words(origins), sharedWith: directory.idsOf(sharedWith) };
          const ifMatch = await makeRoom(directory, context, path, submission);
          const url = `${contextUrl(context)}/secrets:connect`;
          const link = await post<ConnectLink>(url, { ...account, ifMatch }, submission.signal).finally(done);
          showLink(titleOf({ path, owner: path.startsWith("~") ? directory.label(context) : undefined }), link);
        },
      },
    ),
  );

const newLink = (context: string, path: string, signal?: AbortSignal) =>
  post<ConnectLink>(`${contextUrl(context)}/secrets:reconnect`, { path }, signal);

export const reconnect = async (project: Project, account: Labelled) =>
  showLink(titleOf(account), await newLink(account.context ?? project.id, account.path));

/** Gets the link of one of the contexts that each connect an account for themselves. */
export const invite = (project: Project, { path, context = project.id }: Labelled, done: () => void) =>
  withDirectory(project, (directory) => {
    const options = Object.fromEntries(directory.below(context).map(({ id }) => [id, directory.label(id)]));
    ask(`Get a link for ${path}`, "The context and its descendants will use the account that is connected by it.", {
      fields: { customer: { label: "Context", options } },
      verb: "Get the link",
      async submit({ customer }, { signal }) {
        if (!customer) throw new Error("Make a child context first.");
        showLink(titleOf({ path, owner: options[customer] }), await newLink(customer, path, signal).finally(done));
      },
    });
  });

export const disconnect = (project: Project, account: Labelled, done: () => void) =>
  confirmDestroy({
    verb: "Disconnect",
    kind: "account",
    name: titleOf(account),
    about: "Its settings stay, so it can be connected again. The provider is not told, and may still list the access.",
    losses: [`its tokens for ${account.origins.join(", ")}`, "the links to connect it that are unused"],
    submit: ({ signal }) =>
      post(`${contextUrl(project.id)}/secrets:disconnect`, { path: account.absolutePath }, signal).then(done),
  });
