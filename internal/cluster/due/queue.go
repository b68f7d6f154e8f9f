package due

import (
	"time"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
)

const (
	// backlog is how much work a runner has in memory before it holds each queue to minLoaded. The rest waits in the index.
	backlog = 8192
	// readAhead is how much of a queue is in memory beyond what may run.
	readAhead = 256
	// minLoaded is how much of a queue may be in memory, and run, whatever other projects have.
	minLoaded = 32
	// lateEvery is the pace, over all projects, at which work starts that was due before its shard was taken.
	lateEvery = 500 * time.Microsecond
	// lateBurst is how many pieces of that work a queue starts before the pace applies.
	lateBurst = 16
)

// A queue is one kind of one project's work. Its slots are its own, so other projects' work never keeps it waiting.
// The runner's mutex guards it.
type queue struct {
	slots  chan struct{} // a semaphore, with a token for each piece that is running
	loaded int           // how much is in memory, running or waiting for a slot
	// overflow has, for each shard where due work was left in the index, the time of the first.
	overflow map[*shardState]int64
	late     int       // the pieces of late work that it has loaded
	nextLate time.Time // when the last of those starts
}

type queueKey struct{ kind, namespace string }

func queueOf(work *streamsv1.Due) queueKey { return queueKey{work.GetKind(), work.GetNamespace()} }

// queueFor returns the queue of some work, and makes it if there is none. The caller holds the mutex.
func (r *Runner) queueFor(work *streamsv1.Due) *queue {
	q := r.queues[queueOf(work)]
	if q == nil {
		q = &queue{slots: make(chan struct{}, max(r.kinds[work.GetKind()].atOnce, 1)), overflow: map[*shardState]int64{}}
		r.queues[queueOf(work)] = q
	}
	return q
}

// room returns how much of a queue may be in memory now. The caller holds the mutex.
func (r *Runner) room(q *queue) int {
	if r.loaded >= backlog {
		return minLoaded
	}
	return cap(q.slots) + readAhead
}

// paceLate returns how long the next piece of a queue's late work is to wait. The queues share the pace equally.
// The caller holds the mutex.
func (r *Runner) paceLate(q *queue) time.Duration {
	q.late++
	if q.late <= lateBurst {
		return 0
	}
	delay := max(time.Until(q.nextLate), 0) + time.Duration(len(r.queues))*lateEvery
	q.nextLate = time.Now().Add(delay)
	return delay
}

// unload takes work off its queue, and refills that from the index when it runs low. The caller holds the mutex.
func (r *Runner) unload(q *queue, work *streamsv1.Due) {
	q.loaded--
	r.loaded--
	if q.loaded <= r.room(q)-min(r.room(q), readAhead)/2 {
		for st, first := range q.overflow {
			r.spawn(false, func() { r.scan(st, &streamsv1.Due{At: first}, queueOf(work)) })
		}
		clear(q.overflow)
	}
	if q.loaded == 0 {
		delete(r.queues, queueOf(work))
	}
}
