// Package relay carries messages between channels and agents. It gives what arrives at a hook to the agent of its
// thread, sends what the agent says, and shows the agent at work.
package relay

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/channels"
	"github.com/itx/itx/services/agents/connections"
	"github.com/itx/itx/services/agents/journal"
)

// ErrNoHook is the same whatever is missing, since anyone can call a hook.
var ErrNoHook error = errs.NotFound.Errorf("there is no such hook; channels.list() has the URL of each")

// Connections finds a project's connection by its kind and its name, or returns nil.
type Connections interface {
	Find(ctx context.Context, project, kind, name string) (*connections.Connection, error)
}

// A Relay serves any number of connections. All that it knows of a conversation is in its agent's state.
type Relay struct {
	Agents      *agent.Set
	Connections Connections
	// Press takes the press of a button. It returns only an error that may pass.
	Press func(ctx context.Context, project string, connection *connections.Connection, press *channels.Press) error
	Log   *slog.Logger
}

// Hook takes a request to a connection's hook, and returns once the message that it carries is journaled.
func (r *Relay) Hook(ctx context.Context, project string, request *agentsv1.HookRequest) (*agentsv1.HookResponse, error) {
	connection, err := r.Connections.Find(ctx, project, request.GetKind(), request.GetConnection())
	if err != nil {
		return nil, err
	}
	if connection == nil {
		return nil, ErrNoHook
	}
	c, header := connection.Link.Channel, http.Header{}
	for _, h := range request.GetHeaders() {
		header.Add(h.GetName(), h.GetValue())
	}
	inbound, err := connection.Kind.Receive(ctx, connection.Link, header, request.GetBody())
	if inbound.Press != nil {
		return &agentsv1.HookResponse{}, r.Press(ctx, project, connection, inbound.Press)
	}
	if errs.Is(err, errs.Unauthenticated) {
		r.Log.Warn("a request to a channel's hook was refused", "project", project, "connection", c.GetName(), "error", err)
	}
	if inbound.Refused != "" {
		r.Log.Info("a channel's message was refused", "project", project, "connection", c.GetName(), "sender", inbound.Sender, "why", inbound.Refused)
	}
	if err != nil || len(inbound.Thread) == 0 || strings.TrimSpace(inbound.Text) == "" && len(inbound.Files) == 0 {
		return &agentsv1.HookResponse{Body: strings.ToValidUTF8(inbound.Reply, "")}, err
	}
	if !slices.ContainsFunc(c.GetAllowSenders(), func(allowed string) bool {
		return allowed == "*" || slices.ContainsFunc(inbound.Names, func(name string) bool { return strings.EqualFold(name, allowed) })
	}) {
		r.Log.Info("a channel's sender is not allowed", "project", project, "connection", c.GetName(), "sender", inbound.Sender)
		return &agentsv1.HookResponse{}, nil
	}
	err = r.receive(ctx, project, connection, inbound)
	// Only a temporary failure is returned. The channel would repeat any other in vain, and then turn the hook off.
	if err != nil && !errs.IsTransient(err) {
		r.Log.Warn("a channel's message was dropped", "project", project, "connection", c.GetName(), "error", err)
		err = nil
	}
	return &agentsv1.HookResponse{}, err
}

// receive gives a message to its thread's agent, once. It makes the agent first if there is none and the message may start one.
func (r *Relay) receive(ctx context.Context, project string, connection *connections.Connection, inbound channels.Inbound) error {
	c := connection.Link.Channel
	path, err := agentpath.Resolve(connections.AgentsPath(c)+"/"+strings.Join(inbound.Thread, "/"), "/")
	if err != nil {
		return err
	}
	a, err := r.Agents.Load(ctx, project, path)
	if err != nil {
		return err
	}
	ctx = auth.With(ctx, &itxv1.Envelope{Grant: auth.Installed(nil, project), Origin: &itxv1.Scope{Project: project, Context: c.GetContext()}})
	if a.Birth() == nil {
		if !inbound.StartsAgent {
			return nil
		}
		inbound.Text = withEarlier(ctx, connection, inbound)
		if err := r.Agents.Create(ctx, a, agent.Spec{Config: c.GetAgent(), Channel: c.GetKind(), Connection: c.GetName()}); err != nil && a.Birth() == nil {
			return err
		}
	}
	if a.Birth().GetChannel() != c.GetKind() {
		return errs.Conflict.Errorf("%q is an agent that the connection did not make", path)
	}
	if err := a.Follow(ctx, c.GetAgent(), connection.Version); err != nil {
		return err
	}
	attachments, notes := attach(ctx, connection, inbound.Files)
	route := inbound.Route
	route.Kind, route.Connection, route.Version = c.GetKind(), c.GetName(), connection.Version
	_, err = a.Receive(ctx, &agentsv1.MessageReceived{
		Kind: journal.FromUser, From: inbound.Sender, Text: journal.Clip(strings.ToValidUTF8(inbound.Text+notes, "\uFFFD"), agent.MaxMessageBytes), Route: route,
	}, "itx:channel:"+journal.Clip(inbound.ID, 256), attachments...)
	return err
}
