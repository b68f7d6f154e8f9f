package runner

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

var errCPU = errors.New("out of CPU time")

const (
	longTurn      = 2 * time.Millisecond
	watchInterval = 10 * time.Millisecond
	hangGrace     = 250 * time.Millisecond
	maxExtraProcs = 16
)

// A meter counts a run's CPU time. A short turn is counted by the wall clock, which is cheap. A long one
// is pinned to its thread and counted by that thread's clock, so that it does not pay for its neighbours.
type meter struct {
	left, spent time.Duration
	hung        func() // called once, from another goroutine, if the time runs out between two polls

	began    time.Time
	pinned   bool
	last     time.Duration // the clock in use, when it was last read
	deadline atomic.Int64  // since began; the time runs out by then unless the VM polls
	reported bool          // guarded by the watchdog
}

func (m *meter) begin() {
	m.began, m.last = time.Now(), 0
	m.deadline.Store(int64(m.left))
}

func (m *meter) poll() error {
	err := m.charge()
	elapsed := time.Since(m.began)
	m.deadline.Store(int64(elapsed + m.left))
	if !m.pinned && elapsed > longTurn {
		runtime.LockOSThread()
		m.pinned, m.last = true, threadTime()
	}
	return err
}

func (m *meter) end() error {
	err := m.charge()
	if m.pinned {
		runtime.UnlockOSThread()
		m.pinned = false
	}
	return err
}

func (m *meter) charge() error {
	now := time.Since(m.began)
	if m.pinned {
		now = threadTime()
	}
	m.left -= now - m.last
	m.spent += now - m.last
	m.last = now
	if m.left <= 0 {
		return errCPU
	}
	return nil
}

func threadTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // Every supported system has this clock.
	return time.Duration(now.Nano())
}

// A watchdog looks at the turns that are under way. It adds a processor for each long one, so that the
// other scripts need not wait for it to be preempted, and reports one that is stuck in a built-in.
// It sleeps while there are none.
type watchdog struct {
	mu     sync.Mutex
	turns  map[*meter]struct{}
	awake  bool
	active bool // a turn has begun since the last look
	procs  int  // GOMAXPROCS with no long turn
}

func newWatchdog() *watchdog {
	return &watchdog{turns: map[*meter]struct{}{}, procs: runtime.GOMAXPROCS(0)}
}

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
	long := 0
	for m := range w.turns {
		elapsed := time.Since(m.began)
		if elapsed > watchInterval {
			long++
		}
		if !m.reported && elapsed > time.Duration(m.deadline.Load())+hangGrace {
			m.reported = true
			m.hung()
		}
	}
	runtime.GOMAXPROCS(w.procs + min(long, maxExtraProcs))
	w.awake, w.active = w.active || len(w.turns) > 0, false
	return w.awake
}
