package runs

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/runs/ledger"
	"github.com/itx/itx/services/registry/runs/waker"
	"github.com/itx/itx/services/registry/tree"
)

const (
	// pollEvery is how often a wait looks at its run unprompted, since a revoked token is noticed only by looking.
	pollEvery = 2 * time.Second
	// maxURLs is how many of a run's approvals are given with their addresses.
	maxURLs = 16
)

func noRun(id string) error {
	return errs.NotFound.Errorf("no run %q in this context or below it; ask the context that it ran in", id)
}

// sees reports whether a grant, on a context, may know of a run.
func sees(grant *itxv1.Grant, n *tree.Node, record *registryv1.RunRecord) bool {
	return slices.Contains(record.GetLineage(), n.ID()) && auth.Overrules(grant, record.GetCaller().GetGrant())
}

// visible returns the record of a run that the caller may know of.
func (r *Runner) visible(ctx context.Context, n *tree.Node, id string) (record *registryv1.RunRecord, err error) {
	here := r.Active.get(n.Scope().GetProject(), id)
	if here != nil && here.recorder.closed() {
		<-here.done // The store may say more already.
		here = nil
	}
	if here != nil {
		record = here.record
	} else if record, err = r.ledger.Record(ctx, n.Scope().GetProject(), id); err != nil {
		return nil, err
	}
	if record == nil || !sees(auth.From(ctx).GetGrant(), n, record) {
		return nil, noRun(id)
	}
	return record, nil
}

// summary returns a run's state, without what it gave. It stops a run whose token has ended since it left memory.
func (r *Runner) summary(ctx context.Context, tenure *shard.Tenure, record *registryv1.RunRecord) (*registryv1.GetRunResponse, error) {
	project, waits, why, paused := ledger.ProjectOf(record), record.GetWaits(), record.GetNotResumable(), false
	state := record.GetState()
	if here := r.Active.get(project, record.GetId()); here != nil && !ledger.Settled(state) {
		state = ledger.Running
		waits, why = here.recorder.status()
	} else if !ledger.Settled(state) {
		err := r.revoked(ctx, record)
		if err != nil {
			if err = r.stop(ctx, tenure, project, record.GetId(), err); err == nil {
				record, err = r.ledger.Record(ctx, project, record.GetId())
			}
			state, waits = record.GetState(), nil
		} else {
			paused, err = r.restore.pauses(ctx, record)
		}
		if err != nil {
			return nil, err
		}
	}
	grant := record.GetCaller().GetGrant()
	view := &registryv1.GetRunResponse{
		ExecutionId: record.GetId(), State: state, WaitingFor: waitingFor(waits), NotResumable: why,
		Kind: record.GetKind(), Name: record.GetName(), TokenId: record.GetTokenId(), Agent: grant.GetAgent(), Person: grant.GetPerson(),
		CreatedAt: timestamppb.New(time.UnixMicro(record.GetCreatedUs()).Truncate(time.Millisecond)),
	}
	if len(record.GetLineage()) > 0 {
		view.Context = ledger.ContextOf(record)
	}
	switch {
	case record.GetKind() == callKind:
		view.NotResumable = outsideCall
	case grant.GetOwner():
		view.NotResumable = ownersRun
	case paused:
		view.WaitingFor = &registryv1.WaitingFor{Kind: "release"}
	}
	if view.Resumable = view.GetNotResumable() == ""; view.GetWaitingFor() != nil {
		view.State = ledger.Waiting
	}
	if ledger.Settled(state) {
		view.SettledAt = timestamppb.New(time.UnixMilli(record.GetSettledAt()))
	}
	if record.GetErrorCode() != "" {
		failure := errs.Code(record.GetErrorCode()).Errorf("get the run for its error")
		if record.GetErrorReason() != "" {
			failure = failure.Because(errs.Reason(record.GetErrorReason()))
		}
		view.Error = string(failure.JSON())
	}
	return view, nil
}

func waitingFor(waits []*registryv1.RunWait) *registryv1.WaitingFor {
	if len(waits) == 0 {
		return nil
	}
	first := waits[0]
	shown := &registryv1.WaitingFor{Kind: first.GetKind(), On: cmp.Or(first.GetPath(), first.GetId())}
	for _, wait := range waits {
		if until := time.UnixMilli(wait.GetUntil()); wait.GetUntil() > 0 && (shown.GetUntil() == nil || until.Before(shown.GetUntil().AsTime())) {
			shown.Until = timestamppb.New(until)
		}
		if wait.GetKind() == waker.Approval {
			shown.Kind, shown.On, shown.ApprovalIds = waker.Approval, "", append(shown.ApprovalIds, wait.GetId())
		}
	}
	return shown
}

// view returns all that the caller may know of a run, but its trace.
func (r *Runner) view(ctx context.Context, n *tree.Node, id string) (*registryv1.GetRunResponse, error) {
	record, err := r.visible(ctx, n, id)
	if errs.Is(err, errs.NotFound) {
		return journaled{r}.view(ctx, n, id)
	}
	if err != nil {
		return nil, err
	}
	view, err := r.summary(ctx, n.Tenure(), record)
	if err != nil || !ledger.Settled(view.GetState()) {
		return view, cmp.Or(err, n.Tenure().Check())
	}
	end, err := r.ledger.End(ctx, record)
	return withEnd(view, end), err
}

func withEnd(view *registryv1.GetRunResponse, end *registryv1.ScriptRunSettled) *registryv1.GetRunResponse {
	view.State, view.Result, view.Error, view.Logs = end.GetState(), end.GetResult(), end.GetError(), end.GetLogs()
	view.OmittedResultBytes = end.GetOmittedResultBytes()
	return view
}

// addURLs adds the addresses of the approvals that a run waits for.
func (r *Runner) addURLs(ctx context.Context, n *tree.Node, view *registryv1.GetRunResponse) *registryv1.GetRunResponse {
	project, waiting := n.Scope().GetProject(), view.GetWaitingFor()
	for _, id := range waiting.GetApprovalIds()[:min(len(waiting.GetApprovalIds()), maxURLs)] {
		found, _ := r.egress.GetApproval(waker.AsProject(ctx, project), &egressv1.GetApprovalRequest{Ref: project, Id: id}) // Its id will do.
		if found.GetApproval().GetUrl() == "" {
			break
		}
		waiting.ApprovalUrls = append(waiting.ApprovalUrls, found.GetApproval().GetUrl())
	}
	return view
}

// addDecisions adds to some calls who decided the approvals that they waited for.
func (r *Runner) addDecisions(ctx context.Context, project string, calls []*registryv1.TracedCall) error {
	for _, call := range calls {
		for _, id := range call.GetApprovals() {
			found, err := r.egress.GetApproval(waker.AsProject(ctx, project), &egressv1.GetApprovalRequest{Ref: project, Id: id})
			if err != nil && !errs.Is(err, errs.NotFound) {
				return err
			}
			if decision := found.GetApproval().GetDecision(); decision != nil {
				by := decision.GetBy()
				call.Decisions = append(call.Decisions, &registryv1.TracedDecision{
					ApprovalId: id, Verdict: decision.GetVerdict(), Person: by.GetPerson(), TokenId: by.GetTokenId(), Kind: by.GetKind(),
				})
			}
		}
	}
	return nil
}

// await returns a run once it has settled, once enough says so if that is not nil, or when timeout fires. It returns
// [shard.ErrMoved] if the project moves meanwhile.
func (r *Runner) await(ctx context.Context, n *tree.Node, id string, timeout <-chan time.Time, enough func(*registryv1.GetRunResponse) bool) (*registryv1.GetRunResponse, error) {
	bell, release := r.watchers.use(id)
	defer release()
	poll := time.NewTicker(pollEvery)
	defer poll.Stop()
	for timedOut := false; ; {
		changed := bell.Next()
		if n.Deleted() {
			return nil, tree.NotFound(n.ID())
		}
		view, err := r.view(ctx, n, id)
		if err != nil || timedOut || ledger.Settled(view.GetState()) || enough != nil && enough(view) {
			return r.addURLs(ctx, n, view), err
		}
		select {
		case <-changed:
		case <-poll.C:
		case <-timeout:
			timedOut = true
		case <-n.Tenure().Context().Done():
			return nil, shard.ErrMoved
		case <-r.Active.drained.Done():
			return nil, cmp.Or(n.Tenure().Check(), goesOn(id))
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// goesOn is the error of a wait for a run that the caller must come back for.
func goesOn(id string) error {
	return errs.Unavailable.Errorf("the server is stopping; the run %s goes on when it is back, so wait for that run and do not start it again", id).
		With("executionId", id).Because(errs.WaitLost)
}
