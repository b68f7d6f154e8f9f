// Package streams is the default `streams`.
package streams

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/tail"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capabilities/runs"
	"github.com/itx/itx/services/registry/capability"
)

type streams struct {
	client    streamsv1.StreamsServiceClient
	callbacks capability.Callbacks
	stream    capability.Methods
	list      capability.Method
}

// New returns the capability.
func New(conn grpc.ClientConnInterface, callbacks capability.Callbacks) capability.Capability {
	const options, nothing, whole = capability.Options, capability.Nothing, capability.Whole
	c := streamsv1.NewStreamsServiceClient(tail.Resuming(conn))
	s := &streams{client: c, callbacks: callbacks, list: capability.Bind(c.List, "streams", options)}
	s.stream = capability.Methods{
		"append":        capability.Bind(c.Append, "events", "events..."),
		"getEvents":     capability.Bind(c.Read, "events", options),
		"headOffset":    s.headOffset,
		"waitForEvent":  capability.Bind(runs.WaitForEvent(c), "event", options),
		"tail":          s.tail,
		"signal":        capability.Bind(c.Signal, nothing, options),
		"subscribe":     withStart(capability.Adapt(c.Subscribe, subscribed, options)),
		"unsubscribe":   capability.Bind(c.Unsubscribe, nothing, "key"),
		"subscriptions": capability.Bind(c.ListSubscriptions, "subscriptions"),
		"resume":        capability.Bind(c.Resume, nothing, "key"),
		"seek":          capability.Bind(c.Seek, nothing, "key", "afterOffset"),
		"pull":          capability.Bind(c.Pull, whole, "key", options),
		"ack":           capability.Bind(c.Ack, nothing, "key", "receipt"),
		"schedule":      capability.Bind(c.Schedule, "schedule", options),
		"unschedule":    capability.Bind(c.Unschedule, nothing, "key"),
		"trim":          capability.Bind(c.Trim, whole, options),
		"delete":        capability.Bind(c.Delete, nothing),
		"setRetention":  capability.Bind(c.SetRetention, nothing, options),
		"schedules":     capability.Bind(c.ListSchedules, "schedules"),
	}
	return s
}

func (s *streams) Call(ctx context.Context, call capability.Call) (value.Value, error) {
	origin := auth.From(ctx).GetOrigin()
	ref, rest, ok := capability.SplitRef(call.Path, isRef)
	if !ok {
		return capability.Methods{"list": s.list, "get": func(_ context.Context, _ capability.Target, args []value.Value) (value.Value, error) {
			return get(origin, call.Self, capability.Arg(args, 0))
		}}.Call(ctx, call)
	}
	namespace, path, err := resolve(origin, ref)
	if err != nil {
		return "", err
	}
	on := capability.Target{Ref: cmp.Or(namespace, origin.GetContext()), Path: path}
	return s.stream.On(ctx, on, capability.Call{Self: call.Self.At(ref), Path: rest, Args: call.Args})
}

// get returns the handle of a stream, which names it the same from any context.
func get(origin *itxv1.Scope, self value.Handle, arg value.Value) (value.Value, error) {
	ref, err := refOf(arg)
	if err != nil {
		return "", err
	}
	namespace, path, err := resolve(origin, ref)
	if namespace != "" {
		path = namespace + ":" + path
	}
	return self.At(path).Value(), err
}

// withStart lets `subscribe` take `start: { afterOffset }`, which its request has as a field of its own.
func withStart(subscribe capability.Method) capability.Method {
	return func(ctx context.Context, on capability.Target, args []value.Value) (value.Value, error) {
		var options map[string]value.Value
		if capability.Arg(args, 0).Decode(&options) != nil || !options["start"].IsObject() {
			return subscribe(ctx, on, args)
		}
		var start struct {
			AfterOffset *int64 `json:"afterOffset"`
		}
		if options["start"].Decode(&start) != nil || start.AfterOffset == nil {
			return "", errs.BadRequest.Errorf(`start must be "beginning", "now" or { afterOffset }`)
		}
		delete(options, "start")
		options["afterOffset"] = value.Of(start.AfterOffset)
		return subscribe(ctx, on, slices.Concat([]value.Value{value.Of(options)}, args[1:]))
	}
}

// subscribed returns the subscription, with the key that signs its webhook if one was made.
func subscribed(reply *streamsv1.SubscribeResponse) value.Value {
	subscription := capability.Result(reply, "subscription")
	if reply.GetSigningSecret() == "" {
		return subscription
	}
	return `{"signingSecret":` + value.Of(reply.GetSigningSecret()) + "," + subscription[1:]
}

func (s *streams) headOffset(ctx context.Context, on capability.Target, _ []value.Value) (value.Value, error) {
	page, err := s.client.Read(ctx, &streamsv1.ReadRequest{Namespace: on.Ref, Path: on.Path, Limit: 1})
	return value.Of(page.GetHeadOffset()), err
}

// tail calls a function with each batch of events, and of signals.
func (s *streams) tail(ctx context.Context, on capability.Target, args []value.Value) (value.Value, error) {
	last := max(len(args)-1, 0)
	request, err := capability.Request[streamsv1.TailRequest](on, args[:last], capability.Options)
	if err != nil {
		return "", err
	}
	return capability.Feed(ctx, s.callbacks, capability.Arg(args, last), func(ctx context.Context) (func() ([]value.Value, error), error) {
		batches, err := s.client.Tail(ctx, request)
		if err != nil {
			return nil, err
		}
		// The first message comes at once. From then on nothing is missed.
		batch, err := batches.Recv()
		return func() ([]value.Value, error) {
			for len(batch.GetEvents())+len(batch.GetSignals()) == 0 {
				// After an outage of any length, the next Recv opens the tail again where it was.
				var err error
				if batch, err = batches.Recv(); err != nil && (ctx.Err() != nil || !errs.Is(err, errs.Unavailable)) {
					return nil, err
				}
			}
			defer func() { batch = nil }()
			return []value.Value{capability.Result(batch, "events"), capability.Result(batch, "signals")}, nil
		}, err
	})
}

// otherNamespace stands, in a canonical path, for the namespace of another project.
const otherNamespace = "*:"

// isRef reports whether a segment names a stream, as in ["/x", "append"].
func isRef(segment string) bool {
	return strings.HasPrefix(segment, "/") || strings.Contains(segment, ":/")
}

// refOf reads the argument of `get`.
func refOf(arg value.Value) (ref string, err error) {
	if !arg.IsObject() {
		if arg.Decode(&ref) != nil || ref == "" {
			return "", errs.BadRequest.Errorf(`streams.get takes a ref: "/x", "namespace:/x", or "x" under the context's base`)
		}
		return ref, nil
	}
	var parts struct {
		Namespace string `json:"namespace"`
		Path      string `json:"path"`
	}
	if err := arg.Decode(&parts); err != nil || parts.Namespace == "" {
		return parts.Path, err
	}
	return parts.Namespace + ":" + streampath.Join("/", parts.Path), nil
}

// resolve returns the path of a stream, and its namespace unless that is the origin's own.
func resolve(origin *itxv1.Scope, ref string) (namespace, path string, err error) {
	namespace, path, err = streampath.Resolve(ref, origin.GetBase())
	switch kind := ident.Parse(namespace).Kind; {
	case err != nil:
	case namespace == origin.GetProject() || namespace == origin.GetSlug():
		namespace = ""
	case kind == ident.KindSelf || kind == ident.KindChild:
		// The call would pass that context's guards, and not its origin's.
		err = errs.BadRequest.Errorf(`the namespace of %q must be "global", or a project's id or slug`, ref)
	case namespace != "" && origin.GetProject() != ident.Global:
		// A handle can be passed on, so it must reach no more than its project, whatever the token does.
		err = errs.NotFound.Errorf(`no stream %q in this project; a project's handle reaches only its own, so use the other's, from projects.get`, ref)
	}
	return namespace, path, err
}

// Canonical implements [capability.Canonicalizer]. A call on a stream is spelled ["get", PATH, …].
func (*streams) Canonical(origin *itxv1.Scope, path []string, args []value.Value) (_ []string, navigates bool) {
	ref, rest, ok := capability.SplitRef(path, isRef)
	navigates = len(path) == 1 && path[0] == "get" && len(args) > 0
	if navigates {
		var err error
		ref, err = refOf(args[0])
		ok = err == nil
	}
	if !ok {
		return path, false
	}
	namespace, stream, err := resolve(origin, ref)
	if err != nil {
		return slices.Concat([]string{"get", ref}, rest), false
	}
	if namespace != "" {
		stream = otherNamespace + stream
	}
	return slices.Concat([]string{"get", stream}, rest), navigates
}
