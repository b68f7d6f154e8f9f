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
	turns  map[*meter]struct{}
	awake  bool
	active bool // a turn has begun since the last look
	procs  int  // GOMAXPROCS with no long turn

	processTime atomic.Int64 // the process's CPU time, at the last look
}

func newWatchdog() *watchdog {
	w := &watchdog{turns: map[*meter]struct{}{}, procs: runtime.GOMAXPROCS(0)}
	w.look()
	return w
}

func (w *watchdog) recentProcessTime() time.Duration { return time.Duration(w.processTime.Load()) }

func (w *watchdog) watch(m *meter) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.turns[m] = struct{}{}
	w.active = true
	if !w.awake {
		w.awake = true
		go w.patrol()
	}
}

func (w *watchdog) forget(m *meter) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.turns, m)
}

func (w *watchdog) patrol() {
	for w.look() {
		time.Sleep(watchInterval)
	}
}

func (w *watchdog) look() (awake bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	long, used := 0, cpuTime(unix.CLOCK_PROCESS_CPUTIME_ID)
	w.processTime.Store(int64(used))
	for m := range w.turns {
		elapsed := time.Since(m.began)
		if elapsed > watchInterval {
			long++
		}
		if !m.reported && elapsed > time.Duration(m.deadline.Load())+hangGrace && used > time.Duration(m.processDeadline.Load())+hangGrace {
			m.reported = true
			m.hung()
		}
	}
	runtime.GOMAXPROCS(w.procs + min(long, maxExtraProcs))
	w.awake, w.active = w.active || len(w.turns) > 0, false
	return w.awake
}
