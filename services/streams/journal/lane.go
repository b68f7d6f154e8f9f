package journal

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/services/streams/storage"
)

const groupTimeout = 20 * time.Second

// runLane commits one group at a time, until the queue is closed.
func (j *Journal) runLane() {
	for {
		group, streams := j.queue.take()
		if group == nil {
			return
		}
		j.commit(group)
		j.queue.finish(streams)
	}
}

// commit writes a group as one batch. A commit with a stale fence, or for which there is no room, fails alone: the
// rest are planned again.
func (j *Journal) commit(group []*Commit) {
	ctx, cancel := context.WithTimeout(context.Background(), groupTimeout)
	defer cancel()
	for mode := assumeNewKeys; ; {
		group = reject(group, func(c *Commit) error { return c.Stream.Tenure.Check() })
		batch, err := planGroup(ctx, storage.Reader{Store: j.config.Store}, group, mode)
		if err != nil {
			err = errors.Join(store.ErrNotCommitted, err)
		} else if len(batch.Writes) > 0 {
			err = j.config.Store.Commit(ctx, batch)
		}
		stale, isStale := errors.AsType[*store.StaleError](err)
		switch {
		case err == nil:
			publish(group)
			return
		case errors.Is(err, store.ErrExists) && mode == assumeNewKeys:
			mode = lookUpKeys
			continue
		case errors.Is(err, store.ErrFull) && mode != diskFull:
			j.config.Log.Error("the disk is full, and writes are refused")
			mode = diskFull
			continue
		case !isStale:
			j.fail(group, err)
			return
		}
		group = reject(group, func(c *Commit) error { return c.fencedBy(stale.Fences) })
	}
}

// reject finishes the commits that have an error, and returns the others.
func reject(group []*Commit, check func(*Commit) error) []*Commit {
	return slices.DeleteFunc(group, func(c *Commit) bool {
		err := check(c)
		if err != nil {
			c.Done(nil, err)
		}
		return err != nil
	})
}

// fencedBy returns the commit's error if any of its fences is among the stale ones.
func (c *Commit) fencedBy(stale []store.Fence) error {
	if slices.Contains(stale, c.Stream.Tenure.Fence) {
		c.Stream.Tenure.Invalidate()
		return shard.ErrMoved
	}
	if slices.ContainsFunc(c.Fences, func(f store.Fence) bool { return slices.Contains(stale, f) }) {
		return errs.Unavailable.Errorf("the replica that made the commit has lost its lease").Because(shard.Fenced)
	}
	return nil
}

var errDiskFull error = errs.LimitExceeded.Errorf("the server's disk is full, and nothing was stored; free some space, or delete contexts or projects").Because(errs.DiskFull)

// fail finishes a group that the store did not confirm.
func (j *Journal) fail(group []*Commit, cause error) {
	j.config.Log.Error("a commit failed", "error", cause, "commits", len(group))
	for _, c := range group {
		switch {
		case errors.Is(cause, store.ErrFull):
			c.Done(nil, errDiskFull)
		case errors.Is(cause, store.ErrNotCommitted):
			c.Done(nil, errs.Unavailable.Errorf("the store cannot be written, and nothing was stored; try again"))
		case rpc.Keyed(c.Events):
			c.Stream.Tenure.Invalidate()
			c.Done(nil, shard.ErrMoved) // It is routed again, and the next tenure knows whether it is a repeat.
		default:
			c.Stream.Tenure.Invalidate()
			c.Done(nil, errs.Unavailable.Errorf("the store did not say whether the write took effect; repeat it with the same idempotency key"))
		}
	}
}

// publish makes all of a synced group visible, and only then acknowledges it.
func publish(group []*Commit) {
	for _, c := range group {
		if c.err == nil && !c.void {
			c.Stream.publish(c)
		}
	}
	for _, c := range group {
		c.Done(c.placed, c.err)
	}
}
