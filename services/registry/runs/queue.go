package runs

import (
	"cmp"
	"slices"
	"sync"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	// queuedAtOnce is how many queued runs of one share are running at once, not counting those that only wait.
	queuedAtOnce = 16
	// maxQueued is how many runs one share may have in the queue.
	maxQueued = 100_000
	// loadingAtOnce paces the runs that are read from the store, as after a restart.
	loadingAtOnce = 32
)

// A queue has the stored runs that need a VM. Projects and confined roots take turns, so none waits for another's
// backlog. It is only in memory: each run's due work puts it back after a restart.
type queue struct {
	active *Active
	// take gives a run a VM or settles it. It has a seat and a turn, and must see that both are given back.
	take func(t *ticket, rested func())

	mu      sync.Mutex
	lines   map[fair.Share]*line
	ring    []*line // those that have tickets, in the order of their turns
	loading int
}

// A ticket is a run's place in the queue.
type ticket struct {
	tenure *shard.Tenure
	share  fair.Share
	id     string
	// created orders the runs that have yet to start. It is zero for one that is to be resumed, which goes first.
	created int64
	since   time.Time
}

// A line is one share's part of the queue.
type line struct {
	share          fair.Share
	resumed, fresh []*ticket
	running        int // of those that were fresh
}

func (l *line) size() int { return len(l.resumed) + len(l.fresh) }

func (q *queue) add(tenure *shard.Tenure, record *registryv1.RunRecord, fresh bool) {
	t := &ticket{tenure: tenure, share: shareOf(record), id: record.GetId(), since: time.Now()}
	if fresh {
		t.created = record.GetCreatedUs()
	}
	q.push(t)
}

func (q *queue) push(t *ticket) {
	if t.tenure.Context().Err() != nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lines[t.share]
	if l == nil {
		l = &line{share: t.share}
		q.lines[t.share] = l
	}
	if l.size() == 0 {
		q.ring = append(q.ring, l)
	}
	if t.created == 0 {
		l.resumed = append(l.resumed, t)
	} else {
		i, _ := slices.BinarySearchFunc(l.fresh, t, func(a, b *ticket) int { return cmp.Compare(a.created, b.created) })
		l.fresh = slices.Insert(l.fresh, i, t)
	}
	q.serve()
}

// checkRoom returns an error if a share may queue no more.
func (q *queue) checkRoom(share fair.Share) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if l := q.lines[share]; l != nil && len(l.fresh) >= maxQueued {
		return errs.LimitExceeded.Errorf("%d scripts are queued here, which is the limit; try again when some have started", maxQueued)
	}
	return nil
}

// change applies a change that may let a run start.
func (q *queue) change(apply func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	apply()
	q.serve()
}

// serve starts one run of each line in turn, until none can start. The caller holds the mutex.
func (q *queue) serve() {
	for passed := 0; passed < len(q.ring) && q.loading < loadingAtOnce; {
		l := q.ring[0]
		q.ring = q.ring[1:]
		if passed++; q.start(l) {
			passed = 0
		}
		if l.size() > 0 {
			q.ring = append(q.ring, l)
		}
	}
}

func (q *queue) start(l *line) bool {
	from := &l.resumed
	if len(l.resumed) == 0 {
		from = &l.fresh
	}
	if from == &l.fresh && l.running >= queuedAtOnce || q.active.sit(nil, l.share) != nil { //nolint:staticcheck // It takes nil.
		return false
	}
	t := (*from)[0]
	(*from)[0], *from = nil, (*from)[1:]
	turns := int(min(t.created, 1))
	l.running += turns
	q.loading++
	go func() {
		q.take(t, sync.OnceFunc(func() {
			q.change(func() {
				if l.running -= turns; l.running == 0 && l.size() == 0 && q.lines[l.share] == l {
					delete(q.lines, l.share)
				}
			})
		}))
		q.change(func() { q.loading-- })
	}()
	return true
}
