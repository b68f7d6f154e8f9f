package subscription

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/peerconn"
)

const (
	attemptTimeout = 30 * time.Second
	// maxRounds is how many of a subscription's own deliveries may lead to one event, and maxTrail how many of any.
	maxRounds = 16
	maxTrail  = 256
)

// Pushes implements [journal.Deliveries].
func (s *Set) Pushes() bool { return s.pushing.Load() > 0 }

// Idle implements [journal.Deliveries].
func (s *Set) Idle() bool { return s.running.Load() == 0 }

// Advance implements [journal.Deliveries]. A subscription that had caught up, and selects none of the events, passes
// over them with no goroutine and no read.
func (s *Set) Advance(events []*streamsv1.Event) {
	if s.stored.Load() == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sub := range s.slots {
		selects := func(event *streamsv1.Event) bool { return maySelect(sub.record.GetSubscription(), event) }
		if sub.record != nil && len(events) > 0 && sub.cursor == events[0].GetOffset()-1 && !slices.ContainsFunc(events, selects) {
			sub.cursor = events[len(events)-1].GetOffset()
		}
		s.startDelivery(sub)
	}
}

// isBehind reports whether a subscription pushes, and has events to look at. The caller holds the mutex.
func (s *Set) isBehind(sub *slot) bool { return pushes(sub.record) && sub.cursor < s.stream.Head() }

// startDelivery starts a subscription's loop if it is behind and has none. The caller holds the mutex.
func (s *Set) startDelivery(sub *slot) {
	if sub.interrupt != nil || !s.isBehind(sub) || s.stream.Tenure.Context().Err() != nil {
		return
	}
	ctx, interrupt := context.WithCancel(s.stream.Tenure.Context())
	sub.interrupt = interrupt
	s.running.Add(1)
	s.loader.loops.Go(func() {
		(&delivery{set: s, sub: sub}).run(ctx)
		interrupt()
		s.mu.Lock()
		defer s.mu.Unlock()
		sub.interrupt = nil
		s.startDelivery(sub) // First, so that the set never looks idle while it has work.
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
}

// run delivers until the subscription has caught up or halted, or ctx ends.
func (d *delivery) run(ctx context.Context) {
	for delays := wait.Backoff(50*time.Millisecond, 2*time.Second); ctx.Err() == nil; {
		d.set.mu.Lock()
		limit, behind := int(d.sub.record.GetSubscription().GetBatchSize()), d.set.isBehind(d.sub)
		if d.sub.cursor < d.singlyUpTo {
			limit = 1
		}
		d.set.mu.Unlock()
		if !behind {
			return
		}
		b, err := d.set.nextBatch(ctx, d.sub, limit)
		switch {
		case errs.Is(err, errs.LimitExceeded):
			err = d.set.settle(b, func(c *change) { c.halt(0, fmt.Sprintf("at offset %d, %v", b.Cursor+1, err)) })
		case err == nil && len(b.Events) > 0:
			err = d.deliver(ctx, b)
		}
		if err != nil {
			_ = wait.For(ctx, delays.NextBackOff()) // The store is in trouble, which is no fault of the receiver's.
		}
	}
}

// deliver tries one batch until it is acknowledged or given up on. Its error is not the receiver's.
func (d *delivery) deliver(ctx context.Context, b batch) error {
	config := b.record.GetSubscription()
	trail, err := trailOf(d.set.stream.Path, d.sub.key, b.Events)
	if err != nil {
		return d.set.settle(b, func(c *change) { c.halt(0, err.Error()) })
	}
	delays, polls := wait.Backoff(100*time.Millisecond, 30*time.Second), wait.Backoff(50*time.Millisecond, time.Second)
	for attempts := int32(0); ; {
		if err := d.set.stream.Tenure.Check(); err != nil {
			return err
		}
		err := d.attempt(ctx, b, trail)
		if err == nil {
			return d.set.settle(b, func(c *change) { c.advance(b.Cursor) })
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		last, delay := failure{waiting, attempts, processor.ErrorText(err)}, polls
		if !isOutage(config.GetReceiver(), err) {
			attempts++
			last.state, last.attempts, delay = retrying, attempts, delays
		}
		if config.GetSkipPoison() && len(b.Events) > 1 && attempts >= min(2, config.GetMaxAttempts()) {
			d.singlyUpTo = b.Cursor
			return nil
		}
		if attempts >= config.GetMaxAttempts() {
			return d.giveUp(b, trail, last)
		}
		d.set.mu.Lock()
		if d.sub.record.GetEpoch() == b.record.GetEpoch() {
			d.sub.failure = last
		}
		d.set.mu.Unlock()
		if err := wait.For(ctx, delay.NextBackOff()); err != nil {
			return err
		}
	}
}

// isOutage reports whether an attempt failed because its receiver is offline, or itx itself is unavailable or full.
// Such an attempt does not count towards the subscription's maximum.
func isOutage(to *streamsv1.Receiver, err error) bool {
	reason := errs.ReasonOf(err)
	return errs.NoRoom(err) || errs.Is(err, errs.Unavailable) && (reason == errs.Offline || reason == peerconn.ServiceAway || to.GetStream() != "")
}

func (d *delivery) attempt(ctx context.Context, b batch, trail []uint32) error {
	ctx, cancel := context.WithTimeoutCause(ctx, attemptTimeout, errs.Timeout.Errorf("the receiver did not answer within %v", attemptTimeout))
	defer cancel()
	err := d.set.loader.receivers.Send(ctx, &d.set.stream.Ref, b.record, b.Events, trail)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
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
		c.advance(b.Cursor).note(noticeSkipped, &streamsv1.ControlNotice{Key: d.sub.key, Cursor: new(b.Events[0].GetOffset()), Reason: last.reason})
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
