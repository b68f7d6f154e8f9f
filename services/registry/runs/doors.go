package runs

import (
	"cmp"
	"context"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/runs/waker"
	"github.com/itx/itx/services/registry/tree"
)

// Run implements [registryv1.RegistryServiceServer]. A durable run goes on if its caller leaves.
func (r *Runner) Run(ctx context.Context, request *registryv1.RunRequest) (*registryv1.RunResponse, error) {
	n, grant, err := r.config.Tree.Enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	id, run, err := r.submit(ctx, n, submission{RunRequest: request, id: idOf(n, grant, request.GetKey()), attached: true})
	if err != nil || request.GetEnqueued() {
		return &registryv1.RunResponse{ExecutionId: id}, err
	}
	var end *registryv1.GetRunResponse
	if run != nil {
		select {
		case <-run.done:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if run.refusal != nil {
			return nil, run.refusal
		}
		if run.outcome != nil {
			end = withEnd(new(registryv1.GetRunResponse), run.outcome)
		}
	}
	if end == nil {
		if end, err = r.follow(ctx, n, id); err != nil {
			return nil, err
		}
	}
	reply := &registryv1.RunResponse{ExecutionId: id, Result: end.GetResult(), Logs: end.GetLogs()}
	if end.GetError() != "" {
		return nil, errs.Parse(end.GetError()).With("executionId", id).With("logs", capability.Result(reply, "logs"))
	}
	return reply, nil
}

// follow waits for a run wherever its project is held, for a caller whose request must not be routed again.
func (r *Runner) follow(ctx context.Context, n *tree.Node, id string) (*registryv1.GetRunResponse, error) {
	for {
		reply, err := r.self.WaitRun(ctx, &registryv1.WaitRunRequest{Ref: n.ID(), ExecutionId: id})
		if !errs.Is(err, errs.Unavailable) {
			return reply.GetRun(), err
		}
		if r.Active.drained.Err() != nil || wait.For(ctx, 100*time.Millisecond) != nil {
			return nil, goesOn(id)
		}
	}
}

// GetRun implements [registryv1.RegistryServiceServer].
func (r *Runner) GetRun(ctx context.Context, request *registryv1.GetRunRequest) (*registryv1.GetRunResponse, error) {
	n, grant, err := r.config.Tree.Enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	if (request.GetExecutionId() == "") == (request.GetKey() == "") {
		return nil, errs.BadRequest.Errorf("give a run's id, or else the key that it was started with")
	}
	view, err := r.view(ctx, n, cmp.Or(request.GetExecutionId(), idOf(n, grant, request.GetKey())))
	return r.addURLs(ctx, n, view), err
}

// gatherHolds is how long a reply waits after a call is held, so that it can name the calls made alongside it.
const gatherHolds = 50 * time.Millisecond

// awaitHeld is await for a caller that goes on without a run that is held, or that sleeps out of memory.
func (r *Runner) awaitHeld(ctx context.Context, n *tree.Node, id string, timeout <-chan time.Time) (*registryv1.GetRunResponse, error) {
	gathered := false
	return r.await(ctx, n, id, timeout, func(view *registryv1.GetRunResponse) bool {
		waiting := view.GetWaitingFor()
		if waiting.GetKind() == waker.Approval && !gathered {
			gathered = wait.For(ctx, gatherHolds) == nil
			r.watchers.ring(id)
			return false
		}
		return waiting.GetKind() == waker.Approval || waiting.GetKind() == waker.Sleep && timeout == nil && time.Until(waiting.GetUntil().AsTime()) > r.config.RestAfter
	})
}

// RunOnce implements [registryv1.AuthorityServiceServer].
func (r *Runner) RunOnce(ctx context.Context, request *registryv1.RunOnceRequest) (*registryv1.RunOnceResponse, error) {
	n, err := r.config.Tree.Get(ctx, request.GetContext())
	if err != nil {
		return nil, err
	}
	id, grant := request.GetExecutionId(), cmp.Or(request.GetGrant(), auth.ConfinedTo(n.Scope()))
	ctx = auth.With(ctx, &itxv1.Envelope{Grant: grant})
	view, err := r.view(ctx, n, id)
	var run *run
	switch known := !errs.Is(err, errs.NotFound); {
	case !known && (request.GetStop() || request.GetPeek()):
		return new(registryv1.RunOnceResponse), nil
	case !known:
		script := &registryv1.RunRequest{Code: request.GetCode(), TimeoutMs: request.GetTimeoutMs()}
		_, run, err = r.submit(ctx, n, submission{RunRequest: script, id: id, byAgent: true, detached: request.GetUntilHeld() && grant.GetAgent() != ""})
	case err == nil && request.GetStop():
		err = r.cancel(ctx, n, id)
	}
	switch {
	case err != nil:
	case request.GetPeek() && !request.GetStop():
		r.addURLs(ctx, n, view)
	case request.GetUntilHeld():
		view, err = r.awaitHeld(ctx, n, id, nil)
	default:
		view, err = r.await(ctx, n, id, nil, nil)
	}
	err = cmp.Or(refusalOf(run), err)
	return &registryv1.RunOnceResponse{Run: view, FailedOnApproval: approvalOf(view.GetError()) != ""}, err
}

// refusalOf returns why a run that was given a VM never got into the store, or nil once it has. The run may be nil.
func refusalOf(run *run) error {
	if run == nil || run.recorder.writer.sync(1) == nil {
		return nil
	}
	<-run.done
	return run.refusal
}
