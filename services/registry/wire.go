package registry

import (
	"context"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/text/condition"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/services/registry/apps"
	"github.com/itx/itx/services/registry/calls"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/entries"
	"github.com/itx/itx/services/registry/history"
	"github.com/itx/itx/services/registry/identity"
	"github.com/itx/itx/services/registry/inspect"
	"github.com/itx/itx/services/registry/live"
	"github.com/itx/itx/services/registry/runs"
	"github.com/itx/itx/services/registry/stored"
	"github.com/itx/itx/services/registry/tree"
	"github.com/itx/itx/services/registry/usage"
)

// wire builds the registry's parts, from the bottom up. A call leads to a capability, which makes more calls, so
// the rules and the router are made first and completed once the parts above them exist.
func (s *Service) wire() error {
	ctx, conn, log := s.ctx, s.config.Conn, s.config.Log
	self, authority, streams := registryv1.NewRegistryServiceClient(conn), registryv1.NewAuthorityServiceClient(conn), streamsv1.NewStreamsServiceClient(conn)
	journal := processor.Journal{JournalServiceClient: streamsv1.NewJournalServiceClient(conn), Memory: s.config.Folds, Results: s.config.Results}
	journal.Due = due.NewRunner(journal, log)
	language, err := condition.NewLanguage("args")
	if err != nil {
		return err
	}

	set, catalogs, conditions := new(capability.Set), entries.NewCatalogs(journal), resident.NewMemo[string, *condition.Condition](4096, time.Hour)
	rules := &dispatch.Rules{Set: set, Catalog: catalogs.Get, Compile: func(source string) (*condition.Condition, error) {
		return conditions.Get(source, func() (*condition.Condition, error) { return language.Compile(source) })
	}}
	sums := resident.NewMemo[string, *condition.Condition](1024, time.Hour)
	rules.CompileSum = func(source string) (*condition.Condition, error) {
		return sums.Get(source, func() (*condition.Condition, error) { return language.CompileAmount(source) })
	}
	contexts := tree.New(ctx, journal, s.config.Shards, rules)
	rules.Resolve, rules.Memory = contexts.Context, contexts.Memory()
	keyrings := identity.NewKeyrings(contexts, s.config.AdminToken, conn)
	recorder, err := usage.New(ctx, contexts, s.config.Metrics, log)
	if err != nil {
		return err
	}
	sessions := live.NewTable(ctx, live.Config{Routes: s.config.Sessions, Address: s.config.Address, Dial: s.config.Peers.Conn, Authority: authority, Log: log})

	router := &calls.Router{
		Tree: contexts, Rules: rules, Sessions: sessions, CheckToken: keyrings.CheckToken, Usage: recorder,
		Registry: self, Streams: streams, Holds: egressv1.NewHoldServiceClient(conn), Log: log,
	}
	router.Code = stored.New(ctx, stored.Config{Sandbox: s.config.Sandbox, Journal: journal, Sessions: sessions, Sources: set, Serve: router.ServeCode, CheckToken: keyrings.CheckToken, Log: log})
	editor := &entries.Editor{Tree: contexts, Rules: rules, Sessions: sessions, Code: router.Code, Catalogs: catalogs}
	router.Editor, router.Providers = editor, entries.NewProviders(ctx, editor)
	inspector := &inspect.Inspector{Tree: contexts, Rules: rules, Providers: router.Providers, Catalogs: catalogs, CallOuterParent: router.CallOuterParent}
	runner := runs.New(runs.Config{
		Tree: contexts, Sandbox: s.config.Sandbox, Sessions: sessions, Conn: conn, Serve: router.Serve, CheckToken: keyrings.CheckToken, Options: s.config.Runs, Log: log,
	})
	sessions.Trace, sessions.Results = runner.Traced, s.config.Results
	retention := &tree.Retention{Tree: contexts, Log: log, Dependents: dependents{runner.Active, router.Code, keyrings, sessions, agentsv1.NewInletServiceClient(conn)}}
	retention.Histories = []tree.History{history.Journals{Tree: contexts}, history.Approvals{Holds: router.Holds}, runs.History{Runner: runner}, modelsHistory{agentsv1.NewInletServiceClient(conn)}, recorder}
	eraser := history.Eraser{Tree: contexts, Retention: retention}
	projects := &tree.Projects{Tree: contexts, Retention: retention, Authority: authority}
	hosting := &tree.Hosting{Tree: contexts, Retention: retention}
	exposures := &apps.Exposures{Tree: contexts, Rules: rules, Pattern: s.config.Apps, Vault: egressv1.NewVaultServiceClient(conn), Links: keyrings}

	s.tree, s.keyrings, s.public = contexts, keyrings, &public{
		Contexts: tree.Contexts{Tree: contexts, Retention: retention, SetParent: editor.SetParent}, Gates: tree.Gates{Tree: contexts},
		Eraser: eraser, Projects: projects, Settings: tree.Settings{Tree: contexts, Version: s.config.Version},
		Editor: editor, Router: router, Inspector: inspector, Runner: runner, Confined: runs.Confined{Runner: runner, Call: router.Invoke},
		Tokens: identity.Tokens{Keyrings: keyrings, Authority: authority}, SignIns: identity.SignIns{Keyrings: keyrings}, Recorder: recorder, Exposures: exposures,
	}
	router.Verbs = kernel{s.public, self, authority}.verbs()
	*set = s.config.Capabilities(Parts{conn, contexts, editor, router, inspector, sessions})
	if err := set.Index(func(name string) bool { return dispatch.CheckEntryPath([]string{name}) == nil }); err != nil {
		return err
	}

	s.services = append([]rpc.Service{
		{Desc: &registryv1.RegistryService_ServiceDesc, Impl: s.public},
		{Desc: &registryv1.RunsService_ServiceDesc, Impl: runs.Service{Runner: runner}},
		{Desc: &registryv1.AuthorityService_ServiceDesc, Internal: true, Impl: &internal{
			admitter: admitter{contexts, rules, keyrings}, Keyrings: keyrings, SignIns: s.public.SignIns, Projects: projects, Hosting: hosting, Journals: history.Journals{Tree: contexts},
			Router: router, Runner: runner, Providers: router.Providers, Table: sessions,
		}},
		{Desc: &registryv1.IngressService_ServiceDesc, Internal: true, Impl: apps.Ingress{
			Exposures: exposures, Sessions: sessions, Authenticate: keyrings.Grant, Dispatch: router.Dispatch,
		}},
	}, append(keyrings.Services(), set.Services...)...)
	for i := range s.services {
		s.services[i].Route, s.services[i].Shards = s.route, s.config.Shards
	}

	journal.Due.Handle(stored.AlarmWork, 256, editor.RingAlarm)
	for _, part := range []interface{ Handle(*due.Runner) }{projects, retention, eraser, hosting, keyrings, runner} {
		part.Handle(journal.Due)
	}
	return nil
}

// dependents is the [tree.Dependents] of this service.
type dependents struct {
	scripts  *runs.Active
	code     *stored.Runtime
	keyrings *identity.Keyrings
	sessions *live.Table
	agents   agentsv1.InletServiceClient
}

func (d dependents) Busy(id string) bool { return d.scripts.AnyWithin(id) }

func (d dependents) Stop(id string) {
	d.scripts.StopWithin(id)
	d.code.StopWithin(id)
}

func (d dependents) RevokeTokens(ctx context.Context, project, id string) error {
	return d.keyrings.RevokeWithin(ctx, project, id)
}

func (d dependents) Release(ctx context.Context, project string, state *registryv1.ContextState) (err error) {
	for _, entry := range state.GetEntries() {
		d.sessions.Unbind(entry.GetProviders())
	}
	if created := state.GetCreated(); created.GetHosted() {
		_, err = d.agents.Erase(ctx, &agentsv1.EraseRequest{Project: project, Path: created.GetBase(), Context: created.GetId()})
	}
	return err
}
