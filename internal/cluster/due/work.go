package due

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/errs"
)

// scan starts the work after a place in the index that is due, and sets the timer for the first that is not.
// If it is to refill a queue, it stops when that is full.
func (r *Runner) scan(a *agenda, after *streamsv1.Due, refill queueKey) {
	ctx, fence := a.tenure.Context(), a.tenure.Proto()
	for limit := int32(8); ; limit = pageSize {
		var page *streamsv1.ReadDueResponse
		r.persist(ctx, "reading due work", func() (err error) {
			page, err = r.journal.ReadDue(ctx, &streamsv1.ReadDueRequest{Service: fence.GetService(), Shard: fence.GetShard(), After: after, Limit: limit})
			return err
		})
		for _, after = range page.GetDue() {
			if !r.admit(ctx, a, after, refill) {
				return
			}
		}
		if len(page.GetDue()) < int(limit) {
			return
		}
	}
}

// admit starts work if it is due, and reports whether the scan is to go on.
func (r *Runner) admit(ctx context.Context, a *agenda, work *streamsv1.Due, refill queueKey) bool {
	isDue := work.GetAt() <= time.Now().UnixMilli()
	if isDue {
		select {
		case r.backlog <- struct{}{}:
		case <-ctx.Done():
			return false
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !isDue {
		r.wakeAt(a, work.GetAt())
		return false
	}
	return r.start(a, work) || queueOf(work) != refill
}

// start runs work unless it is running, or reports false and leaves it in the index because its queue is full.
// The caller holds the mutex and a place in the backlog.
func (r *Runner) start(a *agenda, work *streamsv1.Due) bool {
	id, q := key{work.GetAt(), work.GetKind(), work.GetNamespace(), work.GetSubject()}, r.queues[queueOf(work)]
	if a.running[id] {
		<-r.backlog
		return true
	}
	if q == nil {
		q = &queue{left: map[*agenda]int64{}}
		r.queues[queueOf(work)] = q
	}
	// What the last holder had in progress cannot be read again: this one's is listed beside it by then.
	inherited := work.GetAt() == 0
	if !inherited && q.loaded >= r.atOnce(work)+readAhead {
		if first, ok := q.left[a]; !ok || work.GetAt() < first {
			q.left[a] = work.GetAt()
		}
		<-r.backlog
		return false
	}
	a.running[id] = true
	q.loaded++
	r.spawn(inherited, func() {
		ctx, postponed := a.tenure.Context(), false
		r.persist(ctx, work.GetKind(), func() error {
			err := r.do(ctx, a.tenure, work)
			if postponed = errs.NoRoom(err) && !inherited; postponed {
				return nil
			}
			return err
		})
		<-r.backlog
		r.mu.Lock()
		defer r.mu.Unlock()
		if delete(a.running, id); postponed {
			r.wakeAt(a, time.Now().Add(postponeFor).UnixMilli())
		}
		r.unload(q, work)
	})
	return true
}

// unload takes work off its queue, and refills that from the index when it runs low. The caller holds the mutex.
func (r *Runner) unload(q *queue, work *streamsv1.Due) {
	if q.loaded--; q.loaded <= r.atOnce(work)+readAhead/2 {
		for a, first := range q.left {
			r.spawn(false, func() { r.scan(a, &streamsv1.Due{At: first}, queueOf(work)) })
		}
		clear(q.left)
	}
	if q.loaded == 0 {
		delete(r.queues, queueOf(work))
	}
}

func (r *Runner) atOnce(work *streamsv1.Due) int {
	if k, ok := r.kinds[work.GetKind()]; ok {
		return k.slots.PerKey
	}
	return 0
}

// do makes one attempt at work. A panic is a failed attempt: the work is stored, so it would crash every restart too.
func (r *Runner) do(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) (err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("panic: %v\n%s", panicked, debug.Stack())
		}
	}()
	k, ok := r.kinds[work.GetKind()]
	if !ok {
		return fmt.Errorf("no handler for work of the kind %q", work.GetKind())
	}
	if err := k.slots.Enter(ctx, work.GetNamespace(), 1); err != nil {
		return err
	}
	defer k.slots.Leave(work.GetNamespace(), 1)
	if err := tenure.Check(); err != nil {
		return err
	}
	return k.handle(ctx, tenure, work)
}
