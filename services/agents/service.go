// Package agents is the service that runs agents, keeps their collection, asks the operator's models and
// connects Slack, Telegram and email.
//
// An agent is a stream, a context and a processor. reduce.go folds its stream to a state, and loop.go does the
// one thing that the state calls for and journals what came of it. So after a crash the loop only starts again.
// All of a project's agents are on one shard.
package agents

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/services/agents/channels"
	"github.com/itx/itx/services/agents/model"
)

// DefaultBinding is the name of the model provider that is used unless another is asked for.
const DefaultBinding = "ai"

// Config is what a [Service] needs.
type Config struct {
	Shards *shard.Holder
	// Conn reaches every service, this one's other replicas included.
	Conn grpc.ClientConnInterface
	// Bindings are the operator's model providers, and Channels the kinds of channel, by name.
	Bindings map[string]*model.Binding
	Channels map[string]channels.Kind
	// PublicURL is where the outside reaches a gateway.
	PublicURL string
	// Brief says that the process lasts for one command, and so leaves alone the work that it finds owed.
	Brief   bool
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// How many of each stay in memory with nothing using them.
const (
	idleAgents   = 512
	idleProjects = 1000
)

// A Service is one replica of the agents service.
type Service struct {
	agentsv1.UnsafeAgentsServiceServer

	config  Config
	journal processor.Journal
	tokens  *prometheus.CounterVec
	// background has the goroutines that end with a tenure.
	background sync.WaitGroup

	agents      *resident.Cache[shard.Key, agent]
	collections *resident.Cache[shard.Key, collection]
	connections *resident.Cache[shard.Key, processor.Fold[*agentsv1.ChannelsState]]

	self      agentsv1.AgentsServiceClient
	inlet     agentsv1.InletServiceClient
	streams   streamsv1.StreamsServiceClient
	registry  registryv1.RegistryServiceClient
	authority registryv1.AuthorityServiceClient
	egress    egressv1.EgressServiceClient
	vault     egressv1.VaultServiceClient
	courier   egressv1.CourierServiceClient
}

// New returns a service that serves the shards that its holder takes.
func New(config Config) (*Service, error) {
	journal := streamsv1.NewJournalServiceClient(config.Conn)
	s := &Service{
		config:  config,
		journal: processor.Journal{JournalServiceClient: journal, Due: due.NewRunner(journal, config.Log)},
		tokens: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "itx_ai_tokens_total", Help: "Tokens that models have read and written.",
		}, []string{"binding", "direction"}),
		agents:      resident.NewCache[shard.Key, agent](idleAgents),
		collections: resident.NewCache[shard.Key, collection](idleProjects),
		connections: resident.NewCache[shard.Key, processor.Fold[*agentsv1.ChannelsState]](idleProjects),
		self:        agentsv1.NewAgentsServiceClient(config.Conn),
		inlet:       agentsv1.NewInletServiceClient(config.Conn),
		streams:     streamsv1.NewStreamsServiceClient(config.Conn),
		registry:    registryv1.NewRegistryServiceClient(config.Conn),
		authority:   registryv1.NewAuthorityServiceClient(config.Conn),
		egress:      egressv1.NewEgressServiceClient(config.Conn),
		vault:       egressv1.NewVaultServiceClient(config.Conn),
		courier:     egressv1.NewCourierServiceClient(config.Conn),
	}
	s.journal.Due.Handle(turnWork, 64, s.revive)
	s.journal.Due.Handle(timerWork, 64, s.ring)
	if !config.Brief {
		config.Shards.OnTaken(s.journal.Due.Take)
	}
	return s, config.Metrics.Register(s.tokens)
}

// RPC returns the gRPC services that s implements.
func (s *Service) RPC() []rpc.Service {
	return []rpc.Service{
		{Desc: &agentsv1.AgentsService_ServiceDesc, Impl: s, Door: door, Route: s.route, Shards: s.config.Shards},
		{Desc: &agentsv1.InletService_ServiceDesc, Impl: inlet{s: s}, Internal: true, Route: s.route, Shards: s.config.Shards},
	}
}

// Close waits for what is in flight to end. Close the holder first, and the other services after.
func (s *Service) Close(ctx context.Context) {
	s.journal.Due.Wait(ctx)
	ended := make(chan struct{})
	go func() {
		s.background.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-ctx.Done():
	}
}

// inlet is the door of the gateway and the other services.
type inlet struct {
	agentsv1.UnsafeInletServiceServer
	s *Service
}

// An agentRequest is about one agent.
type agentRequest interface {
	GetNamespace() string
	GetPath() string
}

// door returns the call on a capability that does the same as a request.
func door(request proto.Message) (*registryv1.AdmitRequest, error) {
	name := string(request.ProtoReflect().Descriptor().Name())
	verb := map[string]string{
		"CreateRequest": "create", "ConfigureRequest": "configure", "DeleteRequest": "delete", "GetRequest": "info",
		"MessageRequest": "message", "AskRequest": "ask", "AppendRequest": "append", "SendMessageRequest": "sendMessage", "ResumeRequest": "resume",
		"SnapshotRequest": "processor", "WatchRequest": "liveState",
		"ListRequest": "list", "SnapshotCollectionRequest": "processor", "WatchCollectionRequest": "liveState",
		"ConnectChannelRequest": "connect", "ListChannelsRequest": "list", "DisconnectChannelRequest": "disconnect",
	}[name]
	switch r := request.(type) {
	case *agentsv1.ChatRequest:
		return &registryv1.AdmitRequest{Ref: r.GetRef(), Path: []string{cmp.Or(r.GetBinding(), DefaultBinding), "chat"}}, nil
	case agentRequest:
		return &registryv1.AdmitRequest{Ref: r.GetNamespace(), Namespace: true, Path: []string{"agents", "get", r.GetPath(), verb}}, nil
	case interface{ GetNamespace() string }:
		return &registryv1.AdmitRequest{Ref: r.GetNamespace(), Namespace: true, Path: []string{"agents", verb}}, nil
	case interface{ GetRef() string }:
		return &registryv1.AdmitRequest{Ref: r.GetRef(), Path: []string{"channels", verb}}, nil
	}
	return nil, fmt.Errorf("no door for %s", name)
}

// route sends each request to the holder of its project.
func (s *Service) route(ctx context.Context, request proto.Message) (string, error) {
	switch r := request.(type) {
	case *agentsv1.AskRequest:
		return "", nil // It is two calls, of which the second may be repeated.
	case *agentsv1.HookRequest:
		return s.projectOfHook(ctx, r)
	case interface{ GetProject() string }:
		return r.GetProject(), nil
	}
	return projectOf(ctx), nil
}

// projectOf returns the project of a call that has passed the door.
func projectOf(ctx context.Context) string { return auth.From(ctx).GetOrigin().GetProject() }

// asMember returns ctx for what the platform does in a project. It has passed its guards.
func asMember(ctx context.Context, project string) context.Context {
	origin := &itxv1.Scope{Project: project, Context: project, Base: "/", Lineage: []string{project}}
	return auth.With(ctx, &itxv1.Envelope{Grant: auth.Installed(nil, project), Origin: origin})
}
