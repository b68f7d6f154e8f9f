// Package notify tells people of held calls through a project's connections, and takes their decisions from its buttons.
package notify

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net/mail"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/channels"
	"github.com/itx/itx/services/agents/connections"
)

const (
	notifiersPath   = "/itx/notifiers"
	notifierSet     = processor.TypePrefix + "notifier/set"
	notifierRemoved = processor.TypePrefix + "notifier/removed"

	maxNotifiers = 10_000
	maxIdle      = 1024
)

type fold = processor.Fold[*agentsv1.NotifiersState]

func reduce(state *agentsv1.NotifiersState, e *streamsv1.Event) {
	switch e.GetType() {
	case notifierSet:
		if state.Notifiers == nil {
			state.Notifiers = map[string]*agentsv1.Notifier{}
		}
		n := processor.Payload[agentsv1.Notifier](e)
		state.Notifiers[n.GetKey()] = n
	case notifierRemoved:
		delete(state.Notifiers, processor.Payload[agentsv1.Notifier](e).GetKey())
	}
}

// Connections finds a project's connection by its name, or returns nil.
type Connections interface {
	Named(ctx context.Context, project, name string) (*connections.Connection, error)
}

// Config is what a [Service] needs.
type Config struct {
	Shards      *shard.Holder
	Journal     processor.Journal
	Conn        grpc.ClientConnInterface
	Connections Connections
	Log         *slog.Logger
}

// A Service implements [agentsv1.NotifyServiceServer] for the projects that this replica holds.
type Service struct {
	agentsv1.UnsafeNotifyServiceServer
	config Config
	cache  *resident.Cache[shard.Key, fold]
	turns  turns
}

// New returns a service, which handles its due work.
func New(config Config) *Service {
	s := &Service{config: config, cache: resident.NewCache[shard.Key, fold](maxIdle)}
	config.Journal.Due.Handle(noticeWork, noticesAtOnce, s.reconcile)
	return s
}

func (s *Service) load(ctx context.Context, project string) (*fold, error) {
	tenure, err := s.config.Shards.Tenure(project)
	if err != nil {
		return nil, err
	}
	return s.cache.Get(ctx, shard.Key{Name: project, Epoch: tenure.Epoch}, func() (*fold, error) {
		notifiers := processor.Processor[*agentsv1.NotifiersState]{Name: "notifiers", Version: 1, Reduce: reduce}
		return processor.Load(ctx, notifiers, s.config.Journal, tenure, project, notifiersPath)
	})
}

// list returns a project's notifiers, by key.
func (s *Service) list(ctx context.Context, project string) (all []*agentsv1.Notifier, _ error) {
	fold, err := s.load(ctx, project)
	if err != nil {
		return nil, err
	}
	fold.View(func(state *agentsv1.NotifiersState) { all = slices.Collect(maps.Values(state.GetNotifiers())) })
	slices.SortFunc(all, func(a, b *agentsv1.Notifier) int { return strings.Compare(a.GetKey(), b.GetKey()) })
	return all, fold.Tenure().Check()
}

// SetNotifier implements [agentsv1.NotifyServiceServer].
func (s *Service) SetNotifier(ctx context.Context, request *agentsv1.SetNotifierRequest) (*agentsv1.SetNotifierResponse, error) {
	caller, project := auth.From(ctx), agent.ProjectOf(ctx)
	if err := auth.RequireOwner(caller.GetGrant(), "choosing where held calls are sent"); err != nil {
		return nil, err
	}
	n := &agentsv1.Notifier{Key: request.GetKey(), Connection: request.GetConnection(), To: request.GetTo(), Context: caller.GetOrigin().GetContext()}
	if request.GetContext() != "" {
		found, err := registryv1.NewRegistryServiceClient(s.config.Conn).GetContext(ctx, &registryv1.GetContextRequest{Ref: n.GetContext(), Id: request.GetContext()})
		if err != nil {
			return nil, errs.From(shard.Unmoved(err)).Prefixf("context")
		}
		n.Context = found.GetContext().GetId()
	}
	fold, err := s.load(ctx, project)
	if err == nil {
		err = s.check(ctx, project, n)
	}
	if err == nil {
		_, err = s.config.Journal.Write(ctx, fold.Tenure(), &streamsv1.CommitRequest{
			Namespace: project, Path: streampath.Approvals, Subscription: agent.Subscription("notifiers", -1, approvalRequested, approvalDecided),
		})
	}
	if err != nil {
		return nil, err
	}
	return &agentsv1.SetNotifierResponse{Notifier: n}, fold.Decide(ctx, func(state *agentsv1.NotifiersState) (*streamsv1.CommitRequest, error) {
		switch before := state.GetNotifiers()[n.GetKey()]; {
		case proto.Equal(before, n):
			return nil, nil
		case before == nil && len(state.GetNotifiers()) >= maxNotifiers:
			return nil, errs.LimitExceeded.Errorf("the project has %d notifiers, which is the limit", maxNotifiers)
		}
		return &streamsv1.CommitRequest{Events: []*streamsv1.EventInput{processor.Event(notifierSet, n)}, Sources: []*streamsv1.Source{auth.Source(caller)}}, nil
	})
}

func (s *Service) check(ctx context.Context, project string, n *agentsv1.Notifier) error {
	connection, kind, err := s.connection(ctx, project, n.GetConnection())
	switch {
	case connection == nil:
		return cmp.Or(err, error(errs.NotFound.Errorf("there is no connection %.80q; channels.list() shows those that there are", n.GetConnection())))
	case n.GetTo() == "" || isEmail(n.GetTo()): // Any kind can look a person up by that.
		return nil
	}
	return kind.CheckAddress(n.GetTo())
}

func isEmail(text string) bool {
	address, err := mail.ParseAddress(text)
	return err == nil && address.Address == text
}

// connection returns nil unless a connection has the name and can send notices.
func (s *Service) connection(ctx context.Context, project, name string) (*connections.Connection, channels.Notifier, error) {
	found, err := s.config.Connections.Named(ctx, project, name)
	if found != nil {
		if kind, ok := found.Kind.(channels.Notifier); ok {
			return found, kind, err
		}
	}
	return nil, nil, err
}

// ListNotifiers implements [agentsv1.NotifyServiceServer].
func (s *Service) ListNotifiers(ctx context.Context, _ *agentsv1.ListNotifiersRequest) (*agentsv1.ListNotifiersResponse, error) {
	if err := auth.RequireOwner(auth.From(ctx).GetGrant(), "listing where held calls are sent"); err != nil {
		return nil, err
	}
	all, err := s.list(ctx, agent.ProjectOf(ctx))
	return &agentsv1.ListNotifiersResponse{Notifiers: all}, err
}

// RemoveNotifier implements [agentsv1.NotifyServiceServer].
func (s *Service) RemoveNotifier(ctx context.Context, request *agentsv1.RemoveNotifierRequest) (*agentsv1.RemoveNotifierResponse, error) {
	if err := auth.RequireOwner(auth.From(ctx).GetGrant(), "choosing where held calls are sent"); err != nil {
		return nil, err
	}
	_, removed, err := s.remove(ctx, agent.ProjectOf(ctx), func(n *agentsv1.Notifier) bool { return n.GetKey() == request.GetKey() })
	if err == nil && !removed {
		err = errs.NotFound.Errorf("there is no notifier %.80q; approvals.notifiers() shows those that there are", request.GetKey())
	}
	return &agentsv1.RemoveNotifierResponse{}, err
}

// Forget removes the notifiers of deleted contexts, and erases their events, which may have people's addresses.
func (s *Service) Forget(ctx context.Context, project string, contexts []string) error {
	fold, _, err := s.remove(ctx, project, func(n *agentsv1.Notifier) bool { return slices.Contains(contexts, n.GetContext()) })
	if err != nil {
		return err
	}
	return fold.EraseContexts(ctx, contexts)
}

func (s *Service) remove(ctx context.Context, project string, selects func(*agentsv1.Notifier) bool) (_ *fold, removed bool, _ error) {
	fold, err := s.load(ctx, project)
	if err != nil {
		return nil, false, err
	}
	err = fold.Decide(ctx, func(state *agentsv1.NotifiersState) (*streamsv1.CommitRequest, error) {
		commit := &streamsv1.CommitRequest{Essential: true}
		for key, n := range state.GetNotifiers() {
			if selects(n) {
				commit.Events = append(commit.Events, processor.Event(notifierRemoved, &agentsv1.Notifier{Key: key, Context: n.GetContext()}))
			}
		}
		removed = len(commit.GetEvents()) > 0
		if !removed {
			return nil, nil
		}
		return commit, nil
	})
	return fold, removed, err
}
