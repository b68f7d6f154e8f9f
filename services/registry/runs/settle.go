package runs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/live"
	"github.com/itx/itx/services/registry/runs/ledger"
	"github.com/itx/itx/services/registry/runs/trace"
	"github.com/itx/itx/services/registry/runs/waker"
	"github.com/itx/itx/services/registry/tree"
)

// commitTimeout bounds a commit that carries no fence, and what a run tells egress.
const commitTimeout = 15 * time.Second

var errCancelled = errs.Unavailable.Errorf("the script was cancelled; it may have run, in whole or in part").Because(errs.Interrupted)

// write commits for a run under a tenure's fence. n may be nil if the commit has no events.
func (r *Runner) write(tenure *shard.Tenure, n *tree.Node, record *registryv1.RunRecord, commit *streamsv1.CommitRequest) error {
	if len(commit.GetEvents()) > 0 {
		return n.Fold.Note(context.Background(), commit)
	}
	commit.Namespace, commit.Path = ledger.ProjectOf(record), tree.JournalOf(ledger.ContextOf(record))
	_, err := r.config.Tree.Journal.Write(context.Background(), tenure, commit)
	return err
}

// writeUnfenced commits for a run wherever its project is held by now. A run's events change no context's state.
func (r *Runner) writeUnfenced(record *registryv1.RunRecord, commit *streamsv1.CommitRequest) error {
	ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
	defer cancel()
	commit.Namespace, commit.Path, commit.Fences = ledger.ProjectOf(record), tree.JournalOf(ledger.ContextOf(record)), nil
	_, err := r.config.Tree.Journal.Commit(ctx, commit)
	return err
}

// addEnd makes a commit the one that settles a run, and changes the run's record to match. n is nil if its context is gone.
func (r *Runner) addEnd(commit *streamsv1.CommitRequest, tenure *shard.Tenure, n *tree.Node, record *registryv1.RunRecord, end *registryv1.ScriptRunSettled) {
	moveWork(commit, workOf(tenure, record), nil)
	grant := record.GetCaller().GetGrant()
	if grant.GetOwner() {
		end = forJournal(grant, end)
	}
	switch {
	case n == nil || n.Deleted():
		commit.Events, commit.Sources = nil, nil // An event would bring its journal back.
	case record.GetKind() == scriptKind:
		settled := eventCommit(auth.With(context.Background(), record.GetCaller()), runSettled, record.GetId(), forJournal(grant, end))
		commit.Events, commit.Sources = append(commit.Events, settled.GetEvents()...), append(commit.Sources, settled.GetSources()...)
	}
	if isDurable(record) && (n == nil || n.Expires()) {
		commit.Records = slices.DeleteFunc(commit.Records, func(other *streamsv1.Record) bool { return other.GetKey() == holdOf(record) })
		commit.DeleteRecords = append(commit.DeleteRecords, holdOf(record))
	}
	record.State, record.SettledAt = end.GetState(), time.Now().UnixMilli()
	if end.GetError() != "" {
		failure := errs.Parse(trace.CodeOnly(end.GetError()))
		record.ErrorCode, record.ErrorReason = string(failure.Code), string(errs.ReasonOf(failure))
	}
	ledger.Settle(commit, record, end)
	if record.GetDetached() {
		commit.Due = append(commit.Due, tellWork(tenure, record))
	}
	if !record.GetValueless() {
		commit.Due = append(commit.Due, ageWorkOf(tenure, record))
	}
}

// settleStored ends a run that has no VM here with an error. The caller has the run's lock.
func (r *Runner) settleStored(tenure *shard.Tenure, n *tree.Node, stored *registryv1.RunRecord, failure error) error {
	record := proto.CloneOf(stored)
	end := endOf(record.GetId(), sandbox.Outcome{}, failure, time.Since(time.UnixMicro(record.GetCreatedUs())))
	if errors.As(failure, new(stopped)) {
		end.State = ledger.Cancelled
	} else if errs.ReasonOf(failure) == errs.Interrupted {
		record.NotResumable = "it was cut off while it could not be resumed"
	}
	commit := &streamsv1.CommitRequest{Essential: true}
	r.addEnd(commit, tenure, n, record, end)
	if err := r.write(tenure, n, record, commit); err != nil {
		return err
	}
	r.waker.Remove(tenure, stored)
	r.settled(tenure, ledger.ProjectOf(record), record.GetId())
	return nil
}

// settled tells those who wait for a run that it has settled.
func (r *Runner) settled(tenure *shard.Tenure, project, id string) {
	r.watchers.ring(id)
	r.waker.Settled(tenure, project, id)
}

// stop cancels a run of a project that this replica holds, wherever the run is, and returns once it has settled.
func (r *Runner) stop(ctx context.Context, tenure *shard.Tenure, project, id string, cause error) error {
	unlock := r.locks.lock(id)
	for here := r.Active.get(project, id); here != nil; here = r.Active.get(project, id) {
		here.cancel(stopped{cause})
		<-here.done
	}
	defer unlock()
	ctx = context.WithoutCancel(ctx) // A script may cancel itself.
	record, err := r.ledger.Record(ctx, project, id)
	if err != nil || record == nil || ledger.Settled(record.GetState()) {
		return err
	}
	n, err := r.config.Tree.Find(ctx, ledger.ContextOf(record))
	if err == nil {
		err = r.settleStored(tenure, n, record, stopped{cause})
	}
	if err == nil && record.GetState() == ledger.Running && !r.config.Sole {
		_, _ = r.config.Sessions.Call(ctx, live.Target{Session: id}, nil, nil) // It may have stayed on the project's last holder.
	}
	return err
}

// cancel stops a run, and withdraws its calls that wait for approval.
func (r *Runner) cancel(ctx context.Context, n *tree.Node, id string) error {
	project := n.Scope().GetProject()
	if err := r.stop(ctx, n.Tenure(), project, id, errCancelled); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(waker.AsProject(context.WithoutCancel(ctx), project), commitTimeout)
	defer cancel()
	record, err := r.ledger.Record(ctx, project, id)
	if record.GetState() != ledger.Cancelled {
		return err
	}
	return r.eachApproval(ctx, record, func(id string) error {
		if _, err := r.egress.WithdrawApproval(ctx, &egressv1.WithdrawApprovalRequest{Ref: project, Id: id}); errs.IsTransient(err) {
			return err
		}
		return nil // It may have been decided.
	})
}

// eachApproval visits the approvals that a stored run has waited for.
func (r *Runner) eachApproval(ctx context.Context, record *registryv1.RunRecord, visit func(id string) error) error {
	past, err := r.ledger.Trace(ctx, record)
	if err != nil {
		return err
	}
	seen := map[string]bool{"": true}
	for _, entry := range past.Entries {
		if id := entry.GetNote().GetApproval(); !seen[id] {
			seen[id], err = true, cmp.Or(err, visit(id))
		}
	}
	return err
}

// dropOutcome lets egress forget the outcome of a held call that its run's trace has.
func (r *Runner) dropOutcome(project, callKey string) {
	ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
	defer cancel()
	if _, err := r.holds.DropOutcome(ctx, &egressv1.DropOutcomeRequest{Namespace: project, CallKey: callKey}); err != nil {
		r.config.Log.Debug("the outcome of a held call is kept for longer than it is needed", "call", callKey, "error", err)
	}
}
