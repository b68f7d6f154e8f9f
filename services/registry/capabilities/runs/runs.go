// Package runs is the default `runs`. It also says which of the defaults' calls a resumed run may make again.
package runs

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/validate"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// Name is the default's.
const Name = "runs"

// maxSleep is the longest that a run may last.
const maxSleep = 365 * 24 * time.Hour

type runs struct {
	client registryv1.RunsServiceClient
}

// New returns the capability.
func New(conn grpc.ClientConnInterface) capability.Capability {
	const options, nothing, whole, id = capability.Options, capability.Nothing, capability.Whole, "executionId"
	c := registryv1.NewRunsServiceClient(conn)
	r := runs{c}
	return capability.Methods{
		"start":   capability.Bind(c.StartRun, whole, options),
		"get":     byID(capability.Bind(registryv1.NewRegistryServiceClient(conn).GetRun, whole, id)),
		"wait":    byID(capability.Bind(r.wait, "run", id, options)),
		"cancel":  byID(capability.Bind(c.CancelRun, "run", id)),
		"list":    withTime("since", withTime("until", capability.Bind(c.ListRuns, "runs", options))),
		"trace":   byID(capability.Bind(c.TraceRun, "calls", id, options)),
		"release": byID(capability.Bind(c.ReleaseRuns, nothing, id)),
		"sleep":   sleep,
	}
}

// byID lets a method take what `start` returned in place of an id.
func byID(method capability.Method) capability.Method {
	return func(ctx context.Context, on capability.Target, args []value.Value) (value.Value, error) {
		if id := gjson.Get(string(capability.Arg(args, 0)), "executionId"); id.Type == gjson.String {
			args = slices.Concat([]value.Value{value.Value(id.Raw)}, args[1:])
		}
		return method(ctx, on, args)
	}
}

// withTime lets `list` take the option of a name as the number that Date.now gives.
func withTime(name string, list capability.Method) capability.Method {
	return func(ctx context.Context, on capability.Target, args []value.Value) (value.Value, error) {
		var options map[string]value.Value
		var ms float64
		if capability.Arg(args, 0).Decode(&options) == nil && options[name].Decode(&ms) == nil && ms != 0 {
			options[name] = value.Of(time.UnixMilli(int64(ms)).UTC())
			args = slices.Concat([]value.Value{value.Of(options)}, args[1:])
		}
		return list(ctx, on, args)
	}
}

// deadline returns when a call ends that may wait for some milliseconds: the same each time that it is made.
func deadline(ctx context.Context, ms int64) int64 {
	if earlier := capability.Waiting(ctx, nil); earlier != nil || ms == 0 {
		return earlier.GetUntil()
	}
	return time.Now().UnixMilli() + ms
}

// timeLeft returns the timeout that ends at a deadline, or zero for none.
func timeLeft(deadline int64) int64 {
	if deadline == 0 {
		return 0
	}
	return max(deadline-time.Now().UnixMilli(), 1)
}

func (r runs) wait(ctx context.Context, request *registryv1.WaitRunRequest, _ ...grpc.CallOption) (*registryv1.WaitRunResponse, error) {
	if request.GetExecutionId() == auth.From(ctx).GetExecutionId() {
		return nil, errs.BadRequest.Errorf("a run cannot wait for itself")
	}
	if request.GetTimeoutMs() >= 0 {
		until := deadline(ctx, request.GetTimeoutMs())
		request.TimeoutMs = timeLeft(until)
		capability.Waiting(ctx, &registryv1.RunWait{Kind: "run", Id: request.GetExecutionId(), Until: until})
	}
	return r.client.WaitRun(ctx, request)
}

// WaitForEvent returns an RPC that lets its caller's run leave memory. Each time that the call is made, it waits for the
// events after the same offset, and until the same time.
func WaitForEvent(c streamsv1.StreamsServiceClient) capability.RPC[*streamsv1.WaitForEventRequest, *streamsv1.WaitForEventResponse] {
	return func(ctx context.Context, request *streamsv1.WaitForEventRequest, _ ...grpc.CallOption) (*streamsv1.WaitForEventResponse, error) {
		origin := auth.From(ctx).GetOrigin()
		if unresumable(ctx) != "" || request.GetNamespace() != origin.GetContext() || validate.Request(request) != nil {
			return c.WaitForEvent(ctx, request)
		}
		wait := capability.Waiting(ctx, nil)
		read := &streamsv1.ReadRequest{Namespace: request.GetNamespace(), Path: request.GetPath(), AfterOffset: request.GetAfterOffset(), EventTypes: request.GetEventTypes(), Limit: 1}
		fromNow := wait == nil && request.AfterOffset == nil
		if fromNow {
			read.EventTypes = nil
		} else if wait != nil {
			read.AfterOffset = wait.GetAfterOffset()
		}
		page, err := c.Read(ctx, read)
		switch {
		case err != nil:
			return nil, err
		case fromNow:
			read.AfterOffset = page.GetHeadOffset()
		case len(page.GetEvents()) > 0:
			return &streamsv1.WaitForEventResponse{Event: page.GetEvents()[0]}, nil
		}
		timeout, until := request.GetTimeoutMs(), deadline(ctx, request.GetTimeoutMs())
		capability.Waiting(ctx, &registryv1.RunWait{
			Kind: "event", Namespace: origin.GetProject(), Path: request.GetPath(), AfterOffset: read.GetAfterOffset(), EventTypes: request.GetEventTypes(), Until: until,
		})
		request.AfterOffset, request.TimeoutMs = &read.AfterOffset, timeLeft(until)
		reply, err := c.WaitForEvent(ctx, request)
		if errs.Is(err, errs.Timeout) && ctx.Err() == nil {
			err = errs.Timeout.Errorf("no matching event came to %q within %d ms", request.GetPath(), timeout)
		}
		return reply, err
	}
}

// unresumable says why a call's run could not be resumed, or returns "".
func unresumable(ctx context.Context) string {
	if w, ok := capability.WitnessOf(ctx).(interface{ Unresumable() string }); ok {
		return w.Unresumable()
	}
	return "it is not a call of a script's own"
}

func sleep(ctx context.Context, _ capability.Target, args []value.Value) (value.Value, error) {
	until, err := wakeTime(capability.Arg(args, 0))
	if err != nil {
		return "", err
	}
	if earlier := capability.Waiting(ctx, nil); earlier != nil {
		until = time.UnixMilli(earlier.GetUntil())
	}
	if why := unresumable(ctx); why != "" {
		return "", errs.Conflict.Errorf("the run is not resumable, and so cannot sleep: %s; use setTimeout, or start another run with runs.start", why).Because("not-resumable")
	}
	capability.Waiting(ctx, &registryv1.RunWait{Kind: "sleep", Until: max(until.UnixMilli(), 1)})
	return "", wait.For(ctx, time.Until(until))
}

// wakeTime reads the argument of `sleep`. The time is in whole milliseconds, and never early.
func wakeTime(arg value.Value) (until time.Time, err error) {
	var ms float64
	plain, err := arg.Plain()
	switch {
	case err != nil || plain.IsNullish():
		err = errors.ErrUnsupported
	case plain.IsString():
		err = plain.Decode(&until)
	default:
		if err = plain.Decode(&ms); ms < 0 {
			err = errors.ErrUnsupported
		}
		until = time.UnixMilli(time.Now().UnixMilli() + 1 + int64(math.Ceil(min(ms, 2*float64(maxSleep.Milliseconds())))))
	}
	if err != nil {
		return until, errs.BadRequest.Errorf("runs.sleep takes a number of milliseconds that is not negative, or a Date")
	}
	if time.Until(until) > maxSleep+time.Second {
		return until, errs.LimitExceeded.Errorf("a run may last a year, and the sleep is longer; use a stream's schedule")
	}
	return until, nil
}
