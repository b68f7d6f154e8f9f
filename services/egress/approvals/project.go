package approvals

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/fetch"
)

// The states of an approval.
const (
	pending  = "pending"
	approved = "approved"
	rejected = "rejected"
	expired  = "expired"
)

// The kinds of due work. The subject of each is an approval's id.
const (
	expiryWork  = "approval-expiry"
	releaseWork = "approval-release"
)

const (
	defaultTimeout = 24 * time.Hour
	maxTimeout     = 30 * 24 * time.Hour
	// The numbers of approvals that may be pending at once.
	maxPendingOfProject = 10_000
	maxPendingOfContext = 1000
)

// An approval has two records: the whole of it, and a small entry by which lists select it.
func approvalKey(id string) string { return streampath.Record(approvalsPath, "call/"+id) }
func entryKey(id string) string    { return streampath.Record(approvalsPath, "entry/"+id) }

// A project stores the approvals of one project, for one tenure.
type project struct {
	id      string
	journal processor.Journal
	fold    *processor.Fold[*egressv1.PendingApprovals]
	waiters *waiters
	writing sync.Mutex // held while a record is read and rewritten
}

func now() *timestamppb.Timestamp { return timestamppb.New(time.Now().Truncate(time.Millisecond)) }

// newApproval returns a pending approval of a call. It expires after timeoutMs, or if that is 0, the default.
func newApproval(caller *itxv1.Envelope, call *egressv1.Call, timeoutMs int64) *egressv1.ApprovalRecord {
	created, timeout := now(), defaultTimeout
	if timeoutMs > 0 {
		timeout = time.Duration(min(timeoutMs, maxTimeout.Milliseconds())) * time.Millisecond
	}
	return &egressv1.ApprovalRecord{Caller: caller, Approval: &egressv1.Approval{
		Id:    ident.New(fmt.Sprintf("apr_%014x", time.Now().UnixMicro())),
		State: pending, Call: call, Context: caller.GetOrigin().GetContext(), RequestedBy: auth.Source(caller),
		CreatedAt: created, ExpiresAt: timestamppb.New(created.AsTime().Add(timeout)),
	}}
}

// requestApproval is [newApproval] for a request that a rule holds.
func requestApproval(caller *itxv1.Envelope, held *fetch.Held) *egressv1.ApprovalRecord {
	record := newApproval(caller, held.Call, held.Rule.GetTimeoutMs())
	record.Approval.Rule, record.Options = held.Rule.GetKey(), held.Options
	return record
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

// saveCommit returns a commit that stores a record, with events. A full project refuses only a new approval, so
// that those which it has can end.
func saveCommit(record *egressv1.ApprovalRecord, events ...*streamsv1.EventInput) *streamsv1.CommitRequest {
	a := record.GetApproval()
	entry := &egressv1.ApprovalEntry{Id: a.GetId(), State: a.GetState(), Lineage: record.GetCaller().GetOrigin().GetLineage()}
	return &streamsv1.CommitRequest{
		Events:    events,
		Records:   []*streamsv1.Record{processor.Record(approvalKey(a.GetId()), record), processor.Record(entryKey(a.GetId()), entry)},
		Essential: a.GetState() != pending,
	}
}

func (p *project) due(kind string, at *timestamppb.Timestamp, a *egressv1.Approval) []*streamsv1.Due {
	return []*streamsv1.Due{p.fold.Tenure().Due(at.AsTime(), kind, p.id, a.GetId())}
}

// add journals a new approval, unless too many are pending.
func (p *project) add(ctx context.Context, record *egressv1.ApprovalRecord) error {
	a := record.GetApproval()
	commit := saveCommit(record, processor.Event(approvalRequested, a))
	commit.Sources, commit.Due = []*streamsv1.Source{a.GetRequestedBy()}, p.due(expiryWork, a.GetExpiresAt(), a)
	return p.fold.Decide(ctx, func(state *egressv1.PendingApprovals) (*streamsv1.CommitRequest, error) {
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
}

// change calls decide with an approval's record, which it may alter, and commits what it returns, if anything.
// It returns the record, or nil, without calling decide, if there is no such approval.
func (p *project) change(ctx context.Context, id string, decide func(*egressv1.ApprovalRecord) *streamsv1.CommitRequest) (*egressv1.ApprovalRecord, error) {
	p.writing.Lock()
	defer p.writing.Unlock()
	record, err := p.read(ctx, id)
	if record == nil {
		return nil, err
	}
	return record, p.fold.Decide(ctx, func(*egressv1.PendingApprovals) (*streamsv1.CommitRequest, error) { return decide(record), nil })
}

// decide approves or rejects a pending approval. With no decision, or past its time, it expires it.
// Unless the call is now to be made, the waiters are told.
func (p *project) decide(ctx context.Context, id string, decision *egressv1.Decision) (*egressv1.ApprovalRecord, error) {
	record, err := p.change(ctx, id, func(record *egressv1.ApprovalRecord) *streamsv1.CommitRequest {
		a := record.GetApproval()
		switch {
		case a.GetState() != pending:
			return nil
		case decision == nil || !time.Now().Before(a.GetExpiresAt().AsTime()):
			a.State = expired
		case decision.GetVerdict() == "approve":
			a.State, a.Decision = approved, decision
		default:
			a.State, a.Decision = rejected, decision
		}
		commit := saveCommit(record, processor.Event(approvalDecided, &egressv1.ApprovalDecided{
			Id: id, State: a.GetState(), Verdict: a.GetDecision().GetVerdict(), Reason: a.GetDecision().GetReason(),
		}))
		commit.Done = p.due(expiryWork, a.GetExpiresAt(), a)
		if a.GetDecision() != nil {
			commit.Sources = []*streamsv1.Source{decision.GetBy()}
		}
		if a.GetState() == approved {
			commit.Due = p.due(releaseWork, decision.GetAt(), a)
		} else {
			commit.Events = append(commit.Events, settledEvent(a))
		}
		return commit
	})
	if err == nil && record != nil && record.GetApproval().GetState() != approved {
		p.waiters.deliver(id, delivery{approval: record.GetApproval()})
	}
	return record, err
}

// settle journals the outcome of an approved call, unless it has one already.
func (p *project) settle(ctx context.Context, id string, outcome *egressv1.Outcome) (*egressv1.ApprovalRecord, error) {
	return p.change(ctx, id, func(record *egressv1.ApprovalRecord) *streamsv1.CommitRequest {
		a := record.GetApproval()
		if a.GetOutcome() != nil {
			return nil
		}
		a.Outcome = outcome
		commit := saveCommit(record, settledEvent(a))
		commit.Done = p.due(releaseWork, a.GetDecision().GetAt(), a)
		return commit
	})
}

// abandon settles an approved call that this replica will not make, and tells the waiters.
func (p *project) abandon(ctx context.Context, id string, outcome *egressv1.Outcome) error {
	record, err := p.settle(ctx, id, outcome)
	if record != nil && err == nil {
		p.waiters.deliver(id, delivery{approval: record.GetApproval()})
	}
	return err
}

func settledEvent(a *egressv1.Approval) *streamsv1.EventInput {
	return processor.Event(approvalSettled, &egressv1.ApprovalSettled{Id: a.GetId(), State: a.GetState(), Outcome: a.GetOutcome()})
}

func isSettled(a *egressv1.Approval) bool {
	return a.GetOutcome() != nil || a.GetState() == rejected || a.GetState() == expired
}
