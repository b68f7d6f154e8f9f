// Package agents is the default `agents`, and each agent as a domain object.
package agents

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/grpc"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capabilities/streams"
	"github.com/itx/itx/services/registry/capability"
)

// askAttempts bounds the replicas that one `ask` may lose.
const askAttempts = 4

// Agents is the capability.
type Agents struct {
	client     agentsv1.AgentsServiceClient
	inlet      agentsv1.InletServiceClient
	registry   registryv1.RegistryServiceClient
	authority  registryv1.AuthorityServiceClient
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
		registry: registryv1.NewRegistryServiceClient(conn), authority: registryv1.NewAuthorityServiceClient(conn),
	}
	a.collection = capability.Methods{
		"get":                nil, // Call has it, since it needs the handle.
		"list":               capability.Bind(c.List, "agents", options),
		"processor.snapshot": capability.Bind(c.SnapshotCollection, whole),
		"processor.waitUntilProcessed": capability.WaitUntilProcessed(func(ctx context.Context, on capability.Target, offset int64) error {
			_, err := c.SnapshotCollection(ctx, &agentsv1.SnapshotCollectionRequest{Namespace: on.Ref, Offset: offset})
			return err
		}),
		"liveState.get": capability.Bind(c.SnapshotCollection, "state"),
		"liveState.subscribe": func(ctx context.Context, on capability.Target, args []value.Value) (value.Value, error) {
			return capability.Follow(ctx, callbacks, capability.Arg(args, 0), func(ctx context.Context) (grpc.ServerStreamingClient[agentsv1.WatchCollectionResponse], error) {
				return c.WatchCollection(ctx, &agentsv1.WatchCollectionRequest{Namespace: on.Ref})
			})
		},
	}
	a.agent = capability.Methods{
		"create":             capability.Bind(c.Create, nothing, "config"),
		"configure":          capability.Bind(c.Configure, nothing, "config"),
		"delete":             capability.Bind(c.Delete, nothing),
		"info":               capability.Bind(c.Get, "agent"),
		"message":            capability.Bind(c.Message, nothing, "text", options),
		"ask":                capability.Adapt(a.ask, func(reply *agentsv1.AskResponse) value.Value { return value.Of(reply.GetText()) }, "text", options),
		"append":             capability.Bind(c.Append, "events", "events..."),
		"sendMessage":        capability.Bind(c.SendMessage, nothing, "text"),
		"resume":             capability.Bind(c.Resume, nothing),
		"processor.snapshot": capability.Bind(c.Snapshot, whole),
		"processor.waitUntilProcessed": capability.WaitUntilProcessed(func(ctx context.Context, on capability.Target, offset int64) error {
			_, err := c.Snapshot(ctx, &agentsv1.SnapshotRequest{Namespace: on.Ref, Path: on.Path, Offset: offset})
			return err
		}),
		"liveState.get": capability.Bind(a.liveState, "state"),
		"liveState.subscribe": func(ctx context.Context, on capability.Target, args []value.Value) (value.Value, error) {
			return capability.Follow(ctx, callbacks, capability.Arg(args, 0), func(ctx context.Context) (grpc.ServerStreamingClient[agentsv1.WatchResponse], error) {
				return c.Watch(ctx, &agentsv1.WatchRequest{Namespace: on.Ref, Path: on.Path})
			})
		},
	}
	return a
}

// ask outlasts the replica that it waits at. Its key makes asking again only a wait for the same answer.
func (a *Agents) ask(ctx context.Context, request *agentsv1.AskRequest, _ ...grpc.CallOption) (reply *agentsv1.AskResponse, err error) {
	request.IdempotencyKey = cmp.Or(request.GetIdempotencyKey(), ident.New("ask_"))
	for range askAttempts {
		if reply, err = a.client.Ask(ctx, request); !errs.Is(err, errs.Unavailable) || errs.ReasonOf(err) != "" || ctx.Err() != nil {
			break
		}
	}
	return reply, err
}

func (a *Agents) liveState(ctx context.Context, request *agentsv1.WatchRequest, _ ...grpc.CallOption) (*agentsv1.WatchResponse, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	updates, err := a.client.Watch(ctx, request)
	if err != nil {
		return nil, err
	}
	return updates.Recv()
}

// Call implements [capability.Capability].
func (a *Agents) Call(ctx context.Context, call capability.Call) (value.Value, error) {
	base := auth.From(ctx).GetOrigin().GetBase()
	if ref, rest, ok := split(call.Path); ok {
		path, err := agentpath.Resolve(ref, base)
		if err != nil {
			return "", err
		}
		return a.Object(path).Call(ctx, capability.Call{Self: call.Self.At(ref), Path: rest, Args: call.Args})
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

type object struct {
	*Agents
	path string
}

func (o object) Call(ctx context.Context, call capability.Call) (value.Value, error) {
	on := capability.Target{Ref: capability.Origin(ctx).Ref, Path: o.path}
	if slices.Equal(call.Path, []string{"stream", "append"}) {
		call.Path = call.Path[1:]
	}
	if err := o.passStreamGates(ctx, on, call.Path); err != nil {
		return "", err
	}
	switch {
	case len(call.Path) > 0 && call.Path[0] == "stream":
		return o.streams.Call(ctx, capability.Call{Self: call.Self.At("stream"), Path: append([]string{o.path}, call.Path[1:]...), Args: call.Args})
	case len(call.Path) > 0 && call.Path[0] == "context":
		return o.inContext(ctx, on, call.Path[1:], call.Args)
	}
	return o.agent.On(ctx, on, call)
}

// passStreamGates returns an error if a call is on the agent's stream, and a gate covers its spelling under
// `streams`. A context need not inherit `streams` in order to make it.
func (o object) passStreamGates(ctx context.Context, on capability.Target, path []string) error {
	if len(path) > 0 && path[0] == "stream" {
		path = path[1:]
	} else if !slices.Equal(path, []string{"append"}) {
		return nil
	}
	_, err := o.authority.Admit(ctx, &registryv1.AdmitRequest{Grant: auth.From(ctx).GetGrant(), Ref: on.Ref, Path: slices.Concat([]string{"streams", o.path}, path)})
	if errs.Is(err, errs.NotFound) {
		return nil
	}
	return err
}

// inContext makes a call on the handle of the agent's own context.
func (o object) inContext(ctx context.Context, on capability.Target, path []string, args []value.Value) (value.Value, error) {
	if auth.From(ctx).GetAuthor() != nil {
		return "", errs.Forbidden.Errorf("an alias lends an agent, and not its context")
	}
	found, err := o.client.Get(ctx, &agentsv1.GetRequest{Namespace: on.Ref, Path: on.Path})
	if err != nil || len(path) == 0 {
		return capability.HandleOf(found.GetAgent().GetContext()), err
	}
	reply, err := o.registry.Invoke(ctx, &registryv1.InvokeRequest{Ref: found.GetAgent().GetContext(), Path: path, Args: string(value.Array(args...))})
	return value.Value(reply.GetResult()), err
}
