package egress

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
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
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
	defaultHold = 24 * time.Hour
	longestHold = 30 * 24 * time.Hour
	// The numbers of approvals that may be pending at once.
	maxPendingOfProject = 10_000
	maxPendingOfContext = 1000
)

// An approval has two records: the whole of it, and a small entry by which lists select it.
func approvalKey(id string) string { return streampath.Record(approvalsPath, "call/"+id) }
func entryKey(id string) string    { return streampath.Record(approvalsPath, "entry/"+id) }

// A desk keeps the approvals of one project, for one tenure.
type desk struct {
	project string
	journal processor.Journal
	fold    *processor.Fold[*egressv1.PendingApprovals]
	writing sync.Mutex
}

// desk returns the desk of a project that this replica holds, or [shard.ErrMoved].
func (s *Service) desk(ctx context.Context, project string) (*desk, error) {
	tenure, err := s.shards.Tenure(project)
	if err != nil {
		return nil, err
	}
	return s.desks.Get(ctx, shard.Key{Name: project, Epoch: tenure.Epoch}, func() (*desk, error) {
		fold, err := processor.Load(ctx, pendingProcessor, s.journal, tenure, project, approvalsPath)
		return &desk{project: project, journal: s.journal, fold: fold}, err
	})
}

// newApproval returns a pending approval of a call.
func newApproval(caller *itxv1.Envelope, call *egressv1.Call) *egressv1.ApprovalRecord {
	return &egressv1.ApprovalRecord{Caller: caller, Approval: &egressv1.Approval{
		Id:    ident.New(fmt.Sprintf("apr_%014x", time.Now().UnixMicro())),
		State: pending, Call: call, Context: caller.GetOrigin().GetContext(), RequestedBy: auth.Source(caller), CreatedAt: now(),
	}}
}

// read returns the record of an approval, or nil.
func (d *desk) read(ctx context.Context, id string) (*egressv1.ApprovalRecord, error) {
	record := new(egressv1.ApprovalRecord)
	found, err := d.journal.ReadRecord(ctx, d.project, approvalKey(id), record)
	if err = cmp.Or(err, d.fold.Tenure().Check()); err != nil || !found {
		return nil, err
	}
	return record, nil
}

// saved returns a commit that stores a record, with events.
func saved(record *egressv1.ApprovalRecord, events ...*streamsv1.EventInput) *streamsv1.CommitRequest {
	a := record.GetApproval()
	entry := &egressv1.ApprovalEntry{Id: a.GetId(), State: a.GetState(), Lineage: record.GetCaller().GetOrigin().GetLineage()}
	return &streamsv1.CommitRequest{
		Events:  events,
		Records: []*streamsv1.Record{processor.Record(approvalKey(a.GetId()), record), processor.Record(entryKey(a.GetId()), entry)},
	}
}

func (d *desk) due(kind string, at *timestamppb.Timestamp, a *egressv1.Approval) []*streamsv1.Due {
	return []*streamsv1.Due{d.fold.Tenure().Due(at.AsTime(), kind, d.project, a.GetId())}
}

// request journals a new approval, which expires after timeoutMs if that is set.
func (d *desk) request(ctx context.Context, record *egressv1.ApprovalRecord, timeoutMs int64) error {
	a, timeout := record.GetApproval(), defaultHold
	if timeoutMs > 0 {
		timeout = time.Duration(min(timeoutMs, longestHold.Milliseconds())) * time.Millisecond
	}
	a.ExpiresAt = timestamppb.New(a.GetCreatedAt().AsTime().Add(timeout))
	commit := saved(record, processor.Event(approvalRequested, a))
	commit.Sources, commit.Due = sourceOf(record.GetCaller()), d.due(expiryWork, a.GetExpiresAt(), a)
	return d.fold.Decide(ctx, func(state *egressv1.PendingApprovals) (*streamsv1.CommitRequest, error) {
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

// change commits what decide makes of an approval's record, which it may alter, and returns the record. It
// returns nil, and does not call decide, if there is none. decide returns nil to commit nothing.
func (d *desk) change(ctx context.Context, id string, decide func(*egressv1.ApprovalRecord) *streamsv1.CommitRequest) (*egressv1.ApprovalRecord, error) {
	d.writing.Lock()
	defer d.writing.Unlock()
	record, err := d.read(ctx, id)
	if record == nil {
		return nil, err
	}
	return record, d.fold.Decide(ctx, func(*egressv1.PendingApprovals) (*streamsv1.CommitRequest, error) { return decide(record), nil })
}

// decide ends the wait of a pending approval, or with no decision, expires it. One that is past its time
// expires whatever the decision.
func (d *desk) decide(ctx context.Context, id string, decision *egressv1.Decision) (*egressv1.ApprovalRecord, error) {
	return d.change(ctx, id, func(record *egressv1.ApprovalRecord) *streamsv1.CommitRequest {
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
		commit := saved(record, processor.Event(approvalDecided, &egressv1.ApprovalDecided{
			Id: id, State: a.GetState(), Verdict: a.GetDecision().GetVerdict(), Reason: a.GetDecision().GetReason(),
		}))
		commit.Done, commit.Essential = d.due(expiryWork, a.GetExpiresAt(), a), true
		if a.GetDecision() != nil {
			commit.Sources = []*streamsv1.Source{decision.GetBy()}
		}
		if a.GetState() == approved {
			commit.Due = d.due(releaseWork, decision.GetAt(), a)
		} else {
			commit.Events = append(commit.Events, settledEvent(a))
		}
		return commit
	})
}

// settle journals what came of an approved call, unless that is journaled already.
func (d *desk) settle(ctx context.Context, id string, outcome *egressv1.Outcome) (*egressv1.ApprovalRecord, error) {
	return d.change(ctx, id, func(record *egressv1.ApprovalRecord) *streamsv1.CommitRequest {
		a := record.GetApproval()
		if a.GetOutcome() != nil {
			return nil
		}
		a.Outcome = outcome
		commit := saved(record, settledEvent(a))
		commit.Done, commit.Essential = d.due(releaseWork, a.GetDecision().GetAt(), a), true
		return commit
	})
}

func settledEvent(a *egressv1.Approval) *streamsv1.EventInput {
	return processor.Event(approvalSettled, &egressv1.ApprovalSettled{Id: a.GetId(), State: a.GetState(), Outcome: a.GetOutcome()})
}

func isSettled(a *egressv1.Approval) bool {
	return a.GetOutcome() != nil || a.GetState() == rejected || a.GetState() == expired
}

// drop lists work as done whose approval went with its project.
func (d *desk) drop(ctx context.Context, work *streamsv1.Due) error {
	return d.fold.Note(ctx, &streamsv1.CommitRequest{Done: []*streamsv1.Due{work}})
}

func (s *Service) expire(ctx context.Context, _ *shard.Tenure, work *streamsv1.Due) error {
	d, err := s.desk(ctx, work.GetNamespace())
	if err != nil {
		return err
	}
	record, err := s.decide(ctx, d, work.GetSubject(), nil)
	if record == nil && err == nil {
		return d.drop(ctx, work)
	}
	return err
}

// decide is [desk.decide], and tells those who wait if that was the end of it.
func (s *Service) decide(ctx context.Context, d *desk, id string, decision *egressv1.Decision) (*egressv1.ApprovalRecord, error) {
	record, err := d.decide(ctx, id, decision)
	if err == nil && record != nil && record.GetApproval().GetState() != approved {
		s.waiters.deliver(id, delivery{approval: record.GetApproval()})
	}
	return record, err
}
