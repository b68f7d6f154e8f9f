package budget

import (
	"context"

	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/wire/errs"
)

// Small is the size of the largest value that is not counted, and so never waits.
const Small = 64 << 10

// copies is how many times a result is in memory while it is being made.
const copies = 2

// Results bounds the large arguments and results that are in flight. A nil Results has no limit.
//
// Each method returns a release that is never nil. Call it once, when the bytes are no longer held.
type Results struct {
	// making has the results that are being made, and those that are made, so that none is made faster than it is taken.
	making *Pool
	// These have what is in memory already. Waiting for room would free none of it, so few may.
	made, arguments *Pool
}

// NewResults returns a limit of about so many bytes.
func NewResults(bytes int64) *Results {
	const what = "the KiB of results in flight"
	r := &Results{newPool(what, bytes), newPool(what, bytes), newPool("the KiB of arguments in flight", bytes)}
	r.made.gate.MaxWaiting, r.arguments.gate.MaxWaiting = 2, 2
	return r
}

func nothing() {}

// Expect waits until a share has room to make a result of a known size, such as a file's content.
func (r *Results) Expect(ctx context.Context, share fair.Share, bytes int) (release func(), err error) {
	if r == nil || bytes <= Small {
		return nothing, nil
	}
	if release, err = r.making.Take(ctx, share, copies*bytes); err != nil {
		return nothing, err
	}
	return release, nil
}

// KeepResult counts a result until it has been passed on. If the share has no room, the caller must drop the result.
func (r *Results) KeepResult(ctx context.Context, share fair.Share, bytes int) (release func(), err error) {
	if r == nil || bytes <= Small {
		return nothing, nil
	}
	making, units := &r.making.gate, r.making.units(bytes)
	making.Charge(share, units)
	drop, err := r.made.Take(ctx, share, bytes)
	if err != nil {
		making.LeaveShare(share, units)
		return nothing, errs.From(err).Prefixf("the work was done, but its result was dropped").Because(ResultDropped)
	}
	return func() {
		drop()
		making.LeaveShare(share, units)
	}, nil
}

// ResultDropped is the reason of an error that took the place of a result. Unlike [fair.Overloaded], it does not say
// that nothing was done.
const ResultDropped errs.Reason = "result-dropped"

// KeepArguments counts the arguments of a call until it has ended. If the share has no room, the call must not be made.
func (r *Results) KeepArguments(ctx context.Context, share fair.Share, bytes int) (release func(), err error) {
	if r == nil || bytes <= Small {
		return nothing, nil
	}
	if release, err = r.arguments.Take(ctx, share, bytes); err != nil {
		return nothing, err
	}
	return release, nil
}
