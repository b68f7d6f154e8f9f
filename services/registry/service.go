// Package registry is the service that keeps contexts and grants, dispatches calls and runs scripts.
//
// All of a project's contexts and tokens are on one shard, so a call is resolved in one replica's memory. This
// package only wires the others together and routes their RPCs. Start reading at package dispatch, then calls.
package registry

import (
	"context"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/budget"
	"github.com/itx/itx/internal/cluster/routing"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/apphost"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/peerconn"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/services/registry/calls"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/entries"
	"github.com/itx/itx/services/registry/identity"
	"github.com/itx/itx/services/registry/inspect"
	"github.com/itx/itx/services/registry/live"
	"github.com/itx/itx/services/registry/runs"
	"github.com/itx/itx/services/registry/tree"
)

// Config is what a [Service] needs.
type Config struct {
	Shards *shard.Holder
	// Conn reaches every service, this one's other replicas included.
	Conn  grpc.ClientConnInterface
	Peers *peerconn.Pool
	// Sessions says which replica has each live session. Address is this replica's name there.
	Sessions routing.Table
	Address  string
	Sandbox  *sandbox.Pool
	Runs     runs.Options
	// Capabilities returns the first-party capabilities. It must not call the parts before it returns.
	Capabilities func(Parts) capability.Set
	// Apps says where the gateway serves exposed capabilities. It is nil if that is not known.
	Apps       *apphost.Pattern
	AdminToken string
	Version    string
	Metrics    prometheus.Registerer
	Log        *slog.Logger
	// Folds bounds the events and snapshots that folds have in flight.
	Folds *budget.Pool
	// Results bounds the large results that are in flight.
	Results *budget.Results
}

// Parts are what first-party capabilities are built from. Each takes the few methods that it needs.
type Parts struct {
	Conn      grpc.ClientConnInterface
	Contexts  *tree.Tree
	Entries   *entries.Editor
	Calls     *calls.Router
	Inspector *inspect.Inspector
	Sessions  *live.Table
}

// A Service is one replica of the registry.
type Service struct {
	config   Config
	ctx      context.Context // ends with Close
	stop     context.CancelFunc
	tree     *tree.Tree
	keyrings *identity.Keyrings
	public   *public
	services []rpc.Service
}

// New returns a service that serves the shards that its holder takes.
func New(config Config) (*Service, error) {
	ctx, stop := context.WithCancel(context.Background())
	s := &Service{config: config, ctx: ctx, stop: stop}
	if err := s.wire(); err != nil {
		stop()
		return nil, err
	}
	config.Shards.OnTaken(s.tree.Journal.Due.Take)
	return s, nil
}

// RPC returns the gRPC services that s implements.
func (s *Service) RPC() []rpc.Service { return s.services }

// Authenticate returns the grant that a token carries. If another replica holds it, the answer may be a second old.
func (s *Service) Authenticate(ctx context.Context, token string) (*itxv1.Grant, error) {
	return s.keyrings.Grant(ctx, token)
}

// Start makes the default project, at the first start. Call it once the holder has started and streams can be reached.
func (s *Service) Start(ctx context.Context) error {
	started, err := s.public.AnyMade(ctx)
	if err == nil && !started {
		admin := auth.With(ctx, &itxv1.Envelope{Grant: identity.AdminGrant()})
		_, err = registryv1.NewRegistryServiceClient(s.config.Conn).CreateProject(admin, &registryv1.CreateProjectRequest{Slug: ident.DefaultSlug})
		if errs.Is(err, errs.Conflict) {
			err = nil // Another replica was first.
		}
	}
	s.tree.Journal.Due.Settle(ctx)
	return err
}

// Drain hands the shards and the durable runs to the next holder. It waits for calls in flight and for the other
// scripts until ctx ends, and interrupts the rest.
func (s *Service) Drain(ctx context.Context) {
	if err := s.config.Shards.Drain(ctx); err != nil {
		s.config.Log.Warn("could not hand over the registry's shards", "error", err)
	}
	s.public.Active.Drain(ctx)
}

// Close ends what is in flight. Close the holder first, and streams after.
func (s *Service) Close(ctx context.Context) {
	now, cancel := context.WithCancel(ctx)
	cancel()
	s.public.Active.Drain(now) // First, so that no trace takes the end of the service for the outcome of a call.
	s.stop()
	s.public.Flush(ctx)
	s.tree.Journal.Due.Wait(ctx)
}
