package approvals

import (
	"cmp"
	"context"
	"sync"
	"time"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/errs"
)

// The kinds of due work. The subject of the first two is an approval's id.
const (
	expiryWork  = "approval-expiry"
	releaseWork = "approval-release"
	// reviewWork is in progress while a project has pending approvals, so that its next holder reviews them.
	reviewWork = "approval-review"
)

// The numbers of approvals that may be pending at once.
const (
	maxPendingOfProject = 10_000
	maxPendingOfContext = 1000
)

// A project stores the approvals of one project, for one tenure.
type project struct {
	id      string
	journal processor.Journal
	fold    *processor.Fold[*egressv1.PendingApprovals]
	waiters *waiters
	inbox   inbox
	writing sync.Mutex // held while a record is read and rewritten
}

// read returns the record of an approval, or nil.
func (p *project) read(ctx context.Context, id string) (*egressv1.ApprovalRecord, error) {
	record := new(egressv1.ApprovalRecord)
	found, err := p.journal.ReadRecord(ctx, p.id, approvalKey(id), record)
	if err := cmp.Or(err, p.fold.Tenure().Check()); err != nil || !found {
		return nil, err
	}
	return record, nil
}

func (p *project) expiryDue(a *egressv1.Approval) *streamsv1.Due {
	return p.fold.Tenure().Due(a.GetExpiresAt().AsTime(), expiryWork, p.id, a.GetId())
}

func (p *project) releaseDue(record *egressv1.ApprovalRecord) *streamsv1.Due {
	a := record.GetApproval()
	return p.fold.Tenure().Due(cmp.Or(record.GetResumedAt(), a.GetDecision().GetAt()).AsTime(), releaseWork, p.id, a.GetId())
}

func (p *project) reviewDue() *streamsv1.Due {
	return p.fold.Tenure().Due(time.Time{}, reviewWork, p.id, "")
}

// add journals a new approval and returns its id, unless too many are pending. If the same call has one already,
// it returns the id of that.
func (p *project) add(ctx context.Context, record *egressv1.ApprovalRecord) (string, error) {
	p.writing.Lock()
	defer p.writing.Unlock()
	if first, err := p.earlier(ctx, record); first != nil || err != nil {
		return first.GetApproval().GetId(), err
	}
	if id := p.inbox.askedAlready(record); id != "" {
		return "", errs.Conflict.Errorf("the same call already waits for the approval %s; wait to be told its outcome, or withdraw it", id).With("approvalId", id)
	}
	a := record.GetApproval()
	commit := saveCommit(record, processor.Event(approvalRequested, a))
	commit.Sources, commit.Due = []*streamsv1.Source{a.GetRequestedBy()}, []*streamsv1.Due{p.expiryDue(a), p.reviewDue()}
	if key := repeatKey(record); key != "" {
		commit.Records = append(commit.Records, &streamsv1.Record{Key: key, Value: []byte(a.GetId())})
	}
	err := p.fold.Decide(ctx, func(state *egressv1.PendingApprovals) (*streamsv1.CommitRequest, error) {
		own := 0
		for _, item := range state.GetPending() {
			if item.GetContext() == a.GetContext() {
				own++
			}
		}
		if own >= maxPendingOfContext || len(state.GetPending()) >= maxPendingOfProject {
			return nil, errs.LimitExceeded.Errorf("too many calls wait for approval: the limits are %d for a context and %d for a project; decide some first", maxPendingOfContext, maxPendingOfProject)
		}
		return commit, nil
	})
	if err == nil {
		p.inbox.add(entryOf(record))
	}
	return a.GetId(), err
}

// change calls decide with an approval's record, which it may alter, and commits what it returns, if anything.
// It returns the record, or nil, without calling decide, if there is no such approval.
func (p *project) change(ctx context.Context, id string, decide func(*egressv1.ApprovalRecord) *streamsv1.CommitRequest) (*egressv1.ApprovalRecord, error) {
	p.writing.Lock()
	defer p.writing.Unlock()
	record, err := p.read(ctx, id)
	if record != nil {
		err = p.fold.Decide(ctx, func(state *egressv1.PendingApprovals) (*streamsv1.CommitRequest, error) {
			commit := decide(record)
			if last := state.GetPending(); commit != nil && len(last) == 1 && last[0].GetId() == id {
				commit.Done = append(commit.Done, p.reviewDue())
			}
			return commit, nil
		})
	}
	if err == nil && record.GetApproval().GetState() != pending {
		p.inbox.remove(id)
	}
	return record, err
}

// decide approves, rejects or withdraws a pending approval. With no decision, or past its time, it expires it.
// It reports whether the decision took effect. Unless the call is now to be made, the waiters are told.
func (p *project) decide(ctx context.Context, id string, decision *egressv1.Decision) (_ *egressv1.ApprovalRecord, taken bool, _ error) {
	record, err := p.change(ctx, id, func(record *egressv1.ApprovalRecord) *streamsv1.CommitRequest {
		a := record.GetApproval()
		done := p.expiryDue(a)
		switch {
		case decision.GetVerdict() == withdraw && unreleased(record):
			done, taken = p.releaseDue(record), true
		case a.GetState() != pending:
			return nil
		default:
			taken = decision != nil && time.Now().Before(a.GetExpiresAt().AsTime())
		}
		a.State, a.Paused = expired, false
		if taken {
			a.State, a.Decision = stateAfter[decision.GetVerdict()], decision
		}
		commit := saveCommit(record, processor.Event(approvalDecided, &egressv1.ApprovalDecided{
			Id: id, State: a.GetState(), Verdict: a.GetDecision().GetVerdict(), Reason: a.GetDecision().GetReason(),
		}))
		commit.Done = []*streamsv1.Due{done}
		if by := a.GetDecision().GetBy(); by != nil {
			commit.Sources = []*streamsv1.Source{by}
		}
		if a.GetState() == approved {
			commit.Due = []*streamsv1.Due{p.releaseDue(record)}
		} else {
			commit.Events = append(commit.Events, settledEvent(record))
		}
		return commit
	})
	if err == nil && record != nil && record.GetApproval().GetState() != approved {
		p.waiters.deliver(id, delivery{record: record})
	}
	return record, taken, err
}

// settle journals the outcome of an approved call, unless it has one already. It tells the waiters, unless this
// replica made the call and has more for them.
func (p *project) settle(ctx context.Context, end *egressv1.SettleRequest) error {
	id := end.GetApprovalId()
	record, err := p.change(ctx, id, func(record *egressv1.ApprovalRecord) *streamsv1.CommitRequest {
		if isSettled(record.GetApproval()) {
			return nil
		}
		record.Approval.Outcome, record.Next = end.GetOutcome(), end.GetNext()
		commit := saveCommit(record, settledEvent(record))
		commit.Records = append(commit.Records, keptRecords(record, end.GetKept())...)
		commit.Done = []*streamsv1.Due{p.releaseDue(record)}
		return commit
	})
	if record != nil && err == nil && !p.waiters.isReleasing(id) {
		p.waiters.deliver(id, delivery{record: record})
	}
	return err
}
