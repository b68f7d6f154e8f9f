package approvals

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/services/egress/records"
)

// Erase erases a project's approvals by age, or its approvals and permissions by context.
func (q *Queue) Erase(ctx context.Context, request *egressv1.EraseApprovalsRequest) error {
	p, err := q.project(ctx, request.GetNamespace())
	if err != nil {
		return err
	}
	if before := request.GetBefore(); before != nil {
		return p.eraseBefore(ctx, before.AsTime())
	}
	stored, err := q.config.Permissions.Project(ctx, p.id)
	if err == nil {
		err = stored.Erase(ctx, request.GetContexts())
	}
	if err != nil || request.GetInherited() {
		return err
	}
	deleted := map[string]bool{}
	for _, context := range request.GetContexts() {
		deleted[context] = true
	}
	return p.eachEntry(ctx, "", false, func(page []*egressv1.ApprovalEntry) (bool, error) {
		return true, p.eraseDeleted(ctx, page, func(context string) bool { return deleted[context] })
	})
}

// eraseDeleted erases those of some approvals that belong to deleted contexts. Of one that was withdrawn, the id
// and the state stay, so that whoever was shown it can learn what became of it.
func (p *project) eraseDeleted(ctx context.Context, page []*egressv1.ApprovalEntry, isDeleted func(context string) bool) error {
	var whole, stubs []string
	for _, entry := range page {
		if !slices.ContainsFunc(entry.GetLineage(), isDeleted) {
			continue
		}
		state := entry.GetState()
		if entry.GetSettledAt() == nil {
			record, _, err := p.decide(ctx, entry.GetId(), &egressv1.Decision{Verdict: withdraw, Reason: contextDeleted, At: now()})
			if err != nil {
				return err
			}
			state = record.GetApproval().GetState()
		}
		if state == withdrawn {
			stubs = append(stubs, entry.GetId())
		} else {
			whole = append(whole, entry.GetId())
		}
	}
	// The events go first: the entries are how a repeat finds them.
	for types, ids := range map[string][]string{approvalEvents: whole, approvalRequested: stubs} {
		if len(ids) == 0 {
			continue
		}
		if _, err := p.fold.Erase(ctx, &streamsv1.EraseRequest{EventTypes: []string{types}, Field: "id", Values: ids}); err != nil {
			return err
		}
	}
	return cmp.Or(p.eraseRecords(ctx, whole, nil), p.eraseRecords(ctx, stubs, func(record *egressv1.ApprovalRecord) *egressv1.ApprovalRecord {
		a := record.GetApproval()
		return &egressv1.ApprovalRecord{
			Erased: true,
			Caller: &itxv1.Envelope{Origin: &itxv1.Scope{Project: p.id, Lineage: slices.DeleteFunc(lineageOf(record.GetCaller()), isDeleted)}},
			Approval: &egressv1.Approval{
				Id: a.GetId(), State: withdrawn, Call: new(egressv1.Call), RequestedBy: &streamsv1.Source{Kind: a.GetRequestedBy().GetKind()},
				CreatedAt: a.GetCreatedAt(), ExpiresAt: a.GetExpiresAt(),
				Decision: &egressv1.Decision{Verdict: withdraw, Reason: contextDeleted, At: a.GetDecision().GetAt()},
			},
		}
	}))
}

// eraseRecords deletes all records of some approvals. If stub is given, what it makes of each takes its place.
func (p *project) eraseRecords(ctx context.Context, ids []string, stub func(*egressv1.ApprovalRecord) *egressv1.ApprovalRecord) error {
	for some := range slices.Chunk(ids, recordsAtOnce) {
		if err := p.eraseSome(ctx, some, stub); err != nil {
			return err
		}
	}
	return nil
}

func (p *project) eraseSome(ctx context.Context, ids []string, stub func(*egressv1.ApprovalRecord) *egressv1.ApprovalRecord) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	stored, err := records.Read[egressv1.ApprovalRecord](ctx, p.journal, p.id, ids, approvalKey)
	if err != nil {
		return err
	}
	commit := &streamsv1.CommitRequest{Essential: true}
	for id, record := range stored {
		commit.DeleteRecords = append(commit.DeleteRecords, approvalKey(id), entryKey(id))
		if key := repeatKey(record); key != "" {
			commit.DeleteRecords = append(commit.DeleteRecords, key)
		}
		if record.GetCaller().GetCallKey() != "" {
			commit.DeleteRecordPrefixes = append(commit.DeleteRecordPrefixes, keptKey(record))
		}
		if stub != nil {
			commit.Records = append(commit.Records, saveCommit(stub(record)).GetRecords()...)
		}
	}
	return p.fold.Note(ctx, commit)
}

// eraseBefore erases the approvals whose last event is from before a time, and has been delivered.
func (p *project) eraseBefore(ctx context.Context, before time.Time) error {
	read := &streamsv1.ReadEventsRequest{Namespace: p.id, Path: streampath.Approvals, EventTypes: []string{approvalSettled}}
	for {
		page, err := p.journal.ReadEvents(ctx, read)
		if err != nil {
			return err
		}
		var ids []string
		for _, e := range page.GetEvents() {
			if e.GetOffset() > page.GetDeliveredOffset() || !e.GetCreatedAt().AsTime().Before(before) {
				break
			}
			read.AfterOffset = e.GetOffset()
			if e.GetSource().GetCopiedFrom() == nil {
				ids = append(ids, gjson.Get(e.GetPayload(), "id").Str)
			}
		}
		if len(ids) == 0 {
			return nil
		}
		// The records go first: the events are how a repeat finds them.
		if err := p.eraseRecords(ctx, ids, nil); err != nil {
			return err
		}
		erase := &streamsv1.EraseRequest{EventTypes: []string{approvalEvents}, Field: "id", Values: ids, BeforeOffset: new(read.GetAfterOffset() + 1)}
		if _, err := p.fold.Erase(ctx, erase); err != nil {
			return err
		}
	}
}
