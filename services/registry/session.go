package registry

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/apijson"

	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/live"
)

// Session implements [registryv1.RegistryServiceServer].
func (s *Service) Session(stream grpc.BidiStreamingServer[registryv1.SessionRequest, registryv1.SessionResponse]) error {
	client := auth.From(stream.Context())
	return s.live.Accept(stream, func(ctx context.Context, call live.Call) (result value.Value, err error) {
		defer func() {
			if panicked := recover(); panicked != nil {
				err = fmt.Errorf("panic: %v\n%s", panicked, debug.Stack())
			}
			if _, shown := errors.AsType[*errs.Error](err); !shown && errs.Is(err, errs.Internal) {
				s.log.Error("a session's call failed", "error", err)
			}
		}()
		return s.serve(ctx, client, call)
	})
}

// serve answers a call of a script or a client, under its own grant.
func (s *Service) serve(ctx context.Context, owner *itxv1.Envelope, call live.Call) (value.Value, error) {
	return s.serveAs(ctx, callerOf(owner, call), call)
}

// callerOf returns the envelope of a session's call. One that it makes to answer another is nested in that one.
func callerOf(owner *itxv1.Envelope, call live.Call) *itxv1.Envelope {
	caller := auth.At(owner, nil)
	caller.Session = call.Session
	if call.Cause != nil {
		cause := auth.From(call.Cause)
		caller.Depth, caller.Trail = max(caller.GetDepth(), cause.GetDepth()), cause.GetTrail()
		waiting := slices.DeleteFunc(slices.Clone(cause.GetRuns()), func(run string) bool { return slices.Contains(owner.GetRuns(), run) })
		caller.Runs = append(waiting, owner.GetRuns()...)
	}
	return caller
}

func (s *Service) serveAs(ctx context.Context, caller *itxv1.Envelope, call live.Call) (value.Value, error) {
	if ctx = auth.With(ctx, caller); call.Append != nil {
		return s.appendFor(ctx, call.Append)
	}
	if call.Live == "" {
		return s.invokeAnywhere(ctx, call.Ref, call.Path, call.Args)
	}
	return host{s}.CallLive(ctx, value.Live{ID: call.Live}, call.Path, call.Args...)
}

// appendFor makes a client's append, which is validated and admitted as at any door.
func (s *Service) appendFor(ctx context.Context, request *streamsv1.AppendRequest) (value.Value, error) {
	appended, err := s.streams.Append(ctx, request)
	if err != nil {
		return "", err
	}
	placed := new(streamsv1.AppendResponse)
	for _, e := range appended.GetEvents() {
		placed.Events = append(placed.Events, &streamsv1.Event{Offset: e.GetOffset(), CreatedAt: e.GetCreatedAt(), Source: e.GetSource()})
	}
	return value.Value(apijson.Marshal(placed)), nil
}
