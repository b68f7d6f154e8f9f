package streams

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/errs"
	"github.com/itx/itx/internal/rpc"
	"github.com/itx/itx/internal/shard"
	"github.com/itx/itx/internal/store"
)

// A commit is one atomic change to one stream. All writes to the store are commits.
type commit struct {
	stream  *stream
	inputs  []*streamsv1.EventInput
	sources []*streamsv1.Source // one for all inputs, one for each, or none for the platform
	writes  []store.Write
	fences  []store.Fence // beside the stream's own
	intent  intent
	upkeep  bool // with no events, it only replaces a record of the service's own
	// check, if set, may refuse the commit as it is planned. It sees the memory that earlier groups left.
	check func() error
	// applied, if set, updates the stream's memory once the commit is synced. It runs under the stream's
	// mutex, before any later commit is planned.
	applied func()
	// done gets the outcome. It runs in the lane, and must not block.
	done func(events []*streamsv1.Event, err error)

	// What planning made of it.
	events []*streamsv1.Event // one for each input
	fresh  []*streamsv1.Event // those that are not repeats
	bytes  int                // of its keys and values
	void   bool               // it changes nothing
	err    error
}

// An intent is what a commit does beside its events and writes.
type intent int

const (
	appends intent = iota
	owes           // lists the stream as having deliveries to make
	rests          // takes it off that list, unless it has any
	erases         // deletes it
)

func (c *commit) size() (bytes int) {
	for _, input := range c.inputs {
		bytes += sizeOf(input)
	}
	return bytes + sizeOfWrites(c.writes)
}

func sizeOfWrites(writes []store.Write) (bytes int) {
	for _, write := range writes {
		bytes += len(write.Key) + len(write.Value)
	}
	return bytes
}

// submit queues a commit. Commits to one stream take effect in the order of their submission.
func (s *Service) submit(c *commit) {
	s.lanes[c.stream.tenure.Index%len(s.lanes)].add(c)
}

// commit submits a commit and waits for it. It does not give up early, so the outcome is known.
func (s *Service) commit(c *commit) ([]*streamsv1.Event, error) {
	var finished sync.WaitGroup
	finished.Add(1)
	c.done = func(events []*streamsv1.Event, err error) {
		c.events, c.err = events, err
		finished.Done()
	}
	s.submit(c)
	finished.Wait()
	return c.events, c.err
}

const (
	maxGroupBytes = 8 << 20
	maxGroupSize  = 4096
	groupTimeout  = 20 * time.Second
)

// A lane commits the streams of some shards. All that queues while one group is being synced is the next
// group, so concurrent commits share a sync and a lone one never waits.
type lane struct {
	service *Service
	wake    chan struct{}
	stopped chan struct{}
	plan    plan

	mu     sync.Mutex
	queue  []*commit
	closed bool
}

func newLane(service *Service) *lane {
	l := &lane{service: service, wake: make(chan struct{}, 1), stopped: make(chan struct{})}
	go func() {
		defer close(l.stopped)
		for range l.wake {
			for group := l.take(); len(group) > 0; group = l.take() {
				l.commit(group)
			}
		}
	}()
	return l
}

func (l *lane) add(c *commit) {
	l.mu.Lock()
	closed := l.closed
	if !closed {
		l.queue = append(l.queue, c)
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
	l.mu.Unlock()
	if closed {
		c.done(nil, shard.ErrMoved)
	}
}

// close returns when all that was queued has its outcome.
func (l *lane) close() {
	l.mu.Lock()
	l.closed = true
	close(l.wake)
	l.mu.Unlock()
	<-l.stopped
}

func (l *lane) take() []*commit {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := 0
	for bytes := 0; n < min(len(l.queue), maxGroupSize) && bytes < maxGroupBytes; {
		next := l.queue[n]
		bytes, n = bytes+next.size(), n+1
		if next.intent == erases {
			break // What follows is planned against the store as it is afterwards.
		}
	}
	group := l.queue[:n:n]
	l.queue = append(make([]*commit, 0, len(l.queue)), l.queue[n:]...)
	return group
}

// commit writes a group as one batch. A commit with a stale fence, or for which there is no room, fails alone: the
// rest are planned again.
func (l *lane) commit(group []*commit) {
	ctx, cancel := context.WithTimeout(context.Background(), groupTimeout)
	defer cancel()
	for mode := hasty; ; {
		group = reject(group, func(c *commit) error { return c.stream.tenure.Check() })
		batch, err := l.plan.build(ctx, l.service.store, group, mode)
		if err != nil {
			err = errors.Join(store.ErrNotCommitted, err)
		} else if len(batch.Writes) > 0 {
			err = l.service.store.Commit(ctx, batch)
		}
		stale, isStale := errors.AsType[*store.StaleError](err)
		switch {
		case err == nil:
			l.service.publish(group)
			return
		case errors.Is(err, store.ErrExists) && mode == hasty:
			mode = careful
			continue
		case errors.Is(err, store.ErrFull) && mode != frugal:
			l.service.log.Error("the disk is full, and writes are refused")
			mode = frugal
			continue
		case !isStale:
			l.fail(group, err)
			return
		}
		group = reject(group, func(c *commit) error { return c.fencedBy(stale.Fences) })
	}
}

// reject finishes the commits that have an error, and returns the others.
func reject(group []*commit, check func(*commit) error) []*commit {
	return slices.DeleteFunc(group, func(c *commit) bool {
		err := check(c)
		if err != nil {
			c.done(nil, err)
		}
		return err != nil
	})
}

func (c *commit) fencedBy(stale []store.Fence) error {
	if slices.Contains(stale, c.stream.tenure.Fence) {
		c.stream.tenure.Doubt()
		return shard.ErrMoved
	}
	if slices.ContainsFunc(c.fences, func(f store.Fence) bool { return slices.Contains(stale, f) }) {
		return errs.Unavailable.Errorf("the replica that made the commit has lost its lease").Because(shard.Fenced)
	}
	return nil
}

var errDiskFull error = errs.LimitExceeded.Errorf("the server's disk is full, and nothing was stored; free some space, or delete contexts or projects").Because(errs.DiskFull)

func (l *lane) fail(group []*commit, cause error) {
	l.service.log.Error("a commit failed", "error", cause, "commits", len(group))
	for _, c := range group {
		if errors.Is(cause, store.ErrFull) {
			c.done(nil, errDiskFull)
			continue
		}
		if errors.Is(cause, store.ErrNotCommitted) {
			c.done(nil, errs.Unavailable.Errorf("the store cannot be written, and nothing was stored; try again"))
			continue
		}
		c.stream.tenure.Doubt()
		if rpc.Keyed(c.inputs) {
			c.done(nil, shard.ErrMoved) // It is routed again, and the next tenure knows whether it is a repeat.
			continue
		}
		c.done(nil, errs.Unavailable.Errorf("the store did not say whether the write took effect; repeat it with the same idempotency key"))
	}
}

// publish shows a synced group to memory, tails and subscriptions, and only then acknowledges it.
func (s *Service) publish(group []*commit) {
	for _, c := range group {
		if c.err != nil || c.void {
			continue
		}
		st := c.stream
		st.meter.count(c.bytes)
		st.mu.Lock()
		st.owed = st.draft.owed
		if c.applied != nil {
			c.applied()
		}
		if len(c.fresh) > 0 {
			st.head = c.fresh[len(c.fresh)-1].GetOffset()
			for w := range st.watchers {
				w.addEvents(c.fresh)
			}
		}
		s.wakeSubscriptions(st, c.fresh)
		st.mu.Unlock()
	}
	for _, c := range group {
		c.done(c.events, c.err)
	}
}
