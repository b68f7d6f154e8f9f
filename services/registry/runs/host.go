package runs

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	oteltrace "go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/runs/trace"
	"github.com/itx/itx/services/registry/runs/waker"
)

// outcomeUnknown is the reason of the error of a call that was cut short, and could not be made again.
const outcomeUnknown errs.Reason = "outcome-unknown"

var errOutcomeUnknown = errs.Conflict.Errorf("the server stopped while the call was in flight, so it may or may not have taken effect; check before you make it again").Because(outcomeUnknown)

// keyLifetime is how long a server is trusted to remember a request's idempotency key.
const keyLifetime = 24 * time.Hour

// host is the [sandbox.Host] of a run.
func (r *run) host(ctx context.Context, made sandbox.Call) (value.Value, error) {
	if r.durable {
		return r.serve(ctx, made, r.dispatch)
	}
	return r.serveUnrecorded(ctx, made, r.dispatch)
}

// A dispatch makes a call as a caller.
type dispatch func(ctx context.Context, caller *itxv1.Envelope, made sandbox.Call) (value.Value, error)

func (r *run) dispatch(ctx context.Context, caller *itxv1.Envelope, made sandbox.Call) (value.Value, error) {
	return r.runner.config.Serve(ctx, caller, r.session.CallFrom(made))
}

// serveUnrecorded is serve for a call that the sandbox does not tell the recorder of.
func (r *run) serveUnrecorded(ctx context.Context, made sandbox.Call, dispatch dispatch) (value.Value, error) {
	raw := sandbox.RawCall{Number: made.Number, Context: made.Context, Live: made.Live, Path: string(value.Of(made.Path))}
	for _, arg := range made.Args {
		raw.Args = append(raw.Args, string(arg))
	}
	r.recorder.Called(raw)
	result, err := r.serve(ctx, made, dispatch)
	outcome := sandbox.Input{Call: made.Number, At: time.Now().UnixMicro(), Result: result}
	if err != nil {
		outcome.Result, outcome.Error = "", string(errs.From(err).JSON())
	}
	r.recorder.Input(outcome)
	return result, err
}

// serve makes a call once the trace has it. It is the one place where a call's result enters a run.
func (r *run) serve(ctx context.Context, made sandbox.Call, dispatch dispatch) (result value.Value, err error) {
	c := r.recorder.find(made.Number)
	first, ok := false, c != nil && r.synced(c)
	if ok {
		first, ok = c.send()
	}
	if !ok { // The run is ending or leaving, and what its script is told no longer counts.
		<-r.ctx.Done()
		return "", context.Cause(r.ctx)
	}
	if tracer := r.runner.config.Tracer; tracer != nil {
		var span oteltrace.Span
		ctx, span = startCallSpan(ctx, tracer, made)
		defer func() { endSpan(span, err) }()
	}
	caller := r.record.GetCaller()
	if r.durable {
		caller = auth.At(caller, nil)
		caller.CallKey = r.callKey(made.Number)
	}
	c.path, c.args, c.effects = made.Path, made.Args, r.runner.config.Effects
	ctx = capability.WithWitness(ctx, c)
	send := func(made sandbox.Call) (value.Value, error) { return dispatch(ctx, caller, made) }
	switch {
	case !r.durable:
		return send(made)
	case r.bodies.has(made.Live):
		return r.bodies.call(made, send)
	case first:
		if made.Args, err = r.bodies.inline(ctx, made.Args); err != nil {
			return "", err
		}
		result, err = send(made)
	default:
		result, err = r.repeat(auth.With(ctx, caller), c, func() (value.Value, error) { return send(made) })
	}
	// A wait outlasts the replica that it is made at.
	for delays := wait.Backoff(20*time.Millisecond, 2*time.Second); errs.Is(err, errs.Unavailable) && c.onlyWaits() && wait.For(ctx, delays.NextBackOff()) == nil; {
		result, err = send(made)
	}
	return result, err
}

func (c *call) onlyWaits() bool {
	c.recorder.mu.Lock()
	defer c.recorder.mu.Unlock()
	return c.wait != nil
}

func (r *run) callKey(number int) string { return r.id + "." + strconv.Itoa(number) }

// synced waits until a call may go, and reports whether it may. An owner's waits only for its run to be journaled.
func (r *run) synced(c *call) bool {
	position := c.position
	if r.record.GetValueless() {
		position = 1
	}
	if r.recorder.writer.sync(position) != nil {
		return false
	}
	if r.durable && r.node.Tenure().Check() != nil && !r.recorder.stay() {
		go r.handOver()
		return false
	}
	return true
}

// repeat answers a call that an earlier VM made and got no outcome of. It makes the call again only if that is safe.
func (r *run) repeat(ctx context.Context, c *call, send func() (value.Value, error)) (value.Value, error) {
	r.recorder.mu.Lock()
	open := *r.recorder.state.Calls[c.made.GetNumber()]
	r.recorder.mu.Unlock()
	if c.concluded != nil {
		return value.Value(*c.concluded), nil
	}
	if open.GetLive() != "" {
		return "", errOutcomeUnknown
	}
	var held *egressv1.RecallResponse
	if open.Wait == nil {
		var err error
		if held, err = r.recall(ctx, nil); err != nil {
			return "", err
		}
	}
	// A gate may also hold the request that a mount makes, whose outcome only the mount can make a result of.
	inMount := held.GetGated() && r.isMountsRequest(ctx, c, held.GetApprovalId())
	switch {
	case held.GetGated() && !inMount:
		return r.awaitApproval(ctx, held.GetApprovalId())
	case open.Spent:
		return "", errOutcomeUnknown
	}
	var safe atomic.Bool
	c.vet = func(ctx context.Context, step capability.Step, effect capability.Effect) error {
		repeatable := effect == capability.Repeatable || effect == capability.Issues
		if inMount {
			repeatable = effect == capability.Sends && len(step.Guards) > 0
		} else if effect == capability.Sends {
			repeatable = held.GetApprovalId() != "" || r.mayResend(ctx, step, time.UnixMicro(open.GetAt()))
		}
		if safe.Store(repeatable); !repeatable {
			return errOutcomeUnknown
		}
		return nil
	}
	result, err := send()
	if err != nil && !safe.Load() && ctx.Err() == nil {
		return "", errOutcomeUnknown // Whatever refuses it now, it may have gone before.
	}
	return result, err
}

// isMountsRequest reports whether an approval is of a request, and the call that it was held for is not one.
func (r *run) isMountsRequest(ctx context.Context, c *call, approvalID string) bool {
	if slices.Contains(c.path, capability.Fetch) {
		return false
	}
	var found *egressv1.GetApprovalResponse
	_ = wait.Retry(ctx, func() (_ bool, err error) { // If it cannot be read, waiting for it fails too.
		found, err = r.runner.egress.GetApproval(waker.AsProject(ctx, r.project()), &egressv1.GetApprovalRequest{Ref: r.project(), Id: approvalID})
		return errs.IsTransient(err), err
	})
	return slices.Equal(found.GetApproval().GetCall().GetPath(), []string{capability.Fetch})
}

// mayResend reports whether a request that was first sent at a time can be sent again.
func (r *run) mayResend(ctx context.Context, step capability.Step, sent time.Time) bool {
	request, err := capability.Arg(step.Args, 0).Request()
	if err != nil || len(step.Args) > 1 {
		return false
	}
	head := &egressv1.FetchRequest{Ref: r.node.ID(), Method: request.Method, Url: request.URL}
	for _, header := range request.Headers {
		head.Headers = append(head.Headers, &egressv1.Header{Name: header[0], Value: header[1]})
	}
	known, _ := r.recall(ctx, head) // Then it is not repeatable.
	return known.GetRepeatable() && (trace.SafeMethod(request.Method) || time.Since(sent) < keyLifetime)
}

// recall asks egress what it knows of the call in ctx, for as long as that takes.
func (r *run) recall(ctx context.Context, request *egressv1.FetchRequest) (*egressv1.RecallResponse, error) {
	caller := auth.At(auth.From(ctx), cmp.Or(auth.From(ctx).GetOrigin(), r.node.Scope()))
	for delays := wait.Backoff(20*time.Millisecond, 2*time.Second); ; {
		known, err := r.runner.holds.Recall(ctx, &egressv1.RecallRequest{Caller: caller, Request: request})
		if !errs.IsTransient(err) {
			return known, nil
		}
		if err := wait.For(ctx, delays.NextBackOff()); err != nil {
			return nil, err
		}
	}
}

// awaitApproval returns the outcome of a call that a gate held.
func (r *run) awaitApproval(ctx context.Context, id string) (value.Value, error) {
	ctx = auth.With(ctx, auth.At(auth.From(ctx), r.node.Scope()))
	resume, err := r.runner.config.Sessions.Held(ctx, id)
	if err != nil {
		return "", err
	}
	defer resume()
	var result string
	err = capability.Await(ctx, r.runner.holds, id, errWriterStopped, func(outcome grpc.ServerStreamingClient[egressv1.AwaitResponse]) error {
		part, err := outcome.Recv()
		result = part.GetResult()
		return err
	})
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return value.Value(result), err
}

// hold is the [live.Owner.Hold] of a run.
func (r *run) hold(approvalID, callKey string) (func(), error) {
	var c *call
	if text, own := strings.CutPrefix(strings.TrimRight(callKey, "+"), r.id+"."); own {
		number, _ := strconv.Atoi(text) // Then there is no such call.
		c = r.recorder.find(number)
	}
	resume, parkable := r.recorder.hold(c, approvalID, func(position int) {
		if r.recorder.writer.sync(position) == nil {
			r.runner.dropOutcome(r.project(), r.callKey(int(c.made.GetNumber())))
		}
	})
	if parkable {
		return resume, nil
	}
	release, err := r.runner.Active.hold(r, approvalID)
	if err != nil {
		resume()
		return nil, err
	}
	return func() {
		resume()
		release()
	}, nil
}
