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
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/agentpath"
	"github.com/itx/itx/internal/auth"
	"github.com/itx/itx/internal/errs"
	"github.com/itx/itx/internal/paging"
	"github.com/itx/itx/internal/processor"
	"github.com/itx/itx/internal/shard"
	"github.com/itx/itx/internal/streampath"
	"github.com/itx/itx/internal/value"
	"github.com/itx/itx/services/agents/channels"
)

// The stream of a project's connections, and its events.
const (
	channelsPath        = "/itx/channels"
	channelConnected    = processor.TypePrefix + "channel/connected"
	channelDisconnected = processor.TypePrefix + "channel/disconnected"
)

const (
	maxConnections = 1000
	projectSecrets = "/secrets/"
	// nowhere is the pin of a secret that only verifies what arrives.
	nowhere = "https://verify.invalid"
)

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
	err = fold.Decide(ctx, func(state *agentsv1.ChannelsState) (*streamsv1.CommitRequest, error) {
		if state.GetConnections()[c.GetName()] == nil && len(state.GetConnections()) >= maxConnections {
			return nil, errs.LimitExceeded.Errorf("the project has %d connections, which is the limit", maxConnections)
		}
		commit := commitOf(event(channelConnected, c))
		// Its agents inherit from its context, which must not expire.
		commit.Sources, commit.Records = []*streamsv1.Source{auth.Source(caller)}, []*streamsv1.Record{{Key: streampath.Hold(caller.GetOrigin().GetBase(), channelsPath)}}
		return commit, nil
	})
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

// storeSecrets leaves a connection with only the paths of secrets that exist. Material is stored, pinned to
// where the connection sends it.
func (s *Service) storeSecrets(ctx context.Context, c *agentsv1.Channel, secrets []channels.Secret) error {
	var names []string
	for _, secret := range secrets {
		names = append(names, secret.Name)
	}
	for field := range c.GetSecrets().ProtoReflect().Range {
		if !slices.Contains(names, field.JSONName()) {
			return errs.BadRequest.Errorf("this connection has no use for secrets.%s; it takes %s", field.JSONName(), strings.Join(names, " and "))
		}
	}
	check := &egressv1.CheckSecretsRequest{Namespace: projectOf(ctx), Caller: auth.From(ctx)}
	for _, secret := range secrets {
		if *secret.Field = strings.TrimSpace(*secret.Field); *secret.Field == "" {
			return errs.BadRequest.Errorf(`secrets.%s is missing; give the secret's text, or the path of one such as "/secrets/NAME"`, secret.Name)
		}
		if strings.HasPrefix(*secret.Field, projectSecrets) {
			check.Paths = append(check.Paths, *secret.Field)
		}
	}
	if _, err := s.vault.CheckSecrets(ctx, check); err != nil {
		return err
	}
	for _, secret := range secrets {
		if strings.HasPrefix(*secret.Field, projectSecrets) {
			continue
		}
		stored, err := s.egress.SetSecret(ctx, &egressv1.SetSecretRequest{
			Ref: c.GetContext(), Path: ownSecrets(c) + secret.Name, Material: string(value.Of(*secret.Field)),
			Origins: []string{cmp.Or(secret.Origin, nowhere)}, Places: strings.Fields(secret.Place),
		})
		if err != nil {
			return errs.From(err).Prefixf("secrets.%s", secret.Name)
		}
		*secret.Field = stored.GetSecret().GetPath()
	}
	return nil
}

// ownSecrets starts the paths of the secrets that were stored for a connection, and go with it.
func ownSecrets(c *agentsv1.Channel) string { return projectSecrets + "channels/" + c.GetName() + "/" }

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
	var c *agentsv1.Channel
	if err := fold.Decide(ctx, func(state *agentsv1.ChannelsState) (*streamsv1.CommitRequest, error) {
		if c = state.GetConnections()[request.GetName()].GetChannel(); c == nil {
			return nil, errs.NotFound.Errorf("there is no connection %.80q; channels.list() shows those that there are", request.GetName())
		}
		commit := commitOf(event(channelDisconnected, &agentsv1.Channel{Kind: c.GetKind(), Name: c.GetName()}))
		commit.Sources = []*streamsv1.Source{auth.Source(caller)}
		return commit, nil
	}); err != nil {
		return nil, err
	}
	for _, secret := range c.GetSecrets().ProtoReflect().Range {
		if strings.HasPrefix(secret.String(), ownSecrets(c)) {
			_, err := s.egress.DeleteSecret(ctx, &egressv1.DeleteSecretRequest{Ref: caller.GetOrigin().GetContext(), Path: secret.String()})
			if err != nil && !errs.Is(err, errs.NotFound) {
				return nil, errs.From(shard.Unmoved(err)).Prefixf("the connection is gone, and its secret %s is not", secret.String())
			}
		}
	}
	return &agentsv1.DisconnectChannelResponse{}, nil
}
