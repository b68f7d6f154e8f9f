package due

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
)

// scan reads the index after a place. It starts the work that is due, and sets the timer for the first that is not.
// If refill names a queue, it stops when that is full.
func (r *Runner) scan(st *shardState, after *streamsv1.Due, refill queueKey) {
	ctx, fence := st.tenure.Context(), st.tenure.Proto()
	for limit := int32(8); ; limit = pageSize {
		var page *streamsv1.ReadDueResponse
		r.retry(ctx, "reading due work", func() (err error) {
			page, err = r.journal.ReadDue(ctx, &streamsv1.ReadDueRequest{Service: fence.GetService(), Shard: fence.GetShard(), After: after, Limit: limit})
			return err
		})
		for _, after = range page.GetDue() {
			if !r.admit(st, after, refill) {
				return
			}
		}
		if len(page.GetDue()) < int(limit) {
			return
		}
	}
}

// admit starts work if it is due, and reports whether the scan is to go on.
func (r *Runner) admit(st *shardState, work *streamsv1.Due, refill queueKey) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if work.GetAt() > time.Now().UnixMilli() {
		r.wakeAt(st, work.GetAt())
		return false
	}
	return r.start(st, work) || queueOf(work) != refill
}

// start runs work unless it is running, or reports false and leaves it in the index because its queue is full.
// The caller holds the mutex.
func (r *Runner) start(st *shardState, work *streamsv1.Due) bool {
	id := key{work.GetAt(), work.GetKind(), work.GetNamespace(), work.GetSubject()}
	if st.running[id] || st.tenure.Context().Err() != nil {
		return true
	}
	q := r.queueFor(work)
	// Inherited work is never left for a later scan, which could not tell it from what this holder has in progress.
	inherited := work.GetAt() == 0
	if !inherited && q.loaded >= r.room(q) {
		if first, ok := q.overflow[st]; !ok || work.GetAt() < first {
			q.overflow[st] = work.GetAt()
		}
		return false
	}
	st.running[id] = true
	q.loaded++
	r.loaded++
	var delay time.Duration
	if work.GetAt() < st.taken {
		delay = r.paceLate(q)
	}
	r.spawn(inherited, func() {
		ctx, postponed := st.tenure.Context(), false
		if delay > 0 {
			_ = wait.For(ctx, delay) // If the tenure ends, no attempt is made.
		}
		r.retry(ctx, work.GetKind(), func() error {
			err := r.do(ctx, st.tenure, q, work)
			postponed = errs.NoRoom(err) && !inherited
			if postponed {
				return nil
			}
			return err
		})
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(st.running, id)
		if postponed {
			r.wakeAt(st, time.Now().Add(postponeFor).UnixMilli())
		}
		r.unload(q, work)
	})
	return true
}

// do makes one attempt at work. A panic is a failed attempt: the work is stored, so it would crash every restart too.
func (r *Runner) do(ctx context.Context, tenure *shard.Tenure, q *queue, work *streamsv1.Due) (err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("panic: %v\n%s", panicked, debug.Stack())
		}
	}()
	k, ok := r.kinds[work.GetKind()]
	if !ok {
		return fmt.Errorf("no handler for work of the kind %q", work.GetKind())
	}
	select {
	case q.slots <- struct{}{}:
		defer func() { <-q.slots }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if err := tenure.Check(); err != nil {
		return err
	}
	return k.handle(ctx, tenure, work)
}
