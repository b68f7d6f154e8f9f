// Package agents is the service that runs agents, keeps their collection, asks the operator's models and
// connects Slack, Telegram and email. This package wires the parts below it, and adapts RPCs to them.
//
// An agent is a stream, a context and a processor. Package journal folds its stream to a state, package agent
// writes to the stream, and packages loop, scripts and relay act on the state. All of a project's agents are on
// one shard.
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
	"github.com/itx/itx/internal/cluster/budget"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/ai"
	"github.com/itx/itx/services/agents/channels"
	"github.com/itx/itx/services/agents/collection"
	"github.com/itx/itx/services/agents/connections"
	"github.com/itx/itx/services/agents/conversation"
	"github.com/itx/itx/services/agents/loop"
	"github.com/itx/itx/services/agents/notify"
	"github.com/itx/itx/services/agents/relay"
	"github.com/itx/itx/services/agents/scripts"
	"github.com/itx/itx/services/agents/spending"
	"github.com/itx/itx/services/agents/template"
)

// Config is what a [Service] needs.
type Config struct {
	Shards *shard.Holder
	// Conn reaches every service, this one's other replicas included.
	Conn   grpc.ClientConnInterface
	Models ai.Settings
	// Channels are the kinds of channel, by name.
	Channels map[string]channels.Kind
	// PublicURL is where the outside reaches a gateway.
	PublicURL string
	// Brief says that the process lasts for one command, and so does not take over unfinished work.
	Brief   bool
	Metrics prometheus.Registerer
	Log     *slog.Logger
	// Folds bounds the events and snapshots that folds have in flight.
	Folds *budget.Pool
}

// A Service is one replica of the agents service.
type Service struct {
	shards *shard.Holder
	due    *due.Runner
	// background counts the goroutines that end with a tenure.
	background sync.WaitGroup
	api        *api
	inlet      *inlet
	notices    *notify.Service
	chats      *conversation.Service
}

// New returns a service that serves the shards that its holder takes.
func New(config Config) (*Service, error) {
	client := streamsv1.NewJournalServiceClient(config.Conn)
	streams := processor.Journal{JournalServiceClient: client, Due: due.NewRunner(client, config.Log), Memory: config.Folds}
	authority, registry := registryv1.NewAuthorityServiceClient(config.Conn), registryv1.NewRegistryServiceClient(config.Conn)
	tokens := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "itx_ai_tokens_total", Help: "Tokens that models have read and written.",
	}, []string{"binding", "direction"})
	s := &Service{shards: config.Shards, due: streams.Due}

	var turns *loop.Loop
	var relays *relay.Relay
	templates, books := template.New(config.Shards, streams), spending.New(config.Shards, streams, config.Models.DefaultBudget)
	set := agent.NewSet(agent.Config{
		Shards: config.Shards, Journal: streams, Authority: authority, Templates: templates, Background: &s.background, Log: config.Log,
		Workers: func(a *agent.Agent) []agent.Step {
			if a.Birth().GetChannel() == "" {
				return []agent.Step{turns.Step}
			}
			return []agent.Step{turns.Step, relays.Deliver, relays.Presenter()}
		},
	})
	models := &ai.Models{Settings: config.Models, Agents: set, Books: books, Authority: authority, Journal: client, Tokens: tokens, Log: config.Log}
	runner := &scripts.Runner{Agents: set, Authority: authority, Registry: registry, Egress: egressv1.NewEgressServiceClient(config.Conn), Journal: streams}
	collections := collection.New(config.Shards, streams, config.Log)
	connected := connections.New(connections.Config{
		Shards: config.Shards, Journal: streams, Conn: config.Conn, Agents: set, Templates: templates,
		CheckBinding: models.CheckBinding, Kinds: config.Channels, PublicURL: config.PublicURL,
	})
	turns = &loop.Loop{Agents: set, Models: models, Tools: runner, Registry: registry, Journal: client}
	s.notices = notify.New(notify.Config{Shards: config.Shards, Journal: streams, Conn: config.Conn, Connections: connected, Log: config.Log})
	relays = &relay.Relay{Agents: set, Connections: connected, Press: s.notices.Press, Log: config.Log}

	s.chats = conversation.New(set, config.Conn)
	s.api = &api{
		agents: set, Collections: collections, Store: connected, Models: models, authority: authority,
		Service: &spending.Service{Books: books, Registry: registry, Authority: authority, Unpause: set.Unpause},
		templatesAPI: &templatesAPI{templates: templates, checkBinding: models.CheckBinding, registry: authority, followers: func(ctx context.Context, project string) error {
			return followTemplates(ctx, project, set, collections)
		}},
		routed: agentsv1.NewAgentsServiceClient(config.Conn), inlet: agentsv1.NewInletServiceClient(config.Conn),
	}
	s.inlet = &inlet{agents: set, collections: collections, scripts: runner, relay: relays, notices: s.notices, books: books, templates: templates, authority: authority}
	if !config.Brief {
		config.Shards.OnTaken(s.due.Take)
	}
	return s, config.Metrics.Register(tokens)
}

// RPC returns the gRPC services that s implements.
func (s *Service) RPC() []rpc.Service {
	return []rpc.Service{
		{Desc: &agentsv1.AgentsService_ServiceDesc, Impl: s.api, Door: door, Traced: true, Route: s.route, Shards: s.shards},
		{Desc: &agentsv1.NotifyService_ServiceDesc, Impl: s.notices, Door: door, Route: s.route, Shards: s.shards},
		{Desc: &agentsv1.InletService_ServiceDesc, Impl: s.inlet, Internal: true, Route: s.route, Shards: s.shards},
		s.chats.RPC(s.shards),
	}
}

// Close waits for what is in flight to end. Close the holder first, and the other services after.
func (s *Service) Close(ctx context.Context) {
	s.due.Wait(ctx)
	ctx, ended := context.WithCancel(ctx)
	go func() {
		s.background.Wait()
		ended()
	}()
	<-ctx.Done()
}

// door returns the call on a capability that does the same as a request, so that the request passes the same guards.
func door(request proto.Message) (*registryv1.AdmitRequest, error) {
	name := string(request.ProtoReflect().Descriptor().Name())
	verb := map[string]string{
		"CreateRequest": "create", "ConfigureRequest": "configure", "DeleteRequest": "delete", "GetRequest": "info",
		"MessageRequest": "message", "AskRequest": "ask", "AppendRequest": "append", "SendMessageRequest": "sendMessage", "ResumeRequest": "resume",
		"SnapshotRequest": "processor", "WatchRequest": "liveState",
		"ListRequest": "list", "ListLastMessagesRequest": "list", "SnapshotCollectionRequest": "processor", "WatchCollectionRequest": "liveState",
		"StopRequest": "stop", "ListTimersRequest": "timers", "CancelTimerRequest": "cancelTimer", "ForkRequest": "fork", "GetAttachmentRequest": "attachment",
	}[name]
	onContext := map[string][]string{
		"ConnectChannelRequest": {"channels", "connect"}, "ListChannelsRequest": {"channels", "list"}, "DisconnectChannelRequest": {"channels", "disconnect"},
		"SetTemplateRequest": {"agents", "setTemplate"}, "ListTemplatesRequest": {"agents", "templates"}, "DeleteTemplateRequest": {"agents", "deleteTemplate"},
		"SetBudgetRequest": {"budgets", "set"}, "ListBudgetsRequest": {"budgets", "list"}, "RemoveBudgetRequest": {"budgets", "remove"}, "GetCostRequest": {"budgets", "cost"},
		"SetNotifierRequest": {"approvals", "notify"}, "ListNotifiersRequest": {"approvals", "notifiers"}, "RemoveNotifierRequest": {"approvals", "unnotify"},
		"CheckModelsRequest": {ai.DefaultBinding, "chat"},
	}[name]
	switch r := request.(type) {
	case *agentsv1.ChatRequest:
		return &registryv1.AdmitRequest{Ref: r.GetRef(), Path: []string{cmp.Or(r.GetBinding(), ai.DefaultBinding), "chat"}}, nil
	case interface {
		GetNamespace() string
		GetPath() string
	}:
		return &registryv1.AdmitRequest{Ref: r.GetNamespace(), Namespace: true, Path: []string{"agents", "get", r.GetPath(), verb}}, nil
	case interface{ GetNamespace() string }:
		return &registryv1.AdmitRequest{Ref: r.GetNamespace(), Namespace: true, Path: []string{"agents", verb}}, nil
	case interface{ GetRef() string }:
		return &registryv1.AdmitRequest{Ref: r.GetRef(), Path: onContext}, nil
	}
	return nil, fmt.Errorf("no door for %s", name)
}

// route sends each request to the holder of its project.
func (s *Service) route(ctx context.Context, request proto.Message) (string, error) {
	switch r := request.(type) {
	case *agentsv1.AskRequest:
		return "", nil // It makes two calls of its own, which are routed. Only the second is safe to repeat.
	case *agentsv1.HookRequest:
		return s.inlet.projectOfHook(ctx, r)
	case interface{ GetProject() string }:
		return r.GetProject(), nil
	}
	return agent.ProjectOf(ctx), nil
}
