package agents

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
)

// The stream of a project's connections, and its events.
const (
	channelsPath        = "/itx/channels"
	channelConnected    = processor.TypePrefix + "channel/connected"
	channelDisconnected = processor.TypePrefix + "channel/disconnected"
)

const maxConnections = 1000

func reduceChannels(state *agentsv1.ChannelsState, e *streamsv1.Event) {
	switch channel := processor.Payload[agentsv1.Channel](e); e.GetType() {
	case channelConnected:
		set(&state.Connections, channel.GetName(), &agentsv1.ChannelsState_Connection{Channel: channel, Version: e.GetOffset()})
	case channelDisconnected:
		delete(state.GetConnections(), channel.GetName())
	}
}

func (s *Service) channelsOf(ctx context.Context, project string) (*processor.Fold[*agentsv1.ChannelsState], error) {
	tenure, err := s.config.Shards.Tenure(project)
	if err != nil {
		return nil, err
	}
	return s.connections.Get(ctx, shard.Key{Name: project, Epoch: tenure.Epoch}, func() (*processor.Fold[*agentsv1.ChannelsState], error) {
		return processor.Load(ctx, processor.Processor[*agentsv1.ChannelsState]{Name: "channels", Version: 1, Reduce: reduceChannels}, s.journal, tenure, project, channelsPath)
	})
}

// connection returns the connection that has a kind and a name, or nil.
func (s *Service) connection(ctx context.Context, project, kind, name string) (found *agentsv1.ChannelsState_Connection, _ error) {
	fold, err := s.channelsOf(ctx, project)
	if err != nil {
		return nil, err
	}
	fold.View(func(state *agentsv1.ChannelsState) { found = state.GetConnections()[name] })
	if found.GetChannel().GetKind() != kind || s.config.Channels[kind] == nil {
		found = nil
	}
	return found, fold.Tenure().Check()
}

// threadsOf returns the path under which a connection's agents lie.
func threadsOf(c *agentsv1.Channel) string {
	return agentpath.Collection + "/" + c.GetKind() + "/" + c.GetName()
}

// checkNotAboveChannel returns an error if a new agent would reach, and answer for, all of a connection's agents.
func (s *Service) checkNotAboveChannel(ctx context.Context, a *agent) error {
	fold, err := s.channelsOf(ctx, a.project)
	if err != nil {
		return err
	}
	fold.View(func(state *agentsv1.ChannelsState) {
		for name, connection := range state.GetConnections() {
			if streampath.Under(threadsOf(connection.GetChannel()), a.path) {
				err = errs.Conflict.Errorf("the agents of the connection %q lie under %q; choose another path", name, a.path)
			}
		}
	})
	return err
}

// ConnectChannel implements [agentsv1.AgentsServiceServer].
func (s *Service) ConnectChannel(ctx context.Context, request *agentsv1.ConnectChannelRequest) (*agentsv1.ConnectChannelResponse, error) {
	caller, project := auth.From(ctx), projectOf(ctx)
	if err := auth.RequireOwner(caller.GetGrant(), "connecting a channel"); err != nil {
		return nil, err
	}
	c := &agentsv1.Channel{
		Kind: request.GetKind(), Name: request.GetName(), Secrets: proto.CloneOf(request.GetSecrets()), AllowSenders: request.GetAllowSenders(),
		Agent: request.GetAgent(), ApiUrl: request.GetApiUrl(), Smtp: request.GetSmtp(), Context: caller.GetOrigin().GetContext(),
	}
	fold, err := s.channelsOf(ctx, project)
	if err == nil {
		err = s.checkChannel(ctx, c)
	}
	if err != nil {
		return nil, err
	}
	secrets, err := s.config.Channels[c.GetKind()].Prepare(c)
	if err == nil {
		err = s.storeSecrets(ctx, c, secrets)
	}
	if err != nil {
		return nil, err
	}
	err = s.replaceChannel(ctx, fold, c.GetName(), c)
	return &agentsv1.ConnectChannelResponse{Channel: s.shown(project, c)}, err
}

func (s *Service) checkChannel(ctx context.Context, c *agentsv1.Channel) error {
	switch {
	case s.config.Channels[c.GetKind()] == nil:
		return errs.BadRequest.Errorf("there is no kind of channel %.80q; use %s", c.GetKind(), strings.Join(slices.Sorted(maps.Keys(s.config.Channels)), ", "))
	case c.GetAgent().GetAllow() == nil:
		return errs.BadRequest.Errorf(`agent.allow must list all that the channel's agents may use, such as [["fetch"]], or [] for nothing`)
	}
	if _, err := s.authority.Renarrow(ctx, &registryv1.RenarrowRequest{Context: c.GetContext(), Narrow: narrowing(c.GetAgent()), Check: true}); err != nil {
		return errs.From(err).Prefixf("agent")
	}
	threads, err := agentpath.Resolve(threadsOf(c), "/")
	for ; err == nil && threads != agentpath.Collection; threads = path.Dir(threads) {
		var above *agent
		if above, err = s.load(ctx, projectOf(ctx), threads); err == nil && above.birth() != nil {
			err = errs.Conflict.Errorf("the connection's agents would lie under the agent %q, which would reach them all", threads)
		}
	}
	return cmp.Or(err, s.checkBinding(ctx, c.GetAgent()))
}

func (s *Service) shown(project string, c *agentsv1.Channel) *agentsv1.Channel {
	c = proto.CloneOf(c)
	c.HookUrl = strings.TrimSuffix(s.config.PublicURL, "/") + "/hooks/" + project + "/" + c.GetKind() + "/" + c.GetName()
	return c
}

// ListChannels implements [agentsv1.AgentsServiceServer].
func (s *Service) ListChannels(ctx context.Context, request *agentsv1.ListChannelsRequest) (*agentsv1.ListChannelsResponse, error) {
	if auth.IsConfined(auth.From(ctx).GetGrant()) {
		return nil, errs.Forbidden.Errorf("the connections are the whole project's, and confined code cannot list them")
	}
	fold, err := s.channelsOf(ctx, projectOf(ctx))
	if err != nil {
		return nil, err
	}
	var all []*agentsv1.Channel
	fold.View(func(state *agentsv1.ChannelsState) {
		for _, connection := range state.GetConnections() {
			all = append(all, s.shown(projectOf(ctx), connection.GetChannel()))
		}
	})
	return &agentsv1.ListChannelsResponse{Channels: paging.Of(all, (*agentsv1.Channel).GetName, request.GetAfter(), request.GetLimit())}, fold.Tenure().Check()
}

// DisconnectChannel implements [agentsv1.AgentsServiceServer].
func (s *Service) DisconnectChannel(ctx context.Context, request *agentsv1.DisconnectChannelRequest) (*agentsv1.DisconnectChannelResponse, error) {
	caller := auth.From(ctx)
	if err := auth.RequireOwner(caller.GetGrant(), "disconnecting a channel"); err != nil {
		return nil, err
	}
	fold, err := s.channelsOf(ctx, projectOf(ctx))
	if err != nil {
		return nil, err
	}
	return &agentsv1.DisconnectChannelResponse{}, s.replaceChannel(ctx, fold, request.GetName(), nil)
}

// replaceChannel sets the connection with a name, or for nil removes it. What only the one before needed goes.
func (s *Service) replaceChannel(ctx context.Context, fold *processor.Fold[*agentsv1.ChannelsState], name string, after *agentsv1.Channel) error {
	caller := auth.From(ctx)
	var before *agentsv1.Channel
	fold.View(func(state *agentsv1.ChannelsState) { before = state.GetConnections()[name].GetChannel() })
	released, err := s.holdsOf(ctx, before)
	if err != nil {
		return err
	}
	if err := fold.Decide(ctx, func(state *agentsv1.ChannelsState) (*streamsv1.CommitRequest, error) {
		commit := &streamsv1.CommitRequest{Sources: []*streamsv1.Source{auth.Source(caller)}, DeleteRecords: released}
		switch before = state.GetConnections()[name].GetChannel(); {
		case before == nil && after == nil:
			return nil, errs.NotFound.Errorf("there is no connection %.80q; channels.list() shows those that there are", name)
		case before == nil && len(state.GetConnections()) >= maxConnections:
			return nil, errs.LimitExceeded.Errorf("the project has %d connections, which is the limit", maxConnections)
		case after == nil:
			commit.Events = append(commit.Events, event(channelDisconnected, &agentsv1.Channel{Kind: before.GetKind(), Name: name}))
			commit.Essential = true // A full project can still disconnect.
		default:
			commit.Events = append(commit.Events, event(channelConnected, after))
			commit.Records = []*streamsv1.Record{{Key: holdKey(caller.GetOrigin(), name)}}
		}
		return commit, nil
	}); err != nil {
		return err
	}
	return s.dropSecrets(ctx, before, after)
}

// holdKey returns the key of the record that keeps a connection's context, which its agents inherit from, from expiring.
func holdKey(at *itxv1.Scope, name string) string {
	return streampath.Hold(at.GetBase(), channelsPath+"/"+name)
}

// holdsOf returns the keys of the holds of a connection, which may be nil. One whose context has gone has none.
func (s *Service) holdsOf(ctx context.Context, c *agentsv1.Channel) ([]string, error) {
	if c == nil {
		return nil, nil
	}
	admitted, err := s.authority.Admit(ctx, &registryv1.AdmitRequest{Grant: auth.Installed(nil, projectOf(ctx)), Ref: c.GetContext()})
	if errs.Is(err, errs.NotFound) {
		return nil, nil
	}
	return []string{holdKey(admitted.GetOrigin(), c.GetName())}, err
}
