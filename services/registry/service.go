// Package registry is the service that keeps contexts and grants, dispatches calls and runs scripts.
//
// All of a project's contexts and tokens are on one shard, so a call is resolved in one replica's memory.
// dispatch.go is the place to start reading.
package registry

import (
	"context"
	"crypto/sha256"
	"log/slog"
	"sync"
	"time"

	"github.com/itx/itx/internal/cluster/fair"

	"github.com/itx/itx/internal/names/apphost"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/routing"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/text/condition"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/catalog"
	"github.com/itx/itx/services/registry/live"
	"github.com/itx/itx/services/registry/stored"
)

// Config is what a [Service] needs.
type Config struct {
	Shards *shard.Holder
	// Conn reaches every service, this one's other replicas included.
	Conn  grpc.ClientConnInterface
	Peers *rpc.Peers
	// Sessions says which replica has each live session, and Address is this one's, as it says it.
	Sessions routing.Table
	Address  string
	Sandbox  *sandbox.Pool
	// Capabilities returns the first-party capabilities.
	Capabilities func(grpc.ClientConnInterface, capability.Host) capability.Set
	// Apps says where the gateway serves exposed capabilities. It is nil if that is not known.
	Apps       *apphost.Pattern
	AdminToken string
	Version    string
	Metrics    prometheus.Registerer
	Log        *slog.Logger
}

// How many contexts, and projects' tokens, stay in memory with nothing using them.
const (
	idleContexts = 20_000
	idleProjects = 5_000
)

// A Service is one replica of the registry.
type Service struct {
	registryv1.UnsafeRegistryServiceServer

	ctx     context.Context // ends with Close
	stop    context.CancelFunc
	shards  *shard.Holder
	sandbox *sandbox.Pool
	log     *slog.Logger
	version string
	apps    *apphost.Pattern

	journal   processor.Journal
	streams   streamsv1.StreamsServiceClient
	self      registryv1.RegistryServiceClient
	authority registryv1.AuthorityServiceClient
	holds     egressv1.HoldServiceClient
	vault     egressv1.VaultServiceClient
	agents    agentsv1.InletServiceClient

	nodes       *resident.Cache[shard.Key, node]
	keyrings    *resident.Cache[shard.Key, keyring]
	slugs       *resident.Memo[string, string]
	conditions  *resident.Memo[string, *condition.Condition]
	language    *condition.Language
	adminHash   [sha256.Size]byte
	askHolder   func(context.Context, string) (*itxv1.Grant, error)
	defaults    []capability.Default
	defaultsBy  map[string]*capability.Default
	entrypoints map[string]capability.Capability
	bindings    map[string]capability.Capability
	objects     map[string]func(name string) capability.Capability
	services    []rpc.Service
	kernel      map[string]verb
	live        *live.Table
	stored      *stored.Runtime
	meter       *meter
	runs        runSet
	seats       *fair.Gate
	catalogs    catalogs

	settling sync.Mutex     // held while a project is created or deleted
	naming   [64]sync.Mutex // one is held while a name is given to a child
	hostings [64]sync.Mutex // one is held while a hosted context is made or deleted
	exposing [16]sync.Mutex // one is held while an exposure changes
	suspects sync.Map       // ids of provisions whose sessions seem to have ended
}

// New returns a service that serves the shards that its holder takes.
func New(config Config) (*Service, error) {
	language, err := condition.NewLanguage("args")
	if err != nil {
		return nil, err
	}
	s := &Service{
		shards: config.Shards, sandbox: config.Sandbox, log: config.Log, version: config.Version, language: language,
		streams:    streamsv1.NewStreamsServiceClient(config.Conn),
		journal:    processor.Journal{JournalServiceClient: streamsv1.NewJournalServiceClient(config.Conn)},
		self:       registryv1.NewRegistryServiceClient(config.Conn),
		authority:  registryv1.NewAuthorityServiceClient(config.Conn),
		vault:      egressv1.NewVaultServiceClient(config.Conn),
		agents:     agentsv1.NewInletServiceClient(config.Conn),
		seats:      newSeats(),
		apps:       config.Apps,
		holds:      egressv1.NewHoldServiceClient(config.Conn),
		nodes:      resident.NewCache[shard.Key, node](idleContexts),
		keyrings:   resident.NewCache[shard.Key, keyring](idleProjects),
		slugs:      resident.NewMemo[string, string](idleProjects, time.Second),
		conditions: resident.NewMemo[string, *condition.Condition](4096, time.Hour),
		adminHash:  sha256.Sum256([]byte(config.AdminToken)),
		askHolder:  rpc.RemoteAuthenticator(config.Conn),
		defaultsBy: map[string]*capability.Default{},
		catalogs:   catalogs{cache: catalog.NewCache(catalogBytes)},
	}
	if s.meter, err = newMeter(config.Metrics); err != nil {
		return nil, err
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.live = live.NewTable(s.ctx, live.Config{Routes: config.Sessions, Address: config.Address, Dial: config.Peers.Conn, Orphaned: s.orphaned})
	set := config.Capabilities(config.Conn, host{s})
	s.defaults, s.entrypoints, s.kernel = set.Defaults, set.Entrypoints, s.verbs()
	for _, service := range set.Services {
		service.Route, service.Shards = s.route, s.shards
		s.services = append(s.services, service)
	}
	s.bindings, s.objects = set.Bindings, set.Objects
	for i, d := range s.defaults {
		if s.defaultsBy[d.Name] != nil || s.checkEntryPath([]string{d.Name}) != nil {
			return nil, errs.BadRequest.Errorf("the name %q is taken; a binding can only add to the defaults, so choose another", d.Name)
		}
		s.defaultsBy[d.Name] = &s.defaults[i]
	}

	s.journal.Due = due.NewRunner(s.journal, config.Log)
	s.stored = stored.New(s.ctx, stored.Config{
		Sandbox: config.Sandbox, Journal: s.journal, Sessions: s.live, Sources: set.Sources, Serve: s.serveCode, Log: config.Log,
	})
	s.journal.Due.Handle(stored.AlarmWork, 256, s.ringAlarm)
	s.journal.Due.Handle(projectWork, 1, s.resumeProject)
	s.journal.Due.Handle(expireWork, 16, s.expire)
	s.journal.Due.Handle(sweepWork, 4, s.sweep)
	s.journal.Due.Handle(sweepHostedWork, 4, s.sweepHosted)
	s.journal.Due.Handle(tokenWork, 16, s.expireToken)
	s.journal.Due.Handle(runWork, 16, s.checkRun)
	s.journal.Due.Handle(queueWork, queuedAtOnce, s.startQueued)
	config.Shards.OnTaken(s.journal.Due.Take)
	return s, nil
}

// RPC returns the gRPC services that s implements.
func (s *Service) RPC() []rpc.Service {
	return append([]rpc.Service{
		{Desc: &registryv1.RegistryService_ServiceDesc, Impl: s, Route: s.route, Shards: s.shards},
		{Desc: &registryv1.AuthorityService_ServiceDesc, Impl: authority{s: s}, Internal: true, Route: s.route, Shards: s.shards},
		{Desc: &registryv1.IngressService_ServiceDesc, Impl: ingress{s: s}, Internal: true, Route: s.route, Shards: s.shards},
	}, s.services...)
}

// Start makes the default project, at the first start. Call it once the holder has started and streams can be reached.
func (s *Service) Start(ctx context.Context) error {
	started, err := s.journal.ReadRecord(ctx, ident.Global, startedKey, new(registryv1.Project))
	if err == nil && !started {
		admin := auth.With(ctx, &itxv1.Envelope{Grant: adminGrant()})
		if _, err = s.self.CreateProject(admin, &registryv1.CreateProjectRequest{Slug: ident.DefaultSlug}); errs.Is(err, errs.Conflict) {
			err = nil // Another replica was first.
		}
	}
	s.journal.Due.Settle(ctx)
	return err
}

// Drain hands the shards to the other replicas, waits for the scripts that are running until ctx ends,
// and interrupts the rest.
func (s *Service) Drain(ctx context.Context) {
	if err := s.shards.Drain(ctx); err != nil {
		s.log.Warn("could not hand over the registry's shards", "error", err)
	}
	s.runs.drain(ctx)
}

// Close ends what is in flight. Close the holder first, and streams after.
func (s *Service) Close(ctx context.Context) {
	s.stop()
	s.runs.drain(s.ctx)
	s.saveUsage(ctx)
	s.journal.Due.Wait(ctx)
}
