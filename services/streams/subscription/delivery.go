package subscription

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/cespare/xxhash/v2"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/peerconn"
	"github.com/itx/itx/services/streams/access"
	"github.com/itx/itx/services/streams/inflight"
	"github.com/itx/itx/services/streams/receiver"
	"github.com/itx/itx/services/streams/storage"
)

const (
	attemptTimeout = 30 * time.Second
	// noRoomDelay is the wait after a delivery was refused for lack of room, which lasts until someone deletes something.
	noRoomDelay = 15 * time.Second
	// maxRounds is how many of a subscription's own deliveries may lead to one event, and maxTrail how many of any.
	maxRounds = 16
	maxTrail  = 256
)

// Pushes implements [journal.Deliveries].
func (s *Set) Pushes() bool { return s.pushing.Load() > 0 }

// Idle implements [journal.Deliveries].
func (s *Set) Idle() bool { return s.running.Load() == 0 }

// startDelivery starts a subscription's loop. The caller holds the mutex.
func (s *Set) startDelivery(sub *slot) {
	ctx, interrupt := context.WithCancel(s.stream.Tenure.Context())
	sub.interrupt = interrupt
	s.running.Add(1)
	s.loader.loops.Go(func() {
		(&delivery{set: s, sub: sub}).run(ctx)
		interrupt()
		s.mu.Lock()
		defer s.mu.Unlock()
		sub.interrupt = nil
		s.attend(sub) // First, so that the set never looks idle while it has work.
		s.running.Add(-1)
		s.stream.ClearPendingSoon()
	})
}

// A delivery is the loop that serves one subscription, whatever its receiver, under one epoch.
type delivery struct {
	set *Set
	sub *slot
	// singlyUpTo is the end of a batch that failed, whose events go one by one to find the poison.
	singlyUpTo int64
	// retry is set while a batch is being tried again. The batch is read anew each time, and is not in memory between.
	retry *retry
	// next is what is known of the next batch.
	next inflight.Weight
}

type retry struct {
	upTo          int64 // the batch's end
	attempts      int32
	delays, polls backoff.BackOff
}

// run delivers until the subscription has caught up or halted, or ctx ends.
func (d *delivery) run(ctx context.Context) {
	for delays := wait.Backoff(50*time.Millisecond, 2*time.Second); ctx.Err() == nil; {
		d.set.mu.Lock()
		record, cursor := d.sub.record, d.sub.cursor
		d.set.mu.Unlock()
		query := storage.Query{UpTo: d.set.stream.Head(), Limit: max(int(record.GetSubscription().GetBatchSize()), 1)}
		if !pushes(record) || cursor >= query.UpTo {
			return
		}
		if cursor < d.singlyUpTo {
			query.Limit = 1
		}
		if d.retry != nil && cursor >= d.retry.upTo {
			d.retry = nil
		}
		if d.retry != nil {
			query.UpTo = d.retry.upTo
		}
		delay, err := d.step(ctx, record, query)
		if err != nil {
			delay = delays.NextBackOff() // The store or the server is in trouble, which is no fault of the receiver's.
		}
		if delay > 0 {
			_ = wait.For(ctx, delay)
		}
	}
}

// step reads a batch and makes one attempt at it. It returns how long to wait before the next. Its error is not the receiver's.
func (d *delivery) step(ctx context.Context, record *streamsv1.SubscriptionRecord, query storage.Query) (time.Duration, error) {
	grant := record.GetInstaller().GetGrant()
	if access.MayEnd(grant) || d.retry != nil {
		if ended, err := d.set.endIfRevoked(ctx, record); ended || err != nil {
			return 0, err
		}
	}
	share := fair.ShareOf(d.set.stream.Namespace, grant)
	d.next.Share = share
	b, release, err := inflight.Read(ctx, d.set.loader.inFlight, &d.next, func(room int) (batch, inflight.Weight, error) {
		query.MaxBytes = room
		b, err := d.set.nextBatch(ctx, d.sub, query)
		return b, inflight.Weight{Share: share, Bytes: b.Bytes}, err
	})
	if err != nil {
		return 0, err
	}
	defer release()
	switch {
	case b.unjudged != nil:
		return 0, d.set.skipUnjudged(d.sub, b)
	case len(b.Events) == 0:
		return 0, nil
	}
	trail, err := trailOf(d.set.stream.Path, d.sub.key, b.Events)
	if err != nil {
		return 0, d.set.settle(b, func(c *change) { c.halt(0, err.Error()) })
	}
	switch err := d.attempt(ctx, b, trail); {
	case err == nil:
		d.retry = nil
		return 0, d.set.settle(b, func(c *change) { c.acknowledge(b.Cursor) })
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	default:
		return d.failed(b, trail, err)
	}
}

// failed counts an attempt that failed, and returns how long to wait before the next.
func (d *delivery) failed(b batch, trail []uint32, cause error) (time.Duration, error) {
	config := b.record.GetSubscription()
	if d.retry == nil {
		d.retry = &retry{upTo: b.Cursor, delays: wait.Backoff(100*time.Millisecond, 30*time.Second), polls: wait.Backoff(50*time.Millisecond, time.Second)}
	}
	last, delays := failure{waiting, d.retry.attempts, processor.ErrorText(cause)}, d.retry.polls
	if !isOutage(config.GetReceiver(), cause) {
		d.retry.attempts++
		last.state, last.attempts, delays = retrying, d.retry.attempts, d.retry.delays
	} else if errs.NoRoom(cause) {
		delays = backoff.NewConstantBackOff(noRoomDelay)
	}
	if config.GetSkipPoison() && len(b.Events) > 1 && last.attempts >= min(2, config.GetMaxAttempts()) {
		d.singlyUpTo, d.retry = b.Cursor, nil
		return 0, nil
	}
	if last.attempts >= config.GetMaxAttempts() {
		d.retry = nil
		return 0, d.giveUp(b, trail, last)
	}
	d.set.mu.Lock()
	defer d.set.mu.Unlock()
	if d.sub.record.GetEpoch() == b.record.GetEpoch() {
		d.sub.failure = last
	}
	return delays.NextBackOff(), nil
}

// isOutage reports whether an attempt failed because its receiver is offline or awaits approval, or itx itself is
// unavailable or full. Such an attempt does not count towards the subscription's maximum.
func isOutage(to *streamsv1.Receiver, err error) bool {
	reason := errs.ReasonOf(err)
	return errs.NoRoom(err) || reason == fair.Overloaded || reason == receiver.AwaitsApproval || errs.Is(err, errs.Unavailable) && (reason == errs.Offline || reason == peerconn.ServiceAway || to.GetStream() != "")
}

func (d *delivery) attempt(ctx context.Context, b batch, trail []uint32) error {
	limited, cancel := context.WithTimeoutCause(ctx, attemptTimeout, errs.Timeout.Errorf("the receiver did not answer within %v", attemptTimeout))
	defer cancel()
	receivers := d.set.loader.receivers
	err := receivers.Send(limited, &d.set.stream.Ref, b.record, b.Events, trail)
	if err != nil && limited.Err() != nil {
		return cmp.Or(receivers.Held(ctx, b.record), context.Cause(limited))
	}
	return err
}

// giveUp skips a batch's one event if the subscription allows that, and otherwise halts it.
func (d *delivery) giveUp(b batch, trail []uint32, last failure) error {
	return d.set.settle(b, func(c *change) {
		if !b.record.GetSubscription().GetSkipPoison() {
			c.halt(last.attempts, last.reason)
			return
		}
		c.source = &streamsv1.Source{Kind: processor.PlatformKind, Trail: trail}
		c.skip(b.Events[0].GetOffset(), last.attempts, last.reason)
	})
}

// trailOf returns the deliveries that lead to whatever a subscription's receiver does with some events, or an error
// if they show the subscription feeding itself.
func trailOf(path, key string, events []*streamsv1.Event) ([]uint32, error) {
	own := uint32(xxhash.Sum64String(path + "#" + key)) //nolint:gosec // Any 32 bits will do.
	var longest []uint32
	most := 0
	for _, event := range events {
		trail, rounds := event.GetSource().GetTrail(), 0
		for _, step := range trail {
			if step == own {
				rounds++
			}
		}
		if rounds >= maxRounds || len(trail) >= maxTrail {
			return nil, fmt.Errorf("the subscription feeds itself: its deliveries led to the event at offset %d, %d times over; "+
				"select fewer events, or seek past that one", event.GetOffset(), rounds)
		}
		if rounds > most || rounds == most && len(trail) > len(longest) {
			most, longest = rounds, trail
		}
	}
	return append(slices.Clip(longest), own), nil
}
