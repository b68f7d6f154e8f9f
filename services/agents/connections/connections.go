// Package connections keeps each project's connections to Slack, Telegram and email, with their secrets.
package connections

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/channels"
	"github.com/itx/itx/services/agents/template"
)

// The stream of a project's connections, and its events.
const (
	channelsPath        = "/itx/channels"
	channelConnected    = processor.TypePrefix + "channel/connected"
	channelDisconnected = processor.TypePrefix + "channel/disconnected"
)

const (
	maxConnections = 1000
	// maxIdle is how many projects' connections stay in memory with nothing using them.
	maxIdle = 1000
)

type fold = processor.Fold[*agentsv1.ChannelsState]

func reduce(state *agentsv1.ChannelsState, e *streamsv1.Event) {
	switch e.GetType() {
	case channelConnected:
		if state.Connections == nil {
			state.Connections = map[string]*agentsv1.ChannelsState_Connection{}
		}
		channel := processor.Payload[agentsv1.Channel](e)
		state.Connections[channel.GetName()] = &agentsv1.ChannelsState_Connection{Channel: channel, Version: e.GetOffset()}
	case channelDisconnected:
		delete(state.GetConnections(), processor.Payload[agentsv1.Channel](e).GetName())
	}
}

// Config is what a [Store] needs.
type Config struct {
	Shards  *shard.Holder
	Journal processor.Journal
	// Conn reaches the registry and egress.
	Conn   grpc.ClientConnInterface
	Agents *agent.Set
	// CheckBinding returns an error unless the caller may give agents the binding that a configuration names.
	CheckBinding func(context.Context, *agentsv1.AgentConfig) error
	Kinds        map[string]channels.Kind
	Templates    *template.Store
	// PublicURL is where the outside reaches a gateway.
	PublicURL string
}

// A Store has the connections of the projects that this replica holds.
type Store struct {
	config    Config
	cache     *resident.Cache[shard.Key, fold]
	authority registryv1.AuthorityServiceClient
	secrets   secretStore
}

// New returns a store.
func New(config Config) *Store {
	return &Store{
		config: config, cache: resident.NewCache[shard.Key, fold](maxIdle), authority: registryv1.NewAuthorityServiceClient(config.Conn),
		secrets: secretStore{egressv1.NewEgressServiceClient(config.Conn), egressv1.NewVaultServiceClient(config.Conn)},
	}
}

func (s *Store) load(ctx context.Context, project string) (*fold, error) {
	tenure, err := s.config.Shards.Tenure(project)
	if err != nil {
		return nil, err
	}
	return s.cache.Get(ctx, shard.Key{Name: project, Epoch: tenure.Epoch}, func() (*fold, error) {
		return processor.Load(ctx, processor.Processor[*agentsv1.ChannelsState]{Name: "channels", Version: 1, Reduce: reduce}, s.config.Journal, tenure, project, channelsPath)
	})
}

// view calls read with a project's connections. If it returns an error, what was read may be out of date.
func (s *Store) view(ctx context.Context, project string, read func(*agentsv1.ChannelsState)) error {
	fold, err := s.load(ctx, project)
	if err != nil {
		return err
	}
	fold.View(read)
	return fold.Tenure().Check()
}

// A Connection is a channel that is ready for use.
type Connection struct {
	Kind channels.Kind
	Link channels.Link
	// Version changes each time that the connection is replaced.
	Version int64
}

// Find returns the connection that has a kind and a name, or nil.
func (s *Store) Find(ctx context.Context, project, kind, name string) (*Connection, error) {
	found, err := s.Named(ctx, project, name)
	if found != nil && found.Link.GetKind() != kind {
		return nil, err
	}
	return found, err
}

// Named returns the connection that has a name, or nil.
func (s *Store) Named(ctx context.Context, project, name string) (found *Connection, _ error) {
	err := s.view(ctx, project, func(state *agentsv1.ChannelsState) {
		c := state.GetConnections()[name]
		if kind := c.GetChannel().GetKind(); s.config.Kinds[kind] != nil {
			link := channels.Link{Channel: c.GetChannel(), Egress: egress{s.config.Conn, project}}
			found = &Connection{Kind: s.config.Kinds[kind], Link: link, Version: c.GetVersion()}
		}
	})
	return found, err
}

// AgentsPath returns the path under which a connection's agents lie.
func AgentsPath(c *agentsv1.Channel) string {
	return agentpath.Collection + "/" + c.GetKind() + "/" + c.GetName()
}

// CheckNewAgent returns an error if a new agent would lie above a connection's agents, and so reach them all.
func (s *Store) CheckNewAgent(ctx context.Context, a *agent.Agent) error {
	var conflict error
	err := s.view(ctx, a.Project, func(state *agentsv1.ChannelsState) {
		for name, connection := range state.GetConnections() {
			if streampath.Under(AgentsPath(connection.GetChannel()), a.Path) {
				conflict = errs.Conflict.Errorf("the agents of the connection %q lie under %q; choose another path", name, a.Path)
			}
		}
	})
	return cmp.Or(err, conflict)
}

// ConnectChannel stores a connection and its secrets, in place of any with the same name. The caller must be an owner.
func (s *Store) ConnectChannel(ctx context.Context, request *agentsv1.ConnectChannelRequest) (*agentsv1.ConnectChannelResponse, error) {
	caller, project := auth.From(ctx), agent.ProjectOf(ctx)
	if err := auth.RequireOwner(caller.GetGrant(), "connecting a channel"); err != nil {
		return nil, err
	}
	c := &agentsv1.Channel{
		Kind: request.GetKind(), Name: request.GetName(), Secrets: proto.CloneOf(request.GetSecrets()), AllowSenders: request.GetAllowSenders(),
		Agent: request.GetAgent(), ApiUrl: request.GetApiUrl(), Smtp: request.GetSmtp(), Context: caller.GetOrigin().GetContext(),
	}
	fold, err := s.load(ctx, project)
	if err == nil {
		fold.View(func(state *agentsv1.ChannelsState) { err = checkName(state, c) })
	}
	if err == nil {
		err = s.check(ctx, project, c)
	}
	if err == nil {
		err = s.secrets.store(ctx, c, s.config.Kinds[c.GetKind()])
	}
	if err != nil {
		return nil, err
	}
	return &agentsv1.ConnectChannelResponse{Channel: s.withHookURL(project, c)}, s.replace(ctx, fold, c.GetName(), c)
}

// checkName returns an error if another context has a connection with the name of c, which may be nil.
func checkName(state *agentsv1.ChannelsState, c *agentsv1.Channel) error {
	if other := state.GetConnections()[c.GetName()].GetChannel(); c != nil && other != nil && other.GetContext() != c.GetContext() {
		return errs.Conflict.Errorf("the context %s has a connection named %q, and names are the whole project's; choose another, or disconnect that one", other.GetContext(), c.GetName())
	}
	return nil
}

func (s *Store) check(ctx context.Context, project string, c *agentsv1.Channel) error {
	config := c.GetAgent()
	if name := config.GetTemplate(); name != "" {
		t, err := s.config.Templates.Find(ctx, project, auth.From(ctx).GetOrigin().GetLineage(), name)
		if t == nil {
			return cmp.Or(err, error(errs.NotFound.Errorf("agent.template: there is no template %.80q; agents.templates() lists those that there are", name)))
		}
		config = template.Merge(t.GetConfig(), config)
	}
	switch {
	case s.config.Kinds[c.GetKind()] == nil:
		return errs.BadRequest.Errorf("there is no kind of channel %.80q; use %s", c.GetKind(), strings.Join(slices.Sorted(maps.Keys(s.config.Kinds)), ", "))
	case config.GetAllow() == nil:
		return errs.BadRequest.Errorf(`agent.allow must list all that the channel's agents may use, such as [["fetch"]], or [] for nothing`)
	}
	if _, err := s.authority.Renarrow(ctx, &registryv1.RenarrowRequest{Context: c.GetContext(), Narrow: agent.Narrowing(config), Check: true}); err != nil {
		return errs.From(err).Prefixf("agent")
	}
	threads, err := agentpath.Resolve(AgentsPath(c), "/")
	for ; err == nil && threads != agentpath.Collection; threads = path.Dir(threads) {
		var above *agent.Agent
		above, err = s.config.Agents.Load(ctx, project, threads)
		if err == nil && above.Birth() != nil {
			err = errs.Conflict.Errorf("the connection's agents would lie under the agent %q, which would reach them all", threads)
		}
	}
	return cmp.Or(err, s.config.CheckBinding(ctx, config))
}

func (s *Store) withHookURL(project string, c *agentsv1.Channel) *agentsv1.Channel {
	c = proto.CloneOf(c)
	c.HookUrl = strings.TrimSuffix(s.config.PublicURL, "/") + "/hooks/" + project + "/" + c.GetKind() + "/" + c.GetName()
	return c
}

// ListChannels returns a page of the project's connections, in the order of their names.
func (s *Store) ListChannels(ctx context.Context, request *agentsv1.ListChannelsRequest) (*agentsv1.ListChannelsResponse, error) {
	if auth.IsConfined(auth.From(ctx).GetGrant()) {
		return nil, errs.Forbidden.Errorf("the connections are the whole project's, and confined code cannot list them")
	}
	var all []*agentsv1.Channel
	project := agent.ProjectOf(ctx)
	err := s.view(ctx, project, func(state *agentsv1.ChannelsState) {
		for _, connection := range state.GetConnections() {
			all = append(all, s.withHookURL(project, connection.GetChannel()))
		}
	})
	return &agentsv1.ListChannelsResponse{Channels: paging.Of(all, (*agentsv1.Channel).GetName, request.GetAfter(), request.GetLimit())}, err
}

// DisconnectChannel removes a connection and the secrets that were stored for it. The caller must be an owner.
func (s *Store) DisconnectChannel(ctx context.Context, request *agentsv1.DisconnectChannelRequest) (*agentsv1.DisconnectChannelResponse, error) {
	if err := auth.RequireOwner(auth.From(ctx).GetGrant(), "disconnecting a channel"); err != nil {
		return nil, err
	}
	fold, err := s.load(ctx, agent.ProjectOf(ctx))
	if err != nil {
		return nil, err
	}
	return &agentsv1.DisconnectChannelResponse{}, s.replace(ctx, fold, request.GetName(), nil)
}

// replace sets the connection with a name, or for nil removes it. It releases the hold and the secrets that only
// the previous one needed.
func (s *Store) replace(ctx context.Context, fold *fold, name string, after *agentsv1.Channel) error {
	caller := auth.From(ctx)
	var before *agentsv1.Channel
	fold.View(func(state *agentsv1.ChannelsState) { before = state.GetConnections()[name].GetChannel() })
	released, err := s.holdsOf(ctx, before)
	if err != nil {
		return err
	}
	err = fold.Decide(ctx, func(state *agentsv1.ChannelsState) (*streamsv1.CommitRequest, error) {
		commit := &streamsv1.CommitRequest{Sources: []*streamsv1.Source{auth.Source(caller)}, DeleteRecords: released}
		before = state.GetConnections()[name].GetChannel()
		switch taken := checkName(state, after); {
		case taken != nil:
			return nil, taken
		case before == nil && after == nil:
			return nil, errs.NotFound.Errorf("there is no connection %.80q; channels.list() shows those that there are", name)
		case before == nil && len(state.GetConnections()) >= maxConnections:
			return nil, errs.LimitExceeded.Errorf("the project has %d connections, which is the limit", maxConnections)
		case after == nil:
			commit.Events = append(commit.Events, processor.Event(channelDisconnected, &agentsv1.Channel{Kind: before.GetKind(), Name: name}))
			commit.Essential = true // A full project can still disconnect.
		default:
			commit.Events = append(commit.Events, processor.Event(channelConnected, after))
			commit.Records = []*streamsv1.Record{{Key: holdKey(caller.GetOrigin(), name)}}
		}
		return commit, nil
	})
	if err != nil {
		return err
	}
	return s.secrets.drop(ctx, before, after)
}

// holdKey returns the key of a hold: the record that keeps a connection's context from expiring. The connection's
// agents inherit from that context.
func holdKey(at *itxv1.Scope, name string) string {
	return streampath.Hold(at.GetBase(), channelsPath+"/"+name)
}

// holdsOf returns the keys of the holds of a connection, which may be nil. One whose context has gone has none.
func (s *Store) holdsOf(ctx context.Context, c *agentsv1.Channel) ([]string, error) {
	if c == nil {
		return nil, nil
	}
	admitted, err := s.authority.Admit(ctx, &registryv1.AdmitRequest{Grant: auth.Installed(nil, agent.ProjectOf(ctx)), Ref: c.GetContext()})
	if errs.Is(err, errs.NotFound) {
		return nil, nil
	}
	return []string{holdKey(admitted.GetOrigin(), c.GetName())}, err
}
