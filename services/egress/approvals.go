package egress

import (
	"cmp"
	"context"
	"slices"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
)

// A viewer sees the approvals of one context and its descendants.
type viewer struct {
	*desk
	grant   *itxv1.Grant
	context string
}

func (s *Service) viewer(ctx context.Context) (viewer, error) {
	caller := auth.From(ctx)
	d, err := s.desk(ctx, caller.GetOrigin().GetProject())
	return viewer{d, caller.GetGrant(), caller.GetOrigin().GetContext()}, err
}

func (v viewer) sees(lineage []string) bool {
	return slices.Contains(lineage, v.context) && (!auth.IsConfined(v.grant) || slices.Contains(lineage, v.grant.GetRoot().GetContext()))
}

// show returns an approval as v may see it, or nil. Confined code is told that a wider grant's call in its
// subtree was held, such as a mount's own request, but not what the call or its outcome holds.
func (v viewer) show(record *egressv1.ApprovalRecord) *egressv1.Approval {
	a := record.GetApproval()
	if !v.sees(record.GetCaller().GetOrigin().GetLineage()) {
		return nil
	}
	if !auth.Overrules(v.grant, record.GetCaller().GetGrant()) {
		a.Call = &egressv1.Call{Method: a.GetCall().GetMethod(), Context: a.GetCall().GetContext(), Path: a.GetCall().GetPath()}
		if outcome := a.GetOutcome(); outcome != nil {
			a.Outcome = &egressv1.Outcome{Kind: outcome.GetKind(), Status: outcome.GetStatus(), Omitted: true}
		}
	}
	return a
}

func (v viewer) get(ctx context.Context, id string) (*egressv1.Approval, error) {
	record, err := v.read(ctx, id)
	if a := v.show(record); a != nil || err != nil {
		return a, err
	}
	return nil, errs.NotFound.Errorf("there is no approval %q here; `approvals.list()` shows those that there are", id)
}

// pendingAfter returns the ids of the project's pending approvals after one, and the offset that they are as of.
func (v viewer) pendingAfter(after string) (ids []string, offset int64) {
	offset = v.fold.View(func(state *egressv1.PendingApprovals) {
		for _, item := range state.GetPending() {
			if item.GetId() > after {
				ids = append(ids, item.GetId())
			}
		}
	})
	return ids, offset
}

// entries returns a page of the entries after an id: all of them, or only those that are pending.
func (v viewer) entries(ctx context.Context, after string, onlyPending bool) (entries []*egressv1.ApprovalEntry, err error) {
	request := &streamsv1.ReadRecordsRequest{Namespace: v.project, Prefix: entryKey(""), After: entryKey(after), Limit: recordsPage}
	if onlyPending {
		ids, _ := v.pendingAfter(after)
		if len(ids) == 0 {
			return nil, nil
		}
		for _, id := range ids[:min(len(ids), recordsPage)] {
			request.Keys = append(request.Keys, entryKey(id))
		}
	}
	page, err := v.journal.ReadRecords(ctx, request)
	for _, record := range page.GetRecords() {
		entry := new(egressv1.ApprovalEntry)
		entries, err = append(entries, entry), cmp.Or(err, proto.Unmarshal(record.GetValue(), entry))
	}
	return entries, err
}

// recordsAtOnce is how many whole approvals are read together. Each may have megabytes.
const recordsAtOnce = 8

// each calls visit with the approvals after an id, in a state if one is given, until it returns false.
func (v viewer) each(ctx context.Context, state, after string, visit func(*egressv1.Approval) bool) error {
	for {
		entries, err := v.entries(ctx, after, state == pending)
		if err != nil {
			return err
		}
		var ids []string
		for _, entry := range entries {
			if after = entry.GetId(); v.sees(entry.GetLineage()) && (state == "" || entry.GetState() == state) {
				ids = append(ids, entry.GetId())
			}
		}
		for some := range slices.Chunk(ids, recordsAtOnce) {
			records, err := readEach[egressv1.ApprovalRecord](ctx, v.journal, v.project, some, approvalKey)
			if err != nil {
				return err
			}
			for _, id := range some {
				if a := v.show(records[id]); a != nil && (state == "" || a.GetState() == state) && !visit(a) {
					return nil
				}
			}
		}
		if len(entries) < recordsPage {
			return v.fold.Tenure().Check()
		}
	}
}

// ListApprovals implements [egressv1.EgressServiceServer].
func (s *Service) ListApprovals(ctx context.Context, request *egressv1.ListApprovalsRequest) (*egressv1.ListApprovalsResponse, error) {
	v, err := s.viewer(ctx)
	if err != nil {
		return nil, err
	}
	reply, size := new(egressv1.ListApprovalsResponse), 0
	return reply, v.each(ctx, request.GetState(), request.GetAfter(), func(a *egressv1.Approval) bool {
		reply.Approvals, size = append(reply.Approvals, a), size+proto.Size(a)
		return len(reply.GetApprovals()) < paging.Limit(request.GetLimit()) && size < maxPageBytes
	})
}

// GetApproval implements [egressv1.EgressServiceServer].
func (s *Service) GetApproval(ctx context.Context, request *egressv1.GetApprovalRequest) (*egressv1.GetApprovalResponse, error) {
	v, err := s.viewer(ctx)
	if err != nil {
		return nil, err
	}
	a, err := v.get(ctx, request.GetId())
	return &egressv1.GetApprovalResponse{Approval: a}, err
}

// DecideApproval implements [egressv1.EgressServiceServer].
func (s *Service) DecideApproval(ctx context.Context, request *egressv1.DecideApprovalRequest) (*egressv1.DecideApprovalResponse, error) {
	caller := auth.From(ctx)
	if err := auth.RequireOwner(caller.GetGrant(), "deciding an approval"); err != nil && caller.GetGrant().GetKind() != auth.Approver {
		return nil, err
	}
	v, err := s.viewer(ctx)
	if err == nil {
		_, err = v.get(ctx, request.GetId())
	}
	if err != nil {
		return nil, err
	}
	record, err := s.decide(ctx, v.desk, request.GetId(), &egressv1.Decision{Verdict: request.GetVerdict(), Reason: request.GetReason(), By: auth.Source(caller), At: now()})
	return &egressv1.DecideApprovalResponse{Approval: record.GetApproval()}, err
}

// WatchApprovals implements [egressv1.EgressServiceServer].
func (s *Service) WatchApprovals(_ *egressv1.WatchApprovalsRequest, stream egressv1.EgressService_WatchApprovalsServer) error {
	ctx := stream.Context()
	v, err := s.viewer(ctx)
	if err != nil {
		return err
	}
	send := func(id string, as string) error {
		record, err := v.read(ctx, id)
		if a := v.show(record); a != nil && rewind(a, as) {
			return stream.Send(&egressv1.WatchApprovalsResponse{Approval: a})
		}
		return err
	}
	ids, offset := v.pendingAfter("")
	for _, id := range ids {
		if err := send(id, approvalRequested); err != nil {
			return err
		}
	}
	for err = stream.Send(&egressv1.WatchApprovalsResponse{}); err == nil; {
		if err := v.fold.WaitUntilProcessed(ctx, offset+1); err != nil {
			return err
		}
		var page *streamsv1.ReadEventsResponse
		page, err = s.journal.ReadEvents(ctx, &streamsv1.ReadEventsRequest{Namespace: v.project, Path: approvalsPath, AfterOffset: offset})
		if err == nil && len(page.GetEvents()) == 0 {
			return errs.NotFound.Errorf("the project has been deleted")
		}
		for _, event := range page.GetEvents() {
			if offset = event.GetOffset(); err == nil && event.GetSource().GetCopiedFrom() == nil {
				err = send(gjson.Get(event.GetPayload(), "id").Str, event.GetType())
			}
		}
	}
	return err
}

// rewind makes an approval what it was after an event of a type, and reports whether that was a step of its
// own. A rejection and an expiry are decided and settled at once.
func rewind(a *egressv1.Approval, eventType string) bool {
	switch eventType {
	case approvalRequested:
		a.State, a.Decision, a.Outcome = pending, nil, nil
		return true
	case approvalDecided:
		a.Outcome = nil
		return a.GetState() == approved
	}
	return eventType == approvalSettled
}
