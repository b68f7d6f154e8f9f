package approvals

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
)

// The stream of a project's approvals, and its events.
const (
	approvalEvents    = processor.TypePrefix + "approval/*"
	approvalRequested = processor.TypePrefix + "approval/requested"
	approvalDecided   = processor.TypePrefix + "approval/decided"
	approvalSettled   = processor.TypePrefix + "approval/settled"
)

var pendingProcessor = processor.Processor[*egressv1.PendingApprovals]{Name: "pending", Version: 1, Reduce: reducePending}

func reducePending(state *egressv1.PendingApprovals, event *streamsv1.Event) {
	id := gjson.Get(event.GetPayload(), "id").Str
	at, found := slices.BinarySearchFunc(state.GetPending(), id, func(item *egressv1.PendingApprovals_Item, id string) int {
		return strings.Compare(item.GetId(), id)
	})
	switch requested := event.GetType() == approvalRequested; {
	case requested && !found:
		state.Pending = slices.Insert(state.Pending, at, &egressv1.PendingApprovals_Item{Id: id, Context: gjson.Get(event.GetPayload(), "context").Str})
	case !requested && found:
		state.Pending = slices.Delete(state.Pending, at, at+1)
	}
}
