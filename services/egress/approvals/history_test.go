package approvals

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/errs"
)

func TestTheLatestDecisionsComeFirstHoweverOldTheirCalls(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		customer := child(owner)
		limited := approver(customer.GetOrigin(), "")
		oldest, _ := f.hold(refund(owner))
		theirs, _ := f.hold(refund(customer))
		f.hold(refund(owner))
		f.hold(refund(customer))
		decided := []string{f.decide(theirs, reject).GetId()}
		for range historyWindow/3 + 1 {
			id, _ := f.hold(refund(owner))
			decided = append(decided, f.decide(id, reject).GetId())
		}
		decided = append(decided, f.decide(oldest, reject).GetId())
		slices.Reverse(decided)

		assert.Equal(t, decided, f.list(owner, &egressv1.ListApprovalsRequest{RecentlyDecided: true}))
		assert.Equal(t, decided[:2], f.list(owner, &egressv1.ListApprovalsRequest{RecentlyDecided: true, Limit: 2}))
		assert.Equal(t, []string{theirs}, f.list(limited, &egressv1.ListApprovalsRequest{RecentlyDecided: true}))
		_, err := f.queue.List(t.Context(), owner, &egressv1.ListApprovalsRequest{RecentlyDecided: true, State: pending})
		assert.True(t, errs.Is(err, errs.BadRequest), err)

		for by, waiting := range map[*itxv1.Envelope]int32{owner: 2, limited: 1} {
			page, err := f.queue.List(t.Context(), by, &egressv1.ListApprovalsRequest{State: pending, Limit: 1})
			require.NoError(t, err)
			assert.Equal(t, waiting, page.GetTotal())
		}
	})
}

func TestConfinedCodeIsNotToldTheNamesAboveIt(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		agent := confined(child(owner))
		agent.Origin.AncestorNames = []string{"acme"}
		id, _ := f.hold(refund(agent))
		assert.Equal(t, []string{"acme"}, f.get(approver(nil, ""), id).GetAncestorNames())
		assert.Empty(t, f.get(agent, id).GetAncestorNames())
	})
}
