package approvals

import (
	"cmp"
	"context"
	"slices"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
	"github.com/itx/itx/services/egress/permissions"
	"github.com/itx/itx/services/egress/records"
)

// A viewer sees the approvals of one context and its descendants.
type viewer struct {
	*project
	grant   *itxv1.Grant
	context string
}

func (q *Queue) viewer(ctx context.Context, caller *itxv1.Envelope) (viewer, error) {
	p, err := q.project(ctx, caller.GetOrigin().GetProject())
	return viewer{p, caller.GetGrant(), caller.GetOrigin().GetContext()}, err
}

func (v viewer) sees(lineage []string) bool {
	root := v.grant.GetRoot()
	return slices.Contains(lineage, v.context) && (root == nil || slices.Contains(lineage, root.GetContext()))
}

// show returns an approval as v may see it, or nil. If someone with more access made the call, as with a
// mount's own request, confined code sees that it was held but not its contents or its result.
func (v viewer) show(record *egressv1.ApprovalRecord) *egressv1.Approval {
	if !v.sees(lineageOf(record.GetCaller())) {
		return nil
	}
	a := proto.CloneOf(record.GetApproval())
	if auth.IsConfined(v.grant) {
		a.Approvers, a.AncestorNames = nil, nil
	}
	if v.grant.GetOwner() && a.GetState() == pending && record.GetNeed() != nil {
		a.RememberAs = permissions.Remembered(record.GetCaller(), record.GetNeed(), "")
	}
	if !auth.Overrules(v.grant, record.GetCaller().GetGrant()) {
		a.Call, a.Reasons = &egressv1.Call{Method: a.GetCall().GetMethod(), Context: a.GetCall().GetContext(), Path: a.GetCall().GetPath()}, nil
		if outcome := a.GetOutcome(); outcome != nil {
			a.Outcome = &egressv1.Outcome{Kind: outcome.GetKind(), Status: outcome.GetStatus(), Omitted: true}
		}
	}
	return a
}

func errNoApproval(id string) error {
	return errs.NotFound.Errorf("there is no approval %q here; `approvals.list()` shows those that there are", id)
}

// get returns the record of an approval, or NOT_FOUND if v may not see it.
func (v viewer) get(ctx context.Context, id string) (*egressv1.ApprovalRecord, error) {
	record, err := v.read(ctx, id)
	if err == nil && !v.sees(lineageOf(record.GetCaller())) {
		return nil, errNoApproval(id)
	}
	return record, err
}

// find is [viewer.get] for a caller.
func (q *Queue) find(ctx context.Context, caller *itxv1.Envelope, id string) (viewer, *egressv1.ApprovalRecord, error) {
	v, err := q.viewer(ctx, caller)
	if err != nil {
		return v, nil, err
	}
	record, err := v.get(ctx, id)
	return v, record, err
}

// pendingAfter returns the ids of the project's pending approvals after one, and the offset that they are as of.
func (p *project) pendingAfter(after string) (ids []string, offset int64) {
	offset = p.fold.View(func(state *egressv1.PendingApprovals) {
		for _, item := range state.GetPending() {
			if item.GetId() > after {
				ids = append(ids, item.GetId())
			}
		}
	})
	return ids, offset
}

// entries returns a page of the entries after an id: all of them, or only those that are pending.
func (p *project) entries(ctx context.Context, after string, onlyPending bool) (entries []*egressv1.ApprovalEntry, err error) {
	request := &streamsv1.ReadRecordsRequest{Namespace: p.id, Prefix: entryKey(""), After: entryKey(after), Limit: records.PageSize}
	if onlyPending {
		ids, _ := p.pendingAfter(after)
		if len(ids) == 0 {
			return nil, nil
		}
		for _, id := range ids[:min(len(ids), records.PageSize)] {
			request.Keys = append(request.Keys, entryKey(id))
		}
	}
	page, err := p.journal.ReadRecords(ctx, request)
	for _, record := range page.GetRecords() {
		entry := new(egressv1.ApprovalEntry)
		entries, err = append(entries, entry), cmp.Or(err, proto.Unmarshal(record.GetValue(), entry))
	}
	return entries, err
}

// eachEntry calls visit with each page of [project.entries], until it returns false or an error.
func (p *project) eachEntry(ctx context.Context, after string, onlyPending bool, visit func([]*egressv1.ApprovalEntry) (more bool, _ error)) error {
	for {
		page, err := p.entries(ctx, after, onlyPending)
		if err != nil {
			return err
		}
		if more, err := visit(page); err != nil || !more || len(page) < records.PageSize {
			return cmp.Or(err, p.fold.Tenure().Check())
		}
		after = page[len(page)-1].GetId()
	}
}

// recordsAtOnce is how many whole approvals are read together. Each may have megabytes.
const recordsAtOnce = 8

// showEach calls visit with those of some approvals that v may see, until it returns false.
func (v viewer) showEach(ctx context.Context, ids []string, visit func(*egressv1.Approval) bool) (more bool, _ error) {
	for some := range slices.Chunk(ids, recordsAtOnce) {
		stored, err := records.Read[egressv1.ApprovalRecord](ctx, v.journal, v.id, some, approvalKey)
		if err != nil {
			return false, err
		}
		for _, id := range some {
			if a := v.show(stored[id]); a != nil && !visit(a) {
				return false, nil
			}
		}
	}
	return true, nil
}

// each calls visit with the approvals after an id, in a state if one is given, until it returns false.
func (v viewer) each(ctx context.Context, state, after string, visit func(*egressv1.Approval) bool) error {
	return v.eachEntry(ctx, after, state == pending, func(page []*egressv1.ApprovalEntry) (bool, error) {
		var ids []string
		for _, entry := range page {
			if v.sees(entry.GetLineage()) && (state == "" && !entry.GetErased() || entry.GetState() == state) {
				ids = append(ids, entry.GetId())
			}
		}
		return v.showEach(ctx, ids, func(a *egressv1.Approval) bool { return state != "" && a.GetState() != state || visit(a) })
	})
}

// List returns a page of the approvals that a caller may see: oldest first, or those that were decided last.
func (q *Queue) List(ctx context.Context, caller *itxv1.Envelope, request *egressv1.ListApprovalsRequest) (*egressv1.ListApprovalsResponse, error) {
	if request.GetRecentlyDecided() && request.GetState()+request.GetAfter() != "" {
		return nil, errs.BadRequest.Errorf("recentlyDecided lists the latest decisions of every kind; leave out state and after")
	}
	v, err := q.viewer(ctx, caller)
	if err != nil {
		return nil, err
	}
	page, size := new(egressv1.ListApprovalsResponse), 0
	add := func(a *egressv1.Approval) bool {
		page.Approvals, size = append(page.Approvals, a), size+proto.Size(a)
		return len(page.GetApprovals()) < paging.Limit(request.GetLimit()) && size < records.MaxListBytes
	}
	if request.GetRecentlyDecided() {
		return page, v.eachDecided(ctx, add)
	}
	if request.GetState() == pending {
		page.Total = v.countPending()
	}
	return page, v.each(ctx, request.GetState(), request.GetAfter(), add)
}

func (v viewer) countPending() (n int32) {
	for _, item := range v.inbox.all() {
		if v.sees(item.GetLineage()) {
			n++
		}
	}
	return n
}

// Get returns an approval, or NOT_FOUND if the caller may not see it.
func (q *Queue) Get(ctx context.Context, caller *itxv1.Envelope, id string) (*egressv1.Approval, error) {
	v, record, err := q.find(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	return v.show(record), nil
}

// Watch sends the pending approvals that a caller may see, then nil, then an approval each time one changes.
// It returns when ctx ends, send fails or the project moves.
func (q *Queue) Watch(ctx context.Context, caller *itxv1.Envelope, send func(*egressv1.Approval) error) error {
	v, err := q.viewer(ctx, caller)
	if err != nil {
		return err
	}
	sendAsOf := func(id, eventType string) error {
		record, err := v.read(ctx, id)
		a := v.show(record)
		if a == nil || eventType == approvalDecided && a.GetState() != approved {
			return err // Any other end is sent once, at its "settled" event.
		}
		switch eventType {
		case approvalRequested:
			a.State, a.Decision, a.Outcome = pending, nil, nil
		case approvalDecided:
			a.Outcome = nil
		case approvalSettled:
		default:
			return nil
		}
		return send(a)
	}
	ids, offset := v.pendingAfter("")
	for _, id := range ids {
		if err := sendAsOf(id, approvalRequested); err != nil {
			return err
		}
	}
	for err = send(nil); err == nil; {
		if err := v.fold.WaitUntilProcessed(ctx, offset+1); err != nil {
			return err
		}
		var page *streamsv1.ReadEventsResponse
		page, err = v.journal.ReadEvents(ctx, &streamsv1.ReadEventsRequest{Namespace: v.id, Path: streampath.Approvals, AfterOffset: offset})
		if err == nil && len(page.GetEvents()) == 0 {
			if page.GetHeadOffset() <= offset {
				return errs.NotFound.Errorf("the project has been deleted")
			}
			offset = page.GetHeadOffset() // Those between were erased.
		}
		for _, event := range page.GetEvents() {
			offset = event.GetOffset()
			if err == nil && event.GetSource().GetCopiedFrom() == nil {
				err = sendAsOf(gjson.Get(event.GetPayload(), "id").Str, event.GetType())
			}
		}
	}
	return err
}
