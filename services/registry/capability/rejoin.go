package capability

import (
	"context"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// OutcomeUnknown is the reason of [ErrOutcomeUnknown].
const OutcomeUnknown errs.Reason = "outcome-unknown"

// ErrOutcomeUnknown is the error of a run's call that was cut short, and cannot be made again.
var ErrOutcomeUnknown error = errs.Conflict.Errorf("the server stopped while the call was in flight, so it may or may not have taken effect; check before you make it again").Because(OutcomeUnknown)

// A Rejoiner is an entrypoint that makes several requests for a call, and can go on from one that was held. It calls
// [Sending] before each. When the call is made again, it reads [HeldRequest], and sends nothing that has an effect
// until it has sent that request again, for which egress finds the approval.
type Rejoiner interface{ Rejoins() }

type rejoinWitness interface {
	HeldRequest() *value.Request
	Sending(rejoins, acts bool) error
}

// HeldRequest returns the request at which an earlier attempt at the call in ctx was held, or nil. That attempt
// had no effect after it.
func HeldRequest(ctx context.Context) *value.Request {
	if w, ok := WitnessOf(ctx).(rejoinWitness); ok {
		return w.HeldRequest()
	}
	return nil
}

// Sending tells a call's run of a [Rejoiner]'s next request. rejoins says that the call can go on from it if it is held.
// acts says that it is new and may have an effect. The request must not be sent if there is an error.
func Sending(ctx context.Context, rejoins, acts bool) error {
	if w, ok := WitnessOf(ctx).(rejoinWitness); ok {
		return w.Sending(rejoins, acts)
	}
	return nil
}
