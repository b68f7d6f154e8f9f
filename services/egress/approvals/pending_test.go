package approvals

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor/processortest"
)

func TestApprovalsRefoldFromAnySnapshot(t *testing.T) {
	processortest.Run(t, pendingProcessor, processortest.Payloads{
		approvalRequested: &egressv1.Approval{}, approvalDecided: &egressv1.ApprovalDecided{}, approvalSettled: &egressv1.ApprovalSettled{},
	}, func(t *testing.T, state *egressv1.PendingApprovals, events []*streamsv1.Event) {
		waiting := map[string]bool{}
		for _, e := range events {
			waiting[gjson.Get(e.GetPayload(), "id").Str] = e.GetType() == approvalRequested
		}
		maps.DeleteFunc(waiting, func(_ string, waits bool) bool { return !waits })
		var ids []string
		for _, item := range state.GetPending() {
			ids = append(ids, item.GetId())
		}
		require.Equal(t, slices.Sorted(maps.Keys(waiting)), ids)
	})
}
