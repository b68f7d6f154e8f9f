package streams

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
)

const (
	deliverWork = "deliver"
	// restAfter is how long a stream stays in the due index with nothing to deliver, which spares a
	// busy one two writes for each event.
	restAfter      = 2 * time.Second
	attemptTimeout = 30 * time.Second
	// maxRounds is how many of a subscription's own deliveries may lead to one event.
	maxRounds = 16
	maxTrail  = 256
	// offline is the reason of the error of a live receiver that is not connected.
	offline = "offline"
)

func (st *stream) deliveryDue() *streamsv1.Due {
	return st.tenure.Due(time.Time{}, deliverWork, st.namespace, st.path)
}

// resumeDeliveries takes over a stream that had deliveries to make. Opening it starts them.
func (s *Service) resumeDeliveries(ctx context.Context, _ *shard.Tenure, work *streamsv1.Due) error {
	st, err := s.open(ctx, work.GetNamespace(), work.GetSubject())
	if err == nil {
		_, err = s.commit(&commit{stream: st, intent: owes})
	}
	return err
}

// wakeSubscriptions starts the deliveries of new events. The caller holds the stream's mutex.
func (s *Service) wakeSubscriptions(st *stream, fresh []*streamsv1.Event) {
	if len(fresh) > 0 {
		for _, sub := range st.subs {
			if sub.record != nil && sub.cursor == fresh[0].GetOffset()-1 && !slices.ContainsFunc(fresh, sub.maySelect) {
				sub.cursor = st.head
			}
			s.startDelivery(st, sub)
		}
	}
	s.restSoon(st)
}

// restSoon takes a stream off the due index once it has been idle for a while. The caller holds its mutex.
func (s *Service) restSoon(st *stream) {
	if !st.owed || st.running > 0 || st.resting {
		return
	}
	st.resting = true
	time.AfterFunc(restAfter, func() {
		st.mu.Lock()
		st.resting = false
		st.mu.Unlock()
		s.queue.add(&commit{stream: st, intent: rests, done: func([]*streamsv1.Event, error) {}})
	})
}

// mayRest reports, to the stream's lane, that no delivery is running or about to.
func (st *stream) mayRest() bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.running == 0 && st.draft.head == st.head
}

// startDelivery starts a subscription's loop if it has events to look at. The caller holds the stream's mutex.
func (s *Service) startDelivery(st *stream, sub *subscription) {
	if sub.interrupt != nil || !sub.pushes() || sub.cursor >= st.head || st.tenure.Context().Err() != nil {
		return
	}
	ctx, interrupt := context.WithCancel(st.tenure.Context())
	sub.interrupt = interrupt
	st.running++
	s.background.Go(func() {
		(&delivery{Service: s, stream: st, sub: sub}).run(ctx)
		interrupt()
		st.mu.Lock()
		defer st.mu.Unlock()
		sub.interrupt = nil
		st.running--
		s.startDelivery(st, sub)
		s.restSoon(st)
	})
}

// A delivery is the loop that serves one subscription, whatever its receiver, under one epoch.
type delivery struct {
	*Service
	stream *stream
	sub    *subscription
	// singlyUpTo is the end of a batch that failed, whose events go one by one to find the poison.
	singlyUpTo int64
}

// run delivers until the subscription has caught up or halted, or ctx ends.
func (d *delivery) run(ctx context.Context) {
	for delays := wait.Backoff(50*time.Millisecond, 2*time.Second); ctx.Err() == nil; {
		d.stream.mu.Lock()
		limit, more := int(d.sub.record.GetSubscription().GetBatchSize()), d.sub.pushes() && d.sub.cursor < d.stream.head
		if d.sub.cursor < d.singlyUpTo {
			limit = 1
		}
		d.stream.mu.Unlock()
		if !more {
			return
		}
		b, err := d.nextBatch(ctx, d.stream, d.sub, limit)
		switch {
		case errs.Is(err, errs.LimitExceeded):
			err = d.settle(b, func(c *change) { c.halt(0, fmt.Sprintf("at offset %d, %v", b.cursor+1, err)) })
		case err == nil && len(b.events) > 0:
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
	trail, err := d.trail(b)
	if err != nil {
		return d.settle(b, func(c *change) { c.halt(0, err.Error()) })
	}
	delays, polls := wait.Backoff(100*time.Millisecond, 30*time.Second), wait.Backoff(50*time.Millisecond, time.Second)
	for attempts := int32(0); ; {
		if err := d.stream.tenure.Check(); err != nil {
			return err
		}
		err := d.attempt(ctx, b, trail)
		if err == nil {
			return d.settle(b, func(c *change) { advance(c.record, b.cursor) })
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		now, delay := trouble{waiting, attempts, describe(err)}, polls
		if !blameless(config.GetReceiver(), err) {
			attempts++
			now.state, now.attempts, delay = retrying, attempts, delays
		}
		if config.GetSkipPoison() && len(b.events) > 1 && attempts >= min(2, config.GetMaxAttempts()) {
			d.singlyUpTo = b.cursor
			return nil
		}
		if attempts >= config.GetMaxAttempts() {
			return d.giveUp(b, trail, now)
		}
		d.stream.mu.Lock()
		if d.sub.record.GetEpoch() == b.record.GetEpoch() {
			d.sub.trouble = now
		}
		d.stream.mu.Unlock()
		if err := wait.For(ctx, delay.NextBackOff()); err != nil {
			return err
		}
	}
}

// blameless reports whether an attempt failed because its receiver is offline, or itx itself is in trouble or full.
// Such an attempt brings no halt nearer.
func blameless(receiver *streamsv1.Receiver, err error) bool {
	reason := errs.ReasonOf(err)
	return errs.NoRoom(err) || errs.Is(err, errs.Unavailable) && (reason == offline || reason == rpc.ServiceAway || receiver.GetStream() != "")
}

func (d *delivery) attempt(ctx context.Context, b batch, trail []uint32) error {
	ctx, cancel := context.WithTimeoutCause(ctx, attemptTimeout, errs.Timeout.Errorf("the receiver did not answer within %v", attemptTimeout))
	defer cancel()
	err := d.send(ctx, d.stream, b, trail)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (d *delivery) giveUp(b batch, trail []uint32, last trouble) error {
	return d.settle(b, func(c *change) {
		if !b.record.GetSubscription().GetSkipPoison() {
			c.halt(last.attempts, last.err)
			return
		}
		advance(c.record, b.cursor)
		c.source = &streamsv1.Source{Kind: platformSource.GetKind(), Trail: trail}
		c.note(subscriptionSkipped, &streamsv1.ControlNotice{Key: d.sub.key, Cursor: new(b.events[0].GetOffset()), Reason: last.err})
	})
}

// settle changes the subscription, unless it was changed or moved after the batch was read.
func (d *delivery) settle(b batch, apply func(*change)) error {
	_, err := d.update(d.stream, d.sub.key, func(current *streamsv1.SubscriptionRecord) (c *change, _ error) {
		if current != nil && current.GetEpoch() == b.record.GetEpoch() {
			c = &change{record: current}
			apply(c)
		}
		return c, nil
	})
	return err
}

// trail returns the deliveries that lead to whatever the receiver does with a batch, or an error if they
// show the subscription feeding itself.
func (d *delivery) trail(b batch) ([]uint32, error) {
	own := uint32(xxhash.Sum64String(d.stream.path + "#" + d.sub.key)) //nolint:gosec // Any 32 bits will do.
	var longest []uint32
	most := 0
	for _, event := range b.events {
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

func describe(err error) string {
	const longest = 1024
	visible := errs.From(err)
	text := string(visible.Code) + ": " + visible.Message
	return strings.ToValidUTF8(text[:min(len(text), longest)], "")
}
