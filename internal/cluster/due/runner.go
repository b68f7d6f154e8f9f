// Package due runs the work that a service has committed to do later: deliveries, timers, expiries and the like.
//
// Work is committed to an index with its cause. Taking a shard reads that index, and a shard with no
// work has no goroutine and no timer. However much or slow one project's work is, other projects' still runs.
// What came due while no one held its shard starts at a steady pace.
package due

import (
	"context"
	"log/slog"
	"sync"
	"time"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wait"
)

// A Handler does one piece of work, and lists it as done in a commit. It is called again until it
// returns nil, and may be called for work that is done already. ctx ends with the tenure.
type Handler func(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error

const (
	pageSize = 256
	// postponeFor is how long work waits after there was no room for its commit.
	postponeFor = 10 * time.Second
)

// A Runner runs the due work of the shards that one replica of a service holds.
type Runner struct {
	journal streamsv1.JournalServiceClient
	log     *slog.Logger
	kinds   map[string]kind

	mu        sync.Mutex
	shards    [shard.Count]*shardState
	queues    map[queueKey]*queue
	loaded    int       // the work that all queues have in memory
	busy      int       // goroutines that read the index or do work
	inherited int       // those of them that work on what a shard's last holder had in progress
	finished  wait.Bell // rings when one of them ends
}

type kind struct {
	handle Handler
	atOnce int
}

// A shardState is what a runner knows of one shard. The runner's mutex guards it.
type shardState struct {
	tenure  *shard.Tenure
	taken   int64 // when the tenure began
	running map[key]bool
	timer   *time.Timer
	next    int64 // when the timer fires, or 0
}

type key struct {
	at                       int64
	kind, namespace, subject string
}

// NewRunner returns a runner with no handlers.
func NewRunner(journal streamsv1.JournalServiceClient, log *slog.Logger) *Runner {
	return &Runner{journal: journal, log: log, kinds: map[string]kind{}, queues: map[queueKey]*queue{}}
}

// Handle sets the handler of a kind of work, and how many of it run at once for one project. Call it before Take.
func (r *Runner) Handle(name string, atOnce int, handle Handler) {
	r.kinds[name] = kind{handle, atOnce}
}

// Take starts on the work of a shard, beginning with what its last holder had in progress.
func (r *Runner) Take(tenure *shard.Tenure) {
	st := &shardState{tenure: tenure, taken: time.Now().UnixMilli(), running: map[key]bool{}}
	r.mu.Lock()
	defer r.mu.Unlock()
	if old := r.shards[tenure.Index]; old != nil && old.timer != nil {
		old.timer.Stop()
	}
	r.shards[tenure.Index] = st
	r.spawn(true, func() { r.scan(st, nil, queueKey{}) })
}

// Notify tells the runner of work that was just committed.
func (r *Runner) Notify(works ...*streamsv1.Due) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, work := range works {
		st := r.shards[work.GetShard()]
		if st == nil || work.GetAt() == 0 {
			continue
		}
		if work.GetAt() <= time.Now().UnixMilli() {
			r.start(st, work)
		} else {
			r.wakeAt(st, work.GetAt())
		}
	}
}

// Settle waits until the work that was in progress when the shards were taken is finished, or ctx ends.
func (r *Runner) Settle(ctx context.Context) { r.waitForNone(ctx, &r.inherited) }

// Wait waits until no work is running, or ctx ends.
func (r *Runner) Wait(ctx context.Context) { r.waitForNone(ctx, &r.busy) }

func (r *Runner) waitForNone(ctx context.Context, count *int) {
	for ctx.Err() == nil {
		finished := r.finished.Next()
		r.mu.Lock()
		none := *count == 0
		r.mu.Unlock()
		if none {
			return
		}
		select {
		case <-finished:
		case <-ctx.Done():
		}
	}
}

// spawn runs f in a goroutine that Wait, and if inherited also Settle, waits for. The caller holds the mutex.
func (r *Runner) spawn(inherited bool, f func()) {
	count := func(n int) {
		r.busy += n
		if inherited {
			r.inherited += n
		}
	}
	count(1)
	go func() {
		f()
		r.mu.Lock()
		defer r.mu.Unlock()
		count(-1)
		r.finished.Ring()
	}()
}

// wakeAt has the index read at a time, unless it will be sooner. The caller holds the mutex.
func (r *Runner) wakeAt(st *shardState, at int64) {
	if st.next != 0 && st.next <= at {
		return
	}
	if st.timer != nil {
		st.timer.Stop()
	}
	st.next = at
	st.timer = time.AfterFunc(time.Until(time.UnixMilli(at)), func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		st.next = 0
		r.spawn(false, func() { r.scan(st, &streamsv1.Due{At: 1}, queueKey{}) })
	})
}

// retry calls attempt until it succeeds or ctx ends.
func (r *Runner) retry(ctx context.Context, what string, attempt func() error) {
	delays := wait.Backoff(100*time.Millisecond, 5*time.Second)
	for failures := 0; ctx.Err() == nil; failures++ {
		err := attempt()
		if err == nil || wait.For(ctx, delays.NextBackOff()) != nil {
			return
		}
		if failures%16 == 7 {
			r.log.Warn("due work keeps failing", "work", what, "error", err)
		}
	}
}
