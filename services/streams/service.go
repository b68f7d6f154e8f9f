// Package streams is the service that keeps the journals: it appends, reads, tails and delivers events,
// and is the only writer of the store.
package streams

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/text/condition"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/rpc"
)

// Config is what a [Service] needs.
type Config struct {
	Store  store.Store
	Shards *shard.Holder
	// Conn reaches every service, this one's other replicas included.
	Conn grpc.ClientConnInterface
	// Lanes is the number of groups that may be committing at once.
	Lanes int
	// Quota is how many bytes a project may store. Zero means any.
	Quota int64
	Log   *slog.Logger
}

// So many streams, and meters of projects, stay in memory with nothing using them.
const (
	idleStreams = 50_000
	idleMeters  = 10_000
)

// A Service is one replica of the streams service.
type Service struct {
	streamsv1.UnsafeStreamsServiceServer

	store      store.Store
	shards     *shard.Holder
	log        *slog.Logger
	queue      *queue
	lanes      sync.WaitGroup
	streams    *resident.Cache[shard.Key, stream]
	due        *due.Runner
	conditions *condition.Language
	uploads    *rpc.Shares  // of the sessions
	replaying  atomic.Int64 // the tails that are reading history
	quota      int64
	meters     *resident.Cache[string, meter]
	// background has the deliveries, which end with their tenures, and the measurements, which end with running.
	background sync.WaitGroup
	running    context.Context
	stop       context.CancelFunc

	self      streamsv1.StreamsServiceClient
	journal   streamsv1.JournalServiceClient
	registry  registryv1.RegistryServiceClient
	authority registryv1.AuthorityServiceClient
	vault     egressv1.VaultServiceClient
	agents    agentsv1.AgentsServiceClient
}

// New returns a service that serves the shards that its holder takes.
func New(config Config) (*Service, error) {
	conditions, err := condition.NewLanguage("event", "payload", "metadata")
	if err != nil {
		return nil, err
	}
	s := &Service{
		store: config.Store, shards: config.Shards, log: config.Log, conditions: conditions,
		queue: newQueue(), uploads: rpc.NewShares(), quota: config.Quota, meters: resident.NewCache[string, meter](idleMeters),
		streams:   resident.NewCache[shard.Key, stream](idleStreams),
		self:      streamsv1.NewStreamsServiceClient(config.Conn),
		journal:   streamsv1.NewJournalServiceClient(config.Conn),
		registry:  registryv1.NewRegistryServiceClient(config.Conn),
		authority: registryv1.NewAuthorityServiceClient(config.Conn),
		vault:     egressv1.NewVaultServiceClient(config.Conn),
		agents:    agentsv1.NewAgentsServiceClient(config.Conn),
	}
	s.running, s.stop = context.WithCancel(context.Background())
	for range max(config.Lanes, 1) {
		s.lanes.Go((&lane{service: s}).run)
	}
	s.due = due.NewRunner(s.journal, config.Log)
	s.due.Handle(deliverWork, 16, s.resumeDeliveries)
	s.due.Handle(scheduleWork, 256, s.fire)
	config.Shards.OnTaken(s.due.Take)
	return s, nil
}

// RPC returns the gRPC services that s implements.
func (s *Service) RPC() []rpc.Service {
	return []rpc.Service{
		{Desc: &streamsv1.StreamsService_ServiceDesc, Impl: s, Door: door, Route: routePublic, Shards: s.shards},
		{Desc: &streamsv1.BackupService_ServiceDesc, Impl: backups{s: s}, Route: func(context.Context, proto.Message) (string, error) { return "", nil }},
		{Desc: &streamsv1.JournalService_ServiceDesc, Impl: journal{s: s}, Internal: true, Route: routeJournal, Shards: s.shards},
	}
}

// Close waits for the commits that are queued. Close the holder first.
func (s *Service) Close(ctx context.Context) {
	s.queue.close()
	s.lanes.Wait()
	s.due.Wait(ctx)
	s.stop()
	s.background.Wait()
}

// A streamRequest is about one stream.
type streamRequest interface {
	GetNamespace() string
	GetPath() string
}

// door returns the call on the `streams` capability that does the same as a request.
func door(request proto.Message) (*registryv1.AdmitRequest, error) {
	var verb string
	switch r := request.(type) {
	case *streamsv1.ListRequest:
		return &registryv1.AdmitRequest{Ref: r.GetNamespace(), Namespace: true, Path: []string{"streams", "list"}}, nil
	case *streamsv1.AppendRequest:
		verb = "append"
	case *streamsv1.ReadRequest:
		verb = "getEvents"
	case *streamsv1.ListSubscriptionsRequest:
		verb = "subscriptions"
	case *streamsv1.ListSchedulesRequest:
		verb = "schedules"
	default:
		name := strings.TrimSuffix(string(request.ProtoReflect().Descriptor().Name()), "Request")
		verb = string(unicode.ToLower(rune(name[0]))) + name[1:]
	}
	about := request.(streamRequest)
	path, err := streampath.Clean(about.GetPath())
	return &registryv1.AdmitRequest{Ref: about.GetNamespace(), Namespace: true, Path: []string{"streams", path, verb}}, err
}

func routePublic(ctx context.Context, request proto.Message) (string, error) {
	about, ok := request.(streamRequest)
	if _, waits := request.(*streamsv1.WaitForEventRequest); !ok || waits {
		return "", nil
	}
	return shardKey(auth.From(ctx).GetOrigin().GetProject(), streampath.Join("/", about.GetPath())), nil
}
