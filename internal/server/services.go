package server

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"google.golang.org/grpc"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/routing"
	"github.com/itx/itx/internal/cluster/routing/memory"
	"github.com/itx/itx/internal/cluster/routing/redis"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/cluster/store/pebble"
	"github.com/itx/itx/internal/cluster/store/sql"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/admission"
	"github.com/itx/itx/internal/wire/peerconn"
	"github.com/itx/itx/internal/wire/tail"
	"github.com/itx/itx/services/egress"
	"github.com/itx/itx/services/registry"
	runscapability "github.com/itx/itx/services/registry/capabilities/runs"
	"github.com/itx/itx/services/registry/runs"
	"github.com/itx/itx/services/streams"
)

// storeFolder is the part of a data folder that Pebble has.
const storeFolder = "store"

// lanes returns how many groups of commits may be under way at once. On a disk, one is planned while another is synced.
// More use more of a database's processors, and make smaller groups, each with the fixed cost of a transaction.
func (c *Config) lanes() int {
	if c.Data != nil {
		return 2
	}
	return min(max(runtime.GOMAXPROCS(0)/2, 1), 8)
}

// services are those that run in this process. The others are nil.
type services struct {
	store    store.Store
	holders  []*shard.Holder
	registry *registry.Service
	egress   *egress.Service
}

// descs are the gRPC services by which each service is reached when it runs elsewhere.
var descs = map[string][]*grpc.ServiceDesc{
	Registry: {
		&registryv1.RegistryService_ServiceDesc, &registryv1.AuthorityService_ServiceDesc, &registryv1.IdentityService_ServiceDesc, &registryv1.KeyringService_ServiceDesc,
		&registryv1.IngressService_ServiceDesc, &registryv1.GitService_ServiceDesc, &registryv1.RunsService_ServiceDesc, &registryv1.SetupService_ServiceDesc,
	},
	Streams: {&streamsv1.StreamsService_ServiceDesc, &streamsv1.JournalService_ServiceDesc, &streamsv1.BackupService_ServiceDesc},
	Egress: {
		&egressv1.EgressService_ServiceDesc, &egressv1.VaultService_ServiceDesc, &egressv1.HoldService_ServiceDesc,
		&egressv1.AccountService_ServiceDesc, &egressv1.ConsentService_ServiceDesc, &egressv1.HookService_ServiceDesc, &egressv1.HookInletService_ServiceDesc,
		&egressv1.CourierService_ServiceDesc, &itxv1.PortsService_ServiceDesc,
	},
	Agents: {&agentsv1.AgentsService_ServiceDesc, &agentsv1.NotifyService_ServiceDesc, &agentsv1.InletService_ServiceDesc, &agentsv1.ConversationService_ServiceDesc},
}

// A builder puts a service on the channel, and returns what closes it.
type builder func(context.Context, *shard.Holder) (func(context.Context), error)

// assemble puts every service on the channel: those that run here, and the way to the others.
func (s *Server) assemble(ctx context.Context) (err error) {
	targets, _ := s.config.targets() // The configuration has been checked.
	s.channel.Authenticate = admission.RemoteAuthenticator(s.channel)
	builders := map[string]builder{Streams: s.buildStreams, Registry: s.buildRegistry, Egress: s.buildEgress, Agents: s.buildAgents}
	for _, service := range backends {
		if s.config.runs(service) {
			err = s.host(ctx, service, builders[service])
		} else if targets[service] != nil {
			err = s.reach(service, peerconn.ListTarget(targets[service]))
		} else if !s.config.runs(Egress) || len(s.config.Services) > 1 { // Egress alone never calls them.
			s.config.Log.Warn("agents, models and channels cannot be reached from this process; give it --peer agents=HOST:PORT")
		}
		if err != nil {
			return err
		}
	}
	if s.config.Data == nil && (s.egress != nil || targets[Egress] != nil) {
		s.sharePorts()
	}
	return nil
}

func (s *Server) reach(service, target string) error {
	conn, err := s.peers.Healthy(target)
	if err != nil {
		return err
	}
	if service != Agents { // All else works without them.
		s.health.needPeer(service, conn)
	}
	return s.channel.Reach(target, descs[service]...)
}

// host builds a service that holds shards.
func (s *Server) host(ctx context.Context, service string, build builder) error {
	ttl := shard.ClusterTTL
	if s.config.Data != nil {
		ttl = shard.SoleTTL
	}
	holder := shard.NewHolder(service, store.Replica{ID: ident.New(""), Address: s.advertised}, s.store, ttl, s.config.Log)
	closeService, err := build(ctx, holder)
	if err != nil {
		return fmt.Errorf("%s: %w", service, err)
	}
	s.holders = append(s.holders, holder)
	s.telemetry.WatchShards(service, holder.Held)
	s.health.needHolder(holder)
	s.onClose(func(ctx context.Context) {
		if err := holder.Close(ctx); err != nil {
			s.config.Log.Warn("the leases were not given up, and will lapse", "service", service, "error", err)
		}
		closeService(ctx)
	})
	return nil
}

// OpenStore opens the store that a configuration names, whatever its format.
func OpenStore(ctx context.Context, config Config) (store.Store, error) {
	if config.Data == nil {
		return sql.Open(ctx, config.Store, config.Log)
	}
	opened, err := pebble.Open(config.Data.Dir.Path(storeFolder), config.Log)
	if err == nil && config.Limits.DiskReserve > 0 {
		opened.Reserve = uint64(config.Limits.DiskReserve) << 20
	}
	return opened, err
}

// openStore opens the store, unless the process runs only the gateway.
func (s *Server) openStore(ctx context.Context) error {
	if !slices.ContainsFunc(backends, s.config.runs) {
		return nil
	}
	opened, err := OpenStore(ctx, s.config)
	if err != nil {
		return err
	}
	s.store = s.telemetry.Store(opened)
	return store.CheckFormat(ctx, s.store)
}

func (s *Server) buildStreams(_ context.Context, holder *shard.Holder) (func(context.Context), error) {
	quota, err := s.config.quota()
	if err != nil {
		return nil, err
	}
	conn := tail.Resuming(s.channel)
	service, err := streams.New(streams.Config{
		Store: s.store, Shards: holder, Conn: conn, Lanes: s.config.lanes(), Quota: quota,
		Owners: []streams.Owner{agentStreams(agentsv1.NewAgentsServiceClient(conn))}, Fetch: "fetch", Log: s.config.Log,
		Keepers: keepers(registryv1.NewAuthorityServiceClient(conn)), UseOf: useOf, Deliveries: s.budget.Deliveries, Agents: agentReceiver{agentsv1.NewAgentsServiceClient(conn)},
	})
	if err != nil {
		return nil, err
	}
	s.channel.Serve(service.RPC()...)
	return service.Close, nil
}

func (s *Server) buildRegistry(ctx context.Context, holder *shard.Holder) (_ func(context.Context), err error) {
	var sessions routing.Table = &memory.Table{Address: s.advertised}
	if s.config.Data == nil {
		if sessions, err = redis.Open(ctx, s.config.Redis, s.advertised, s.config.Log); err != nil {
			return nil, err
		}
		s.health.needRedis(sessions)
	}
	pool := sandbox.NewPool(sandbox.Config{Limits: sandbox.Limits{AllMemory: int(s.budget.Sandboxes)}, Results: s.budget.Results, Logger: s.config.Log})
	s.onClose(func(context.Context) {
		pool.Close()
		if err := sessions.Close(); err != nil {
			s.config.Log.Warn("the sessions were not removed from Redis, and will expire", "error", err)
		}
	})
	if s.http != nil { // A client command may run no script.
		pool.Warm()
	}
	s.registry, err = registry.New(registry.Config{
		Folds: s.budget.Folds, Results: s.budget.Results,
		Shards: holder, Conn: tail.Resuming(s.channel), Peers: s.peers, Sessions: sessions, Address: s.advertised, Sandbox: pool,
		Runs:         runs.Options{Effects: runscapability.Effects, Untraced: runscapability.Untraced, Sole: s.config.Data != nil, Tracer: s.telemetry.Tracer()},
		Capabilities: s.capabilities, Apps: s.apps, AdminToken: s.keys.admin, Version: s.config.Version, Metrics: s.telemetry.Metrics, Log: s.config.Log,
	})
	if err != nil {
		return nil, err
	}
	s.channel.Serve(s.registry.RPC()...)
	s.channel.Authenticate = s.registry.Authenticate
	return s.registry.Close, nil
}

// publicURL returns where the outside reaches a gateway, or "" if this process cannot know.
func (s *Server) publicURL() string {
	if s.config.PublicURL == "" && s.config.runs(Gateway) {
		return s.URL()
	}
	return strings.TrimSuffix(s.config.PublicURL, "/")
}

func (s *Server) buildEgress(_ context.Context, holder *shard.Holder) (_ func(context.Context), err error) {
	allow, _ := s.config.allowances() // The configuration has been checked.
	s.egress, err = egress.New(egress.Config{
		Shards: holder, Conn: tail.Resuming(s.channel), MasterKey: s.keys.master, OldMasterKeys: s.keys.oldMasters,
		PublicURL: s.publicURL(), LostMasterKeys: s.config.LostMasterKeys, Allow: allow, IsOwn: s.own.has, Log: s.config.Log,
	})
	if err != nil {
		return nil, err
	}
	s.channel.Serve(append(s.egress.RPC(), s.own.rpc(s.store))...)
	return s.egress.Close, nil
}

// drainServices lets scripts end, and then hands the shards to the other replicas.
func (s *Server) drainServices(ctx context.Context) {
	select {
	case <-s.started:
	default:
		return
	}
	grace, cancel := context.WithTimeout(ctx, scriptGrace)
	defer cancel()
	if s.registry != nil {
		s.registry.Drain(grace)
	}
	if s.egress != nil {
		s.egress.Drain(grace)
	}
	for _, holder := range s.holders {
		if err := holder.Drain(ctx); err != nil && ctx.Err() == nil {
			s.config.Log.Warn("the shards were not handed over", "error", err)
		}
	}
}
