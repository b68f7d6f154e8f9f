package approvals

import (
	"context"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
)

// recoverRelease deals with a call whose release was cut short. If it can be released again, its mark is taken
// back. Otherwise its outcome is unknown.
func (p *project) recoverRelease(ctx context.Context, record *egressv1.ApprovalRecord) (again bool, _ error) {
	id, lost := record.GetApproval().GetId(), errOutcomeUnknown
	next, err := p.heldAgain(ctx, record)
	switch {
	case err != nil:
		return false, err
	case canRejoin(record, next):
		_, err = p.change(ctx, id, func(current *egressv1.ApprovalRecord) *streamsv1.CommitRequest {
			if again = !isSettled(current.GetApproval()); !again {
				return nil
			}
			current.Released = false
			return saveCommit(current)
		})
		return again, err
	case next != nil:
		lost = errs.From(lost).Prefixf("the call went on to wait for the approval %s, which says what became of it", next.GetApproval().GetId())
	}
	return false, p.settle(ctx, &egressv1.SettleRequest{ApprovalId: id, Outcome: failure(unknown, lost)})
}

// canRejoin reports whether releasing a call again does no more than wait for next, its second approval. That is sure
// only of a request, since a mount need not make the same request twice.
func canRejoin(released, next *egressv1.ApprovalRecord) bool {
	path := released.GetApproval().GetCall().GetPath()
	return next != nil && !next.GetReleased() && path[len(path)-1] == "fetch" && len(next.GetCaller().GetAsker().GetHops()) == len(released.GetCaller().GetAsker().GetHops())
}

// heldAgain returns the approval that a released call of a durable run went on to wait for, or nil. One that a
// redirect led to after a gate had judged it has a longer key, and does not count.
func (p *project) heldAgain(ctx context.Context, released *egressv1.ApprovalRecord) (*egressv1.ApprovalRecord, error) {
	key := released.GetCaller().GetCallKey()
	if key == "" || len(released.GetApproval().GetCall().GetPath()) == 0 {
		return nil, nil
	}
	ids, err := p.approvalsOf(ctx, key)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		if next, err := p.read(ctx, id); err != nil || next.GetCaller().GetCallKey() == key+"+" {
			return next, err
		}
	}
	return nil, nil
}
