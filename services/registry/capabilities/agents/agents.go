// Package agents is the default `agents`, and each agent as a domain object.
package agents

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capabilities/streams"
	"github.com/itx/itx/services/registry/capability"
)

// Agents is the capability.
type Agents struct {
	client     agentsv1.AgentsServiceClient
	inlet      agentsv1.InletServiceClient
	registry   registryv1.RegistryServiceClient
	authority  registryv1.AuthorityServiceClient
	journal    streamsv1.JournalServiceClient
	streams    capability.Capability
	collection capability.Methods
	agent      capability.Methods
}

// New returns the capability.
func New(conn grpc.ClientConnInterface, callbacks capability.Callbacks) *Agents {
	const options, nothing, whole = capability.Options, capability.Nothing, capability.Whole
	c := agentsv1.NewAgentsServiceClient(conn)
	a := &Agents{
		client: c, inlet: agentsv1.NewInletServiceClient(conn), streams: streams.New(conn, callbacks),
		registry: registryv1.NewRegistryServiceClient(conn), authority: registryv1.NewAuthorityServiceClient(conn), journal: streamsv1.NewJournalServiceClient(conn),
	}
	a.collection = capability.Methods{
		"get":                          nil, // Listed for "did you mean". Call answers it, since it needs the handle.
		"list":                         capability.Bind(c.List, "agents", options),
		"setTemplate":                  capability.Bind(c.SetTemplate, nothing, "name", "config"),
		"templates":                    capability.Bind(c.ListTemplates, "templates", options),
		"deleteTemplate":               capability.Bind(c.DeleteTemplate, nothing, "name"),
		"processor.snapshot":           capability.Bind(c.SnapshotCollection, whole),
		"processor.waitUntilProcessed": capability.BindWait(c.SnapshotCollection),
		"liveState.get":                capability.Bind(c.SnapshotCollection, "state"),
		"liveState.subscribe":          capability.BindSubscribe(callbacks, c.WatchCollection),
	}
	a.agent = capability.Methods{
		"create":                       capability.Bind(c.Create, nothing, "config"),
		"configure":                    capability.Bind(c.Configure, nothing, "config"),
		"delete":                       capability.Bind(c.Delete, nothing),
		"info":                         capability.Bind(c.Get, "agent"),
		"message":                      capability.Bind(c.Message, nothing, "text", options),
		"ask":                          capability.Adapt(a.ask, answerOf, "text", options),
		"stop":                         capability.Bind(c.Stop, nothing),
		"timers":                       capability.Bind(c.ListTimers, "timers"),
		"cancelTimer":                  capability.Bind(c.CancelTimer, nothing, "id"),
		"fork":                         a.fork,
		"attachment":                   capability.Adapt(c.GetAttachment, func(reply *agentsv1.GetAttachmentResponse) value.Value { return value.OfBytes(reply.GetData()) }, "id"),
		"append":                       capability.Bind(c.Append, "events", "events..."),
		"sendMessage":                  capability.Bind(c.SendMessage, nothing, "text"),
		"resume":                       capability.Bind(c.Resume, nothing),
		"processor.snapshot":           capability.Bind(c.Snapshot, whole),
		"processor.waitUntilProcessed": capability.BindWait(c.Snapshot),
		"liveState.get":                capability.Bind(capability.First(c.Watch), "state"),
		"liveState.subscribe":          capability.BindSubscribe(callbacks, c.Watch),
	}
	return a
}

// Call implements [capability.Capability].
func (a *Agents) Call(ctx context.Context, call capability.Call) (value.Value, error) {
	base := auth.From(ctx).GetOrigin().GetBase()
	if ref, rest, ok := capability.SplitRef(call.Path, isRef); ok {
		path, err := agentpath.Resolve(ref, base)
		if err != nil {
			return "", err
		}
		return a.callAgent(ctx, path, capability.Call{Self: call.Self.At(ref), Path: rest, Args: call.Args})
	}
	switch {
	case len(call.Path) != 1:
	case call.Path[0] == "get":
		path, err := agentpath.Resolve(refOf(call.Args), base)
		return call.Self.At(path).Value(), err
	case call.Path[0] == "processEvent":
		return "", a.processEvent(ctx, capability.Arg(call.Args, 0))
	}
	return a.collection.Call(ctx, call)
}

// processEvent passes on a batch that one of the platform's own subscriptions delivers, and does nothing else.
func (a *Agents) processEvent(ctx context.Context, batch value.Value) error {
	caller := auth.From(ctx)
	if !caller.GetGrant().GetPlatform() {
		return errs.Forbidden.Errorf("processEvent is open only to the platform's own stream delivery; append agent/summary-updated to the agent")
	}
	request := &agentsv1.ProcessEventsRequest{Project: caller.GetOrigin().GetProject()}
	if err := (apijson.Codec{Values: true, SkipUnknown: true}).Unmarshal([]byte(batch), request); err != nil {
		return err
	}
	_, err := a.inlet.ProcessEvents(ctx, request)
	return err
}

// Object returns the agent at a path. It is called under the caller's own grant.
func (a *Agents) Object(path string) capability.Capability { return object{a, path} }

func (a *Agents) callAgent(ctx context.Context, path string, call capability.Call) (value.Value, error) {
	on := capability.Target{Ref: capability.Origin(ctx).Ref, Path: path}
	if slices.Equal(call.Path, []string{"stream", "append"}) {
		call.Path = call.Path[1:]
	}
	if err := a.checkStreamGates(ctx, on, call.Path); err != nil {
		return "", err
	}
	switch {
	case len(call.Path) > 0 && call.Path[0] == "stream":
		return a.streams.Call(ctx, capability.Call{Self: call.Self.At("stream"), Path: append([]string{on.Path}, call.Path[1:]...), Args: call.Args})
	case len(call.Path) > 0 && call.Path[0] == "context":
		return a.inContext(ctx, on, call.Path[1:], call.Args)
	}
	return a.agent.On(ctx, on, call)
}

// checkStreamGates returns an error if a call is on the agent's stream, and a gate covers its spelling under
// `streams`. A context need not inherit `streams` in order to make it.
func (a *Agents) checkStreamGates(ctx context.Context, on capability.Target, path []string) error {
	if len(path) > 0 && path[0] == "stream" {
		path = path[1:]
	} else if !slices.Equal(path, []string{"append"}) {
		return nil
	}
	_, err := a.authority.Admit(ctx, &registryv1.AdmitRequest{Grant: auth.From(ctx).GetGrant(), Ref: on.Ref, Path: slices.Concat([]string{"streams", on.Path}, path)})
	if errs.Is(err, errs.NotFound) {
		return nil
	}
	return err
}

// inContext makes a call on the handle of the agent's own context.
func (a *Agents) inContext(ctx context.Context, on capability.Target, path []string, args []value.Value) (value.Value, error) {
	if auth.From(ctx).GetAuthor() != nil {
		return "", errs.Forbidden.Errorf("an alias lends an agent, and not its context")
	}
	found, err := a.client.Get(ctx, &agentsv1.GetRequest{Namespace: on.Ref, Path: on.Path})
	if err != nil || len(path) == 0 {
		return capability.HandleOf(found.GetAgent().GetContext()), err
	}
	reply, err := a.registry.Invoke(ctx, &registryv1.InvokeRequest{Ref: found.GetAgent().GetContext(), Path: path, Args: string(value.Array(args...))})
	return value.Value(reply.GetResult()), err
}

// isRef reports whether a segment names an agent, as in ["/agents/x", "ask"].
func isRef(segment string) bool { return strings.HasPrefix(segment, "/") }

// refOf reads the argument of `get`. It returns "" unless that is a string.
func refOf(args []value.Value) (ref string) {
	_ = capability.Arg(args, 0).Decode(&ref) // On an error, ref stays empty.
	return ref
}

// Canonical implements [capability.Canonicalizer]. A call on an agent is spelled ["get", PATH, …], and guards
// see `ask` as `message`.
func (*Agents) Canonical(origin *itxv1.Scope, path []string, args []value.Value) (_ []string, navigates bool) {
	ref, rest, ok := capability.SplitRef(path, isRef)
	navigates = len(path) == 1 && path[0] == "get" && len(args) > 0
	if navigates {
		ref, ok = refOf(args), true
	}
	if !ok {
		return path, false
	}
	switch {
	case slices.Equal(rest, []string{"ask"}):
		rest = []string{"message"}
	case slices.Equal(rest, []string{"stream", "append"}):
		rest = rest[1:]
	}
	agent, err := agentpath.Resolve(ref, origin.GetBase())
	if err != nil {
		return slices.Concat([]string{"get", ref}, rest), false
	}
	return slices.Concat([]string{"get", agent}, rest), navigates
}
