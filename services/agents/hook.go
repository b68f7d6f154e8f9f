package agents

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/channels"
)

// errNoHook is the same whatever is missing, since anyone can ask.
var errNoHook error = errs.NotFound.Errorf("there is no such hook; channels.list() has the URL of each")

func (s *Service) projectOfHook(ctx context.Context, request *agentsv1.HookRequest) (string, error) {
	admitted, err := s.authority.Admit(ctx, &registryv1.AdmitRequest{Grant: &itxv1.Grant{Kind: auth.Admin}, Ref: request.GetProject()})
	if errs.Is(err, errs.NotFound) || request.GetProject() == ident.Self || ident.IsChild(request.GetProject()) {
		return "", errNoHook
	}
	return admitted.GetOrigin().GetProject(), err
}

func (i inlet) Hook(ctx context.Context, request *agentsv1.HookRequest) (*agentsv1.HookResponse, error) {
	s := i.s
	project, err := s.projectOfHook(ctx, request)
	if err != nil {
		return nil, err
	}
	connection, err := s.connection(ctx, project, request.GetKind(), request.GetConnection())
	if err != nil {
		return nil, err
	}
	if connection == nil {
		return nil, errNoHook
	}
	c, header := connection.GetChannel(), http.Header{}
	for _, h := range request.GetHeaders() {
		header.Add(h.GetName(), h.GetValue())
	}
	arrival, err := s.config.Channels[c.GetKind()].Receive(ctx, s.link(project, c), header, request.GetBody())
	if err != nil || len(arrival.Thread) == 0 || strings.TrimSpace(arrival.Text) == "" {
		return &agentsv1.HookResponse{Body: strings.ToValidUTF8(arrival.Reply, "")}, err
	}
	if !slices.ContainsFunc(c.GetAllowSenders(), func(allowed string) bool {
		return allowed == "*" || slices.ContainsFunc(arrival.Names, func(name string) bool { return strings.EqualFold(name, allowed) })
	}) {
		s.config.Log.Info("a channel's sender is not allowed", "project", project, "connection", c.GetName(), "sender", arrival.Sender)
		return &agentsv1.HookResponse{}, nil
	}
	// Only what may pass is an error to the sender, which tries again, and turns off a hook that keeps failing.
	if err = s.arrive(ctx, project, connection, arrival); err != nil && !errs.IsPassing(err) {
		s.config.Log.Warn("a channel's message was dropped", "project", project, "connection", c.GetName(), "error", err)
		err = nil
	}
	return &agentsv1.HookResponse{}, err
}

// arrive gives a message to its thread's agent, once. It makes the agent first if the message begins the thread.
func (s *Service) arrive(ctx context.Context, project string, connection *agentsv1.ChannelsState_Connection, arrival channels.Arrival) error {
	c := connection.GetChannel()
	path, err := agentpath.Resolve(threadsOf(c)+"/"+strings.Join(arrival.Thread, "/"), "/")
	if err != nil {
		return err
	}
	a, err := s.load(ctx, project, path)
	if err != nil {
		return err
	}
	ctx = auth.With(ctx, &itxv1.Envelope{Grant: auth.Installed(nil, project), Origin: &itxv1.Scope{Project: project, Context: c.GetContext()}})
	if a.birth() == nil {
		if !arrival.Begins {
			return nil
		}
		if err := a.create(ctx, c.GetAgent(), c.GetKind()); err != nil && a.birth() == nil {
			return err
		}
	}
	if a.birth().GetChannel() != c.GetKind() {
		return errs.Conflict.Errorf("%q is an agent that the connection did not make", path)
	}
	if err := a.follow(ctx, connection); err != nil {
		return err
	}
	route := arrival.Route
	route.Kind, route.Connection, route.Version = c.GetKind(), c.GetName(), connection.GetVersion()
	_, err = a.receive(ctx, &agentsv1.MessageReceived{
		Kind: fromUser, From: arrival.Sender, Text: clip(strings.ToValidUTF8(arrival.Text, "\uFFFD"), maxMessageBytes), Route: route,
	}, "itx:channel:"+clip(arrival.ID, 256))
	return err
}

// follow gives a thread's agent its connection's configuration, if that has been set again since the last message.
func (a *agent) follow(ctx context.Context, connection *agentsv1.ChannelsState_Connection) error {
	a.setup.Lock()
	defer a.setup.Unlock()
	state, config := a.state(), connection.GetChannel().GetAgent()
	if state.GetRoute().GetVersion() == connection.GetVersion() || proto.Equal(state.GetConfig(), config) {
		return nil
	}
	return a.configure(ctx, config, true)
}
