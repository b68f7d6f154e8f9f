package approvals

import (
	"cmp"
	"context"
	"slices"

	"github.com/tidwall/gjson"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/services/egress/records"
)

// historyWindow is how many offsets of the journal are searched for decisions at a time. The journal reads only forwards.
const historyWindow = 600

// eachDecided calls visit with the approvals that wait no longer, latest decision first, until it returns false.
func (v viewer) eachDecided(ctx context.Context, visit func(*egressv1.Approval) bool) error {
	seen := map[string]bool{} // An approved call can still be withdrawn, which is a second decision.
	for last := v.fold.View(func(*egressv1.PendingApprovals) {}); last > 0; last -= historyWindow {
		ids, err := v.decidedBetween(ctx, max(last-historyWindow, 0), last)
		if err != nil {
			return err
		}
		entries, err := records.Read[egressv1.ApprovalEntry](ctx, v.journal, v.id, ids, entryKey)
		if err != nil {
			return err
		}
		var shown []string
		for _, id := range slices.Backward(ids) {
			if entry := entries[id]; !seen[id] && !entry.GetErased() && v.sees(entry.GetLineage()) {
				shown, seen[id] = append(shown, id), true
			}
		}
		if more, err := v.showEach(ctx, shown, visit); err != nil || !more {
			return cmp.Or(err, v.fold.Tenure().Check())
		}
	}
	return v.fold.Tenure().Check()
}

// decidedBetween returns the ids of the approvals that were decided after one offset and up to another, in order.
func (p *project) decidedBetween(ctx context.Context, after, last int64) (ids []string, _ error) {
	for after < last {
		page, err := p.journal.ReadEvents(ctx, &streamsv1.ReadEventsRequest{
			Namespace: p.id, Path: streampath.Approvals, AfterOffset: after, EventTypes: []string{approvalDecided},
		})
		if err != nil || len(page.GetEvents()) == 0 {
			return ids, err
		}
		for _, event := range page.GetEvents() {
			if after = event.GetOffset(); after <= last && event.GetSource().GetCopiedFrom() == nil {
				ids = append(ids, gjson.Get(event.GetPayload(), "id").Str)
			}
		}
	}
	return ids, nil
}
