package calls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/live"
	"github.com/itx/itx/services/registry/stored"
)

// Session implements [registryv1.RegistryServiceServer].
func (r *Router) Session(stream grpc.BidiStreamingServer[registryv1.SessionRequest, registryv1.SessionResponse]) error {
	client := auth.From(stream.Context())
	return r.Sessions.Accept(stream, func(ctx context.Context, call live.Call) (result value.Value, err error) {
		defer func() {
			if panicked := recover(); panicked != nil {
				err = fmt.Errorf("panic: %v\n%s", panicked, debug.Stack())
			}
			if _, shown := errors.AsType[*errs.Error](err); !shown && errs.Is(err, errs.Internal) {
				r.Log.Error("a session's call failed", "error", err)
			}
		}()
		return r.Serve(ctx, client, call)
	})
}

// Serve answers a call of a script or a client, under the grant of its owner.
func (r *Router) Serve(ctx context.Context, owner *itxv1.Envelope, call live.Call) (value.Value, error) {
	return r.serve(auth.With(ctx, callerOf(owner, call)), call)
}

// ServeCode answers a call of stored code. Its global fetch is a mount's own request.
func (r *Router) ServeCode(ctx context.Context, code *stored.Code, owner *itxv1.Envelope, call live.Call) (value.Value, error) {
	caller := callerOf(owner, call)
	ctx = capability.OnBehalf(ctx, call.Cause)
	if call.Ref == sandbox.CallerContext && slices.Equal(call.Path, []string{capability.Fetch}) {
		caller.Origin = owner.GetOrigin()
		return r.fetchAs(auth.With(ctx, caller), &capability.Mount{Home: code.Home, Installer: code.Installer}, call.Args)
	}
	caller.Author = nil
	return r.serve(auth.With(ctx, caller), call)
}

// callerOf returns the envelope of a session's call. A call that is made to answer another is nested in that one.
func callerOf(owner *itxv1.Envelope, call live.Call) *itxv1.Envelope {
	caller := auth.At(owner, nil)
	caller.Session, caller.Hops = call.Session, nil
	if call.Cause != nil {
		cause := auth.From(call.Cause)
		caller.Asker = cmp.Or(forwardedFor(owner.GetGrant(), call), caller.GetAsker())
		caller.Depth, caller.Trail = max(caller.GetDepth(), cause.GetDepth()), cause.GetTrail()
		waiting := slices.DeleteFunc(slices.Clone(cause.GetRuns()), func(run string) bool { return slices.Contains(owner.GetRuns(), run) })
		caller.Runs, caller.AgentWaits = append(waiting, owner.GetRuns()...), owner.GetAgentWaits() || cause.GetAgentWaits()
	}
	return caller
}

func (r *Router) serve(ctx context.Context, call live.Call) (value.Value, error) {
	switch {
	case call.Append != nil:
		return r.append(ctx, call.Append)
	case call.Live != "":
		return r.Sessions.CallValue(ctx, value.Live{ID: call.Live}, call.Path, call.Args...)
	}
	return r.invokeAnywhere(ctx, call.Ref, call.Path, call.Args)
}

// append makes a client's append, which is validated and admitted as at any door. The reply leaves out what the client sent.
func (r *Router) append(ctx context.Context, request *streamsv1.AppendRequest) (value.Value, error) {
	appended, err := r.Streams.Append(ctx, request)
	if err != nil {
		return "", err
	}
	placed := new(streamsv1.AppendResponse)
	for _, e := range appended.GetEvents() {
		placed.Events = append(placed.Events, &streamsv1.Event{Offset: e.GetOffset(), CreatedAt: e.GetCreatedAt(), Source: e.GetSource()})
	}
	return value.Value(apijson.Marshal(placed)), nil
}
