package runner

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	watchInterval = 10 * time.Millisecond
	hangGrace     = 250 * time.Millisecond
	maxExtraProcs = 16
)

// A watchdog looks at the turns that are under way. It adds a processor for each long one, so that the
// other scripts need not wait for it to be preempted, and reports one that is stuck in a built-in.
// It sleeps while there are none.
type watchdog struct {
	mu     sync.Mutex
	turns  map[*cpuBudget]struct{}
	awake  bool
	active bool // a turn has begun since the last check
	procs  int  // GOMAXPROCS with no long turn

	processTime atomic.Int64 // the process's CPU time, at the last check
}

func newWatchdog() *watchdog {
	w := &watchdog{turns: map[*cpuBudget]struct{}{}, procs: runtime.GOMAXPROCS(0)}
	w.check()
	return w
}

func (w *watchdog) recentProcessTime() time.Duration { return time.Duration(w.processTime.Load()) }

func (w *watchdog) watch(b *cpuBudget) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.turns[b] = struct{}{}
	w.active = true
	if !w.awake {
		w.awake = true
		go w.loop()
	}
}

func (w *watchdog) forget(b *cpuBudget) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.turns, b)
}

func (w *watchdog) loop() {
	for w.check() {
		time.Sleep(watchInterval)
	}
}

func (w *watchdog) check() (awake bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	long, used := 0, cpuTime(unix.CLOCK_PROCESS_CPUTIME_ID)
	w.processTime.Store(int64(used))
	for b := range w.turns {
		elapsed := time.Since(b.began)
		if elapsed > watchInterval || b.paced.Load() {
			long++
		}
		if !b.reported && elapsed > time.Duration(b.deadline.Load())+hangGrace && used > time.Duration(b.processDeadline.Load())+hangGrace {
			b.reported = true
			b.hung()
		}
	}
	runtime.GOMAXPROCS(w.procs + min(long, maxExtraProcs))
	w.awake, w.active = w.active || len(w.turns) > 0, false
	return w.awake
}
