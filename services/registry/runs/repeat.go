package runs

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/runs/trace"
	"github.com/itx/itx/services/registry/runs/waker"
	"github.com/itx/itx/services/registry/tree"
)

// keyLifetime is how long a server is trusted to remember a request's idempotency key.
const keyLifetime = 24 * time.Hour

// repeat answers a call that an earlier VM made and got no outcome of. It makes the call again only if that is safe.
func (r *run) repeat(ctx context.Context, c *call, send func() (value.Value, error)) (value.Value, error) {
	r.recorder.mu.Lock()
	open := *r.recorder.state.Calls[c.made.GetNumber()]
	r.recorder.mu.Unlock()
	if c.concluded != nil {
		return value.Value(*c.concluded), nil
	}
	if open.GetLive() != "" {
		return "", capability.ErrOutcomeUnknown
	}
	var held *egressv1.RecallResponse
	if open.Wait == nil {
		var err error
		if held, err = r.recall(ctx, nil); err != nil {
			return "", err
		}
	}
	// A gate may also hold the request that a mount makes, whose outcome only the mount can make a result of.
	inMount := held.GetGated() && !slices.Equal(c.path, []string{capability.Fetch}) && r.heldRequest(ctx, held.GetApprovalId()) != nil
	if held.GetGated() && !inMount {
		return r.awaitApproval(ctx, held.GetApprovalId())
	}
	var safe atomic.Bool
	sent := time.UnixMicro(open.GetAt())
	c.vet = func(ctx context.Context, step capability.Step, effect capability.Effect) error {
		repeatable, last := false, cmp.Or(open.Held, held.GetApprovalId())
		switch {
		case step.Rejoins && last != "" && !open.WentOn:
			c.held = r.heldRequest(ctx, last)
			repeatable = c.held != nil
		case open.Spent:
		case inMount:
			repeatable = effect == capability.Sends && len(step.Guards) > 0
		case effect == capability.Sends:
			repeatable = held.GetApprovalId() != "" || c.keyed && time.Since(sent) < keyLifetime || r.mayResend(ctx, step, sent)
		case step.MissingIn != nil:
			repeatable = c.steps == 1 && r.lostNothingSince(ctx, step.MissingIn, sent)
		default:
			repeatable = effect == capability.Repeatable || effect == capability.Issues
		}
		if safe.Store(repeatable); !repeatable {
			return capability.ErrOutcomeUnknown
		}
		return nil
	}
	result, err := send()
	if err != nil && !safe.Load() && ctx.Err() == nil {
		return "", capability.ErrOutcomeUnknown // Whatever refuses it now, it may have gone before.
	}
	return result, err
}

// heldRequest returns the request that an approval is of, or nil if it is of another call or cannot be read.
func (r *run) heldRequest(ctx context.Context, approvalID string) *value.Request {
	var found *egressv1.GetApprovalResponse
	_ = wait.Retry(ctx, func() (_ bool, err error) { // If it cannot be read, waiting for it fails too.
		found, err = r.runner.egress.GetApproval(waker.AsProject(ctx, r.project()), &egressv1.GetApprovalRequest{Ref: r.project(), Id: approvalID})
		return errs.IsTransient(err), err
	})
	call := found.GetApproval().GetCall()
	if call.GetUrl() != "" {
		request := &value.Request{Method: call.GetMethod(), URL: call.GetUrl(), Body: value.Of(call.GetBody())}
		for _, header := range call.GetHeaders() {
			request.Headers = append(request.Headers, [2]string{header.GetName(), header.GetValue()})
		}
		return request
	}
	args, _ := value.Value(call.GetArgs()).Items() // Then it has no request.
	request, err := capability.Arg(args, 0).Request()
	if err != nil || !slices.Equal(call.GetPath(), []string{capability.Fetch}) {
		return nil
	}
	return &request
}

// lostNothingSince reports whether some contexts have every name that they had at a time. A name that is missing now
// was then missing too, so its call had no effect.
func (r *run) lostNothingSince(ctx context.Context, contexts []string, since time.Time) bool {
	const skew = time.Second
	for _, id := range contexts {
		request := &streamsv1.ReadEventsRequest{
			Namespace: r.project(), Path: tree.JournalOf(id), EventTypes: []string{tree.CapabilityRevoked, tree.CapabilityDisconnected, tree.GuardInstalled},
		}
		for more := true; more; {
			page, err := r.runner.config.Tree.Journal.ReadEvents(ctx, request)
			if err != nil {
				return false
			}
			for _, event := range page.GetEvents() {
				if request.AfterOffset = event.GetOffset(); since.Sub(event.GetCreatedAt().AsTime()) < skew {
					return false
				}
			}
			more = len(page.GetEvents()) > 0
		}
	}
	return true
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
