// Package capabilities lists the first-party capabilities. Those that only give names to RPCs are here, and
// each of the others has a package below.
package capabilities

import (
	"context"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry"
	"github.com/itx/itx/services/registry/capabilities/agents"
	"github.com/itx/itx/services/registry/capabilities/ai"
	"github.com/itx/itx/services/registry/capabilities/fetch"
	"github.com/itx/itx/services/registry/capabilities/guards"
	"github.com/itx/itx/services/registry/capabilities/mcp"
	"github.com/itx/itx/services/registry/capabilities/openapi"
	"github.com/itx/itx/services/registry/capabilities/remote"
	"github.com/itx/itx/services/registry/capabilities/repos"
	"github.com/itx/itx/services/registry/capabilities/runs"
	"github.com/itx/itx/services/registry/capabilities/search"
	"github.com/itx/itx/services/registry/capabilities/streams"
	"github.com/itx/itx/services/registry/capabilities/workspace"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/setup"
	"github.com/itx/itx/services/registry/stored"
)

// All returns the defaults and the entrypoints.
func All(parts registry.Parts) capability.Set {
	conn := parts.Conn
	const options, nothing, whole = capability.Options, capability.Nothing, capability.Whole
	egress, self := egressv1.NewEgressServiceClient(conn), registryv1.NewRegistryServiceClient(conn)
	identities := registryv1.NewIdentityServiceClient(conn)
	git, sources, gitService := repos.New(conn, parts.Contexts)
	collection, agentsClient := agents.New(conn, parts.Sessions), agentsv1.NewAgentsServiceClient(conn)
	notices, hooks := agentsv1.NewNotifyServiceClient(conn), egressv1.NewHookServiceClient(conn)
	mountMCP, callMCP := mcp.New(conn, parts.Entries, parts.Calls)
	mountAPI, callAPI := openapi.New(parts.Entries, parts.Calls)
	setups := registryv1.NewSetupServiceClient(conn)
	projectWorker := &registryv1.Address{Type: stored.Worker, Source: &registryv1.Source{Type: "repo", Repo: "config", Commit: stored.Latest, Path: "worker"}}
	defaults := []capability.Default{
		{
			Name: capability.Fetch, Capability: fetch.New(conn, parts.Sessions),
			Instructions: `fetch(url, init?) makes an HTTP request. The text getSecret("/secrets/x") in a header stands for a secret, which is filled in as the request leaves.`,
		},
		{
			Name: "streams", Capability: streams.New(conn, parts.Sessions), Shareable: true,
			Instructions: `Journals of events. get(ref) has append, getEvents, waitForEvent, tail, subscribe, schedule and signal. A ref with no first slash lies under this context's base.`,
		},
		{
			Name: "contexts", Manages: true,
			Instructions: "This context's descendants: get(idOrName), list() and delete(idOrName). liveState follows its own entries.",
			Capability: capability.Methods{
				"get": capability.Adapt(self.GetContext, func(reply *registryv1.GetContextResponse) value.Value {
					return capability.HandleOf(reply.GetContext().GetId())
				}, "id"),
				"list":                         capability.Bind(self.ListContexts, "contexts", options),
				"delete":                       capability.Bind(self.DeleteContext, nothing, "id"),
				"liveState.get":                capability.Bind(capability.First(self.WatchContext), "state"),
				"liveState.subscribe":          capability.BindSubscribe(parts.Sessions, self.WatchContext),
				"processor.snapshot":           capability.Bind(capability.First(self.WatchContext), whole),
				"processor.waitUntilProcessed": capability.BindWait(capability.First(self.WatchContext)),
			},
		},
		{
			Name: runs.Name, Capability: runs.New(conn),
			Instructions: "Scripts that outlive restarts: start({ code, vars?, key? }), get(id), wait(id), cancel(id), list() and trace(id). sleep(msOrDate) pauses this one, for up to a year.",
		},
		{
			Name: guards.Name, Capability: guards.New(self), Everywhere: true, Manages: true,
			Instructions: "The gates and narrowings that calls from here pass: list() shows how much of each limit is used. lift(idOrKey), reset(idOrKey) and setAllow(paths) need the access of whoever set them.",
		},
		{
			Name: "search", Capability: search.New(parts.Inspector), Everywhere: true,
			Instructions: `search("some words") returns the few capabilities, tools and operations here that match, with their signatures.`,
		},
		{
			Name: mcp.Name, Capability: mountMCP, Manages: true,
			Instructions: "mount({ name, url, headers? }) makes an MCP server's tools, resources and prompts a capability.",
		},
		{
			Name: openapi.Name, Capability: mountAPI, Manages: true,
			Instructions: "mount({ name, spec or specUrl, baseUrl?, headers? }) makes an HTTP API a capability, from its OpenAPI document.",
		},
		{
			Name: "remote", Capability: remote.NewDefault(parts.Entries), Manages: true,
			Instructions: "mount({ name, url, headers? }) makes a Cap'n Web server, such as another itx, a capability.",
		},
		{
			Name: repos.Name, Capability: git, Repeatable: true,
			Instructions: "Git repos: create({ slug }), list(), delete(slug), prune(slug), and get(slug), which has commitFiles, readFile, listFiles, log and info.",
		},
		{
			Name: "workspace", Capability: workspace.New(conn, parts.Contexts, parts.Calls), Repeatable: true,
			Instructions: "Files that last: readFile(path), writeFile(path, content), edit, deleteFile and glob. gitClone({ repo or url }), gitStatus, gitAdd, gitCommit, gitPull and gitPush work on a folder of them.",
		},
		{
			Name:         "worker",
			Instructions: "The project's own code: the default export of worker.ts in its config repo, as it was last pushed.",
			Capability: capability.Func(func(ctx context.Context, call capability.Call) (value.Value, error) {
				return parts.Calls.CallProjectCode(ctx, "worker", projectWorker, call.Path, call.Args)
			}),
		},
		{
			Name: "agents", Capability: collection,
			Instructions: `list(), and get(path), which has create({ instructions?, model?, allow? }), message(text) and ask(text). A name with no first slash lies under this context.`,
		},
		{
			Name: "channels", OwnerVerbs: true,
			Instructions: "Slack, Telegram and email, with an agent for each thread: connect({ kind, name, secrets, allowSenders, agent }), list() and disconnect(name).",
			Capability: capability.Methods{
				"connect":    capability.Bind(agentsClient.ConnectChannel, "channel", options),
				"list":       capability.Bind(agentsClient.ListChannels, "channels", options),
				"disconnect": capability.Bind(agentsClient.DisconnectChannel, nothing, "name"),
			},
		},
		{
			Name: "secrets", OwnerVerbs: true,
			Instructions: "Write-only credentials for fetch: set({ path, material, origins }), list() and delete(path). connect({ path, origins, oauth }) gives a link at which a person connects an account.",
			Capability: capability.Methods{
				"connect": capability.Bind(egressv1.NewAccountServiceClient(conn).ConnectSecret, whole, options),
				"set":     capability.Bind(egress.SetSecret, "secret", options),
				"list":    capability.Bind(egress.ListSecrets, "secrets", options),
				"delete":  capability.Bind(egress.DeleteSecret, nothing, "path"),
			},
		},
		{
			Name: "hooks", OwnerVerbs: true,
			Instructions: "create({ name, stream, verify: { scheme, secret } }) gives a url that turns Stripe's, GitHub's or another's signed webhooks into events. It has list() and delete(name).",
			Capability: capability.Methods{
				"create": capability.Bind(hooks.CreateHook, "hook", options),
				"list":   capability.Bind(hooks.ListHooks, "hooks", options),
				"delete": capability.Bind(hooks.DeleteHook, nothing, "name"),
			},
		},
		{
			Name: "egress", OwnerVerbs: true,
			Instructions: "The rules that allow, deny or hold the project's requests: setRules(rules) and getRules().",
			Capability: capability.Methods{
				"setRules": capability.Bind(egress.SetRules, "rules", "rules"),
				"getRules": capability.Bind(egress.GetRules, "rules"),
			},
		},
		{
			Name: "approvals", OwnerVerbs: true, ForApprovers: true,
			Instructions: "Calls that wait for a person: list({ state? }), get(id), withdraw(id) and decide({ id, verdict, remember? }). permit({ host } or { path }), permissions() and forget(id) are for what need not wait. notify({ key, connection, to? }) sends them to Slack, Telegram or email.",
			Capability: capability.Methods{
				"list":        capability.Bind(egress.ListApprovals, "approvals", options),
				"get":         capability.Bind(egress.GetApproval, "approval", "id"),
				"decide":      capability.Bind(egress.DecideApproval, "approval", options),
				"withdraw":    capability.Bind(egress.WithdrawApproval, "approval", "id"),
				"resume":      capability.Bind(egress.ResumeApprovals, "resumed", "id"),
				"permit":      capability.Bind(egress.Permit, "permission", options),
				"permissions": capability.Bind(egress.ListPermissions, "permissions"),
				"forget":      capability.Bind(egress.ForgetPermission, nothing, "id"),
				"notify":      capability.Bind(notices.SetNotifier, "notifier", options),
				"notifiers":   capability.Bind(notices.ListNotifiers, "notifiers"),
				"unnotify":    capability.Bind(notices.RemoveNotifier, nothing, "key"),
			},
		},
		{
			Name: "tokens", OwnerVerbs: true,
			Instructions: "The project's tokens: create({ name?, context?, role?, person?, agent?, ttlSeconds? }), list(), get(id) and revoke(id, { installed?, keepTokens? }).",
			Capability: capability.Methods{
				"create": capability.Bind(self.CreateToken, whole, options),
				"list":   capability.Bind(self.ListTokens, "tokens", options),
				"get":    capability.Bind(identities.GetToken, whole, "id"),
				"revoke": capability.Bind(self.RevokeToken, nothing, "id", options),
			},
		},
		{
			Name: "people", OwnerVerbs: true,
			Instructions: "Who may sign in: add({ email } or { group }, { role, context?, slackId?, telegramId? }), list() and remove(emailOrGroup).",
			Capability: capability.Methods{
				"add":    capability.Bind(identities.AddPerson, "person", options, options),
				"list":   capability.Bind(identities.ListPeople, "people", options),
				"remove": capability.Bind(identities.RemovePerson, nothing, "name", options),
			},
		},
		{
			Name: "expose", OwnerVerbs: true,
			Instructions: "expose({ name, public? }) serves a capability's fetch(request) over HTTP, and gives its url. It has list() and revoke({ name }).",
			Capability: capability.Methods{
				"":       capability.Bind(self.Expose, whole, options),
				"list":   capability.Bind(self.ListExposures, "exposures", options),
				"revoke": capability.Bind(self.Unexpose, nothing, options),
			},
		},
		{
			Name: "shareUrl", OwnerVerbs: true,
			Instructions: "shareUrl({ name, ttlSeconds? }) gives a link that opens one capability's fetch(request) until it expires.",
			Capability:   capability.Methods{"": capability.Bind(self.ShareUrl, "url", options)},
		},
		{
			Name: "admin", OwnerVerbs: true,
			Instructions: "The project's own settings and use: info(), usage({ hours? }), configure({ usageEvents?, historyDays? }), eraseHistory({ olderThanMs }) and deleteObjectState({ name }). apply({ setup }) and export() are for its whole set-up, and createContext({ name, template, vars?, secrets? }) makes a child from a template.",
			Capability: capability.Methods{
				"info":              capability.Bind(self.GetInfo, whole),
				"deleteObjectState": capability.Bind(self.DeleteObjectState, nothing, options),
				"usage":             capability.Bind(self.GetUsage, whole, options),
				"configure":         capability.Bind(self.Configure, "settings", "settings"),
				"eraseHistory":      capability.Bind(self.EraseHistory, nothing, options),
				"apply":             capability.Bind(setups.Apply, whole, options),
				"export":            capability.Bind(setups.Export, whole),
				"createContext": capability.Adapt(setups.CreateContext, func(reply *registryv1.CreateContextResponse) value.Value {
					return capability.HandleOf(reply.GetContext().GetId())
				}, options),
			},
		},
		{
			Name: "budgets", OwnerVerbs: true,
			Instructions: "What contexts may spend on models: set({ context?, tokens?, usd?, windowMs }), list(), remove({ context? }) and cost({ context? }).",
			Capability: capability.Methods{
				"set":    capability.Bind(agentsClient.SetBudget, "budget", options),
				"list":   capability.Bind(agentsClient.ListBudgets, "budgets", options),
				"remove": capability.Bind(agentsClient.RemoveBudget, nothing, options),
				"cost":   capability.Bind(agentsClient.GetCost, "total", options),
			},
		},
	}
	set := capability.Set{
		Defaults: defaults, Sources: sources, Services: []rpc.Service{gitService, setup.New(conn, parts.Entries)},
		Entrypoints: map[string]capability.Capability{mcp.Name: callMCP, openapi.Name: callAPI, capability.RemoteParent: remote.New(parts.Calls, parts.Sessions)},
		Objects:     map[string]func(string) capability.Capability{agentpath.Namespace: collection.Object},
	}
	ai.Bind(&set, conn, ai.Name)
	return set
}
