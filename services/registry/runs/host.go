package runs

import (
	"context"
	"strconv"
	"strings"
	"time"

	oteltrace "go.opentelemetry.io/otel/trace"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/dispatch"
)

// host is the [sandbox.Host] of a run.
func (r *run) host(ctx context.Context, made sandbox.Call) (value.Value, error) {
	if r.durable {
		return r.serve(ctx, made, r.dispatch)
	}
	return r.serveUnrecorded(ctx, made, r.dispatch)
}

// A dispatcher makes a call as a caller.
type dispatcher func(ctx context.Context, caller *itxv1.Envelope, made sandbox.Call) (value.Value, error)

func (r *run) dispatch(ctx context.Context, caller *itxv1.Envelope, made sandbox.Call) (value.Value, error) {
	return r.runner.config.Serve(ctx, caller, r.session.CallFrom(made))
}

// serveUnrecorded is serve for a call that the sandbox does not tell the recorder of.
func (r *run) serveUnrecorded(ctx context.Context, made sandbox.Call, deliver dispatcher) (value.Value, error) {
	raw := sandbox.RawCall{Number: made.Number, Context: made.Context, Live: made.Live, Path: string(value.Of(made.Path))}
	for _, arg := range made.Args {
		raw.Args = append(raw.Args, string(arg))
	}
	r.recorder.Called(raw)
	result, err := r.serve(ctx, made, deliver)
	outcome := sandbox.Input{Call: made.Number, At: time.Now().UnixMicro(), Result: result}
	if err != nil {
		outcome.Result, outcome.Error = "", string(errs.From(err).JSON())
	}
	r.recorder.Input(outcome)
	return result, err
}

// serve makes a call once the trace has it. It is the one place where a call's result enters a run.
func (r *run) serve(ctx context.Context, made sandbox.Call, deliver dispatcher) (result value.Value, err error) {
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
	send := func(made sandbox.Call) (value.Value, error) { return deliver(ctx, caller, made) }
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

// awaitApproval returns the outcome of a call that a gate held.
func (r *run) awaitApproval(ctx context.Context, id string) (value.Value, error) {
	ctx = auth.With(ctx, auth.At(auth.From(ctx), r.node.Scope()))
	resume, err := r.runner.config.Sessions.Held(ctx, id)
	if err != nil {
		return "", err
	}
	defer resume()
	return capability.AwaitResult(ctx, r.runner.holds, id, errWriterStopped) // Any UNAVAILABLE makes it wait.
}

// hold is the [live.Owner.Hold] of a run.
func (r *run) hold(approvalID, callKey string) (func(), error) {
	var c *call
	if text, own := strings.CutPrefix(strings.TrimRight(callKey, dispatch.Again), r.id+"."); own {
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
