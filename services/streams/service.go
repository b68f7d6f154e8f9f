// Package streams is the service that keeps the journals: it appends, reads, tails and delivers events, and is the
// only writer of the store. This package wires those below it together, and adapts gRPC to them.
package streams

import (
	"context"
	"log/slog"
	"runtime"

	"google.golang.org/grpc"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/budget"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/services/streams/access"
	"github.com/itx/itx/services/streams/appends"
	"github.com/itx/itx/services/streams/erasing"
	"github.com/itx/itx/services/streams/inflight"
	"github.com/itx/itx/services/streams/journal"
	"github.com/itx/itx/services/streams/quota"
	"github.com/itx/itx/services/streams/receiver"
	"github.com/itx/itx/services/streams/schedule"
	"github.com/itx/itx/services/streams/storage"
	"github.com/itx/itx/services/streams/subscription"
	"github.com/itx/itx/services/streams/tails"
)

// An Owner is another service that checks and commits the appends of its own event types to its own streams.
type Owner = appends.Owner

// A Keeper is another service that keeps its state in some streams.
type Keeper = erasing.Keeper

// A Use is something that takes room in a project.
type Use = quota.Use

// Config is what a [Service] needs.
type Config struct {
	Store  store.Store
	Shards *shard.Holder
	// Conn reaches every service, this one's other replicas included.
	Conn grpc.ClientConnInterface
	// Lanes is the number of groups that may be committing at once.
	Lanes int
	// Quota is how many bytes a project may store. Zero means any.
	Quota  int64
	Owners []Owner
	// Keepers are the services that fold streams, whose events callers cannot simply erase.
	Keepers []Keeper
	// UseOf says what a stream is a part of, or for "" the records that belong to no stream. The error of a full
	// project names the largest.
	UseOf func(path string) Use
	// Deliveries bounds the events that subscriptions and schedules have in memory.
	Deliveries *budget.Pool
	// Fetch is the capability through which webhooks are sent.
	Fetch  string
	Agents receiver.Agents
	Log    *slog.Logger
}

// A Service is one replica of the streams service.
type Service struct {
	journal       *journal.Journal
	quota         *quota.Tracker
	subscriptions *subscription.Loader
	due           *due.Runner
	rpc           []rpc.Service
}

// New returns a service that serves the shards that its holder takes.
func New(config Config) (*Service, error) {
	reader := storage.Reader{Store: config.Store}
	guards := access.Guards{Authority: registryv1.NewAuthorityServiceClient(config.Conn)}
	streamsClient, journalClient := streamsv1.NewStreamsServiceClient(config.Conn), streamsv1.NewJournalServiceClient(config.Conn)
	inFlight := inflight.New(config.Deliveries)
	subscriptions, err := subscription.NewLoader(&receiver.Client{
		Guards: guards, Journal: journalClient, Fetch: config.Fetch,
		Agents: config.Agents, Egress: egressv1.NewEgressServiceClient(config.Conn),
		Registry: registryv1.NewRegistryServiceClient(config.Conn), Vault: egressv1.NewVaultServiceClient(config.Conn),
	}, inFlight)
	if err != nil {
		return nil, err
	}
	s := &Service{subscriptions: subscriptions, due: due.NewRunner(journalClient, config.Log)}
	s.quota = quota.New(quota.Config{
		Limit: config.Quota, Measure: reader.Size, EachSize: reader.EachSize, UseOf: config.UseOf, Log: config.Log,
		Share: func() float64 { return float64(config.Shards.Held()) / shard.Count },
	})
	s.journal = journal.New(journal.Config{
		Store: config.Store, Shards: config.Shards, Quota: s.quota, Lanes: config.Lanes, LoadDeliveries: subscriptions.Load, Notify: s.due.Notify, Log: config.Log,
	})
	scheduler := &schedule.Scheduler{Journal: s.journal, Guards: guards, InFlight: inFlight, Due: s.due}
	s.due.Handle(journal.PendingWork, 16, s.journal.ResumePending)
	s.due.Handle(schedule.Work, 256, scheduler.Fire)
	eraser := &erasing.Eraser{Journal: s.journal, Keepers: config.Keepers}
	s.due.Handle(journal.AgeWork, 4, eraser.EraseByAge)
	config.Shards.OnTaken(s.due.Take)

	public := &streamsServer{
		Appender:  appends.New(s.journal, config.Owners, guards, streamsClient),
		Server:    &tails.Server{Journal: s.journal, Guards: guards, Cluster: streamsClient, Reads: fair.NewTurns(max(2*runtime.GOMAXPROCS(0), 8))},
		API:       &subscription.API{Journal: s.journal},
		Scheduler: scheduler, Eraser: eraser,
		journal: s.journal, reader: reader,
	}
	internal := &journalServer{Eraser: eraser, schedules: scheduler, subscriptions: subscriptions, journal: s.journal, reader: reader, cluster: journalClient}
	s.rpc = []rpc.Service{
		{Desc: &streamsv1.StreamsService_ServiceDesc, Impl: public, Door: access.Door, Traced: true, Route: public.route, Shards: config.Shards},
		{Desc: &streamsv1.BackupService_ServiceDesc, Impl: backupServer{store: config.Store}, Route: rpc.Anywhere},
		{Desc: &streamsv1.JournalService_ServiceDesc, Impl: internal, Internal: true, Route: internal.route, Shards: config.Shards},
	}
	return s, nil
}

// RPC returns the gRPC services that s implements.
func (s *Service) RPC() []rpc.Service { return s.rpc }

// Close waits for the commits that are queued. Close the holder first.
func (s *Service) Close(ctx context.Context) {
	s.journal.Close()
	s.due.Wait(ctx)
	s.quota.Close()
	s.subscriptions.Wait()
}

// Writes returns what a commit's records and due work are in a store. It is for a store that no service has open.
func Writes(commit *streamsv1.CommitRequest) []store.Write {
	var batch storage.Batch
	batch.AddRequest(commit)
	return batch.Writes
}
