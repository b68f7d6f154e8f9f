package runs

import (
	"context"
	"sync/atomic"
	"time"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/services/registry/runs/ledger"
	"github.com/itx/itx/services/registry/runs/waker"
	"github.com/itx/itx/services/registry/tree"
)

// restore knows whether the store is a restored backup. The runs in one are paused until an owner releases them,
// since the original may have gone on.
type restore struct {
	ledger ledger.Ledger
	// at is when the store was restored, or zero. No server runs during a restore, so it is read once.
	at atomic.Pointer[int64]
}

func (r *restore) restoredAt(ctx context.Context) (int64, error) {
	if at := r.at.Load(); at != nil {
		return *at, nil
	}
	at, err := r.ledger.RestoredAt(ctx)
	if err == nil {
		r.at.Store(&at)
	}
	return at, err
}

// pauses reports whether a run that has not settled waits for an owner.
func (r *restore) pauses(ctx context.Context, record *registryv1.RunRecord) (bool, error) {
	at, err := r.restoredAt(ctx)
	if err != nil || at == record.GetRestoredAt() || !isDurable(record) {
		return false, err
	}
	released, err := r.ledger.ReleasedFor(ctx, ledger.ProjectOf(record))
	return released != at, err
}

// ReleaseRuns implements [registryv1.RunsServiceServer].
func (s Service) ReleaseRuns(ctx context.Context, request *registryv1.ReleaseRunsRequest) (*registryv1.ReleaseRunsResponse, error) {
	r := s.Runner
	n, err := r.config.Tree.EnterAsOwner(ctx, request.GetRef(), "releasing runs", "runs", "release")
	if err != nil {
		return nil, err
	}
	at, err := r.restore.restoredAt(ctx)
	if err != nil {
		return nil, err
	}
	if id := request.GetExecutionId(); id != "" {
		return new(registryv1.ReleaseRunsResponse), s.releaseOne(ctx, n, id, at)
	}
	project := n.Project()
	commit := &streamsv1.CommitRequest{Essential: true}
	ledger.Release(commit, at)
	if err := project.Fold.Note(ctx, commit); err != nil {
		return nil, err
	}
	for record, err := range r.ledger.Runs(ctx, ledger.Query{Project: project.ID(), Within: project.ID(), Open: true}) {
		if err != nil {
			return nil, err
		}
		if record.GetRestoredAt() != at {
			s.requeue(n.Tenure(), record)
		}
	}
	_, err = r.egress.ResumeApprovals(ctx, &egressv1.ResumeApprovalsRequest{Ref: project.ID()})
	return new(registryv1.ReleaseRunsResponse), err
}

func (s Service) releaseOne(ctx context.Context, n *tree.Node, id string, at int64) error {
	r := s.Runner
	defer r.locks.lock(id)()
	record, err := r.visible(ctx, n, id)
	if err != nil || ledger.Settled(record.GetState()) || record.GetRestoredAt() == at || r.Active.get(n.Scope().GetProject(), id) != nil {
		return err
	}
	commit := &streamsv1.CommitRequest{Essential: true}
	record.RestoredAt = at
	ledger.Update(commit, record)
	if err := r.write(n.Tenure(), nil, record, commit); err != nil {
		return err
	}
	s.requeue(n.Tenure(), record)
	return r.eachApproval(ctx, record, func(id string) error {
		_, err := r.egress.ResumeApprovals(ctx, &egressv1.ResumeApprovalsRequest{Ref: ledger.ProjectOf(record), Id: id})
		return err
	})
}

// requeue resumes a run that may have been passed over while it was paused.
func (s Service) requeue(tenure *shard.Tenure, record *registryv1.RunRecord) {
	asleep := record.GetState() == ledger.Waiting && !waker.Watches(record.GetWaits()) && record.GetWakeAt() > time.Now().UnixMilli()
	if !asleep {
		s.Runner.queue.add(tenure, record, record.GetState() == ledger.Queued)
	}
	s.Runner.watchers.ring(record.GetId())
}
