package runs

import (
	"context"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/tree"
)

var errStopped error = errs.Unavailable.Errorf("the script was stopped; it may have run, in whole or in part").Because(errs.Interrupted)

// RunOnce implements [registryv1.AuthorityServiceServer].
func (r *Runner) RunOnce(ctx context.Context, request *registryv1.RunOnceRequest) (*registryv1.RunOnceResponse, error) {
	n, err := r.config.Tree.Get(ctx, request.GetContext())
	if err != nil {
		return nil, err
	}
	id, caller := request.GetExecutionId(), &itxv1.Envelope{Grant: auth.ConfinedTo(n.Scope())}
	shared, err, _ := r.starting.Do(id, func() (any, error) { return r.startOnce(n, caller, request) })
	if err != nil {
		return nil, err
	}
	found := shared.(onceRun)
	switch {
	case found.journaled:
		outcome, err := r.awaitSettled(ctx, n, id, caller.GetGrant())
		return onceResponse(outcome), err
	case found.local == nil:
		return &registryv1.RunOnceResponse{}, nil
	case request.GetStop():
		found.local.cancel(errStopped)
	}
	select {
	case <-found.local.done:
		return onceResponse(found.local.outcome()), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// onceResponse reports an outcome, in the same way whether it is fresh or was read from the journal.
func onceResponse(outcome *registryv1.GetRunResponse) *registryv1.RunOnceResponse {
	return &registryv1.RunOnceResponse{Run: outcome, FailedOnApproval: approvalOf(outcome.GetError()) != ""}
}

// A onceRun says where a run is: on this replica, only in the journal, or if it was stopped before it began, nowhere.
type onceRun struct {
	local     *run
	journaled bool
}

// startOnce starts a run, unless it has begun or the request is to stop it.
func (r *Runner) startOnce(n *tree.Node, caller *itxv1.Envelope, request *registryv1.RunOnceRequest) (onceRun, error) {
	ctx, id := auth.With(r.ctx, caller), request.GetExecutionId()
	if local, _ := r.Active.find(n, id, caller.GetGrant()); local != nil {
		return onceRun{local: local}, nil
	}
	h, err := r.history(ctx, n, id)
	if err != nil || h.requested != nil || request.GetStop() {
		return onceRun{journaled: h.requested != nil}, err
	}
	script := &registryv1.RunRequest{Code: request.GetCode(), TimeoutMs: request.GetTimeoutMs()}
	begin, err := requestCommit(ctx, n, id, script)
	if err != nil {
		return onceRun{}, err
	}
	begin.Events = append(begin.Events, startCommit(ctx, id).GetEvents()...)
	run := newRun(ctx, id, n, caller)
	run.byAgent = true
	return onceRun{local: run}, r.start(run, script, begin)
}
