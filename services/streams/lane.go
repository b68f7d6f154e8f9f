package streams

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
)

const groupTimeout = 20 * time.Second

// A lane commits one group at a time.
type lane struct {
	service *Service
	plan    plan
}

func (l *lane) run() {
	for {
		group, streams := l.service.queue.take()
		if group == nil {
			return
		}
		l.commit(group)
		l.service.queue.finish(streams)
	}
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
