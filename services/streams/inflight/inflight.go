// Package inflight bounds the memory of the events that subscriptions and schedules are sending.
package inflight

import (
	"context"
	"time"

	"github.com/itx/itx/internal/cluster/budget"
	"github.com/itx/itx/internal/cluster/fair"
)

const (
	// readsAtOnce bounds the reads whose size is not known yet. Each brings at most a page of events.
	readsAtOnce = 16
	// copies is how many times an event is in memory on its way to a receiver or to the store.
	copies = 3
	// freeBytes is how much a delivery may hold without drawing on the pool, so that small ones never wait for large ones.
	freeBytes = 2 << 10
)

// A Limit is that of one replica.
type Limit struct {
	pool  *budget.Pool
	reads fair.Gate
}

// New returns a limit that draws on a pool, which may be nil.
func New(pool *budget.Pool) *Limit {
	return &Limit{pool: pool, reads: fair.Gate{What: "reads for deliveries", Total: 2 * readsAtOnce, PerKey: readsAtOnce / 2, MaxWait: time.Minute}}
}

// A Weight is the bytes that a read brought, and whose they are.
type Weight struct {
	Share fair.Share
	Bytes int
}

// Read returns what read does, once there is room for it. If there is none at first, it lets go of the result, waits,
// and calls read again with the bytes that it has room for; the first time, that argument is zero. The caller must
// call release unless there is an error.
//
// expected has the reader's share. It has bytes too if an earlier Read of the same thing failed, and then the wait comes first.
func Read[T any](ctx context.Context, l *Limit, expected *Weight, read func(room int) (T, Weight, error)) (_ T, release func(), err error) {
	var none T
	if expected.Bytes == 0 {
		if err := l.reads.EnterShare(ctx, expected.Share, 1); err != nil {
			return none, nil, err
		}
		result, weight, err := read(0)
		l.reads.LeaveShare(expected.Share, 1)
		if err != nil || weight.Bytes <= freeBytes {
			return result, func() {}, err
		}
		if release = l.pool.TryTake(weight.Share, copies*weight.Bytes); release != nil {
			return result, release, nil
		}
		*expected = weight
	}
	if release, err = l.pool.Take(ctx, expected.Share, copies*expected.Bytes); err != nil {
		return none, nil, err
	}
	result, _, err := read(expected.Bytes)
	expected.Bytes = 0
	if err != nil {
		release()
		return none, nil, err
	}
	return result, release, nil
}
