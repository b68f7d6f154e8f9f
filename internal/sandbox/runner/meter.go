package runner

import (
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

var errCPU = errors.New("out of CPU time")

const longTurn = 2 * time.Millisecond

// A meter counts a run's CPU time. A short turn is counted by the wall clock, which is cheap. A long one
// is pinned to its thread and counted by that thread's clock, so that it does not pay for its neighbours.
// No turn pays for more than the whole process has used, so none pays for waiting on a busy machine.
type meter struct {
	left, spent time.Duration
	hung        func() // called once, from another goroutine, if the time runs out between two polls
	watchdog    *watchdog

	began       time.Time
	processThen time.Duration // the process's CPU time, a little before began
	pinned      bool
	last        time.Duration // the clock in use, when it was last read
	// Unless the VM polls, the time has run out once both are passed: the first since began, and the second
	// by the process's CPU time.
	deadline, processDeadline atomic.Int64
	reported                  bool // guarded by the watchdog
}

func (m *meter) begin() {
	m.began, m.processThen, m.last = time.Now(), m.watchdog.recentProcessTime(), 0
	m.setDeadlines(0)
	m.watchdog.watch(m)
}

func (m *meter) setDeadlines(elapsed time.Duration) {
	m.deadline.Store(int64(elapsed + m.left))
	m.processDeadline.Store(int64(m.watchdog.recentProcessTime() + m.left))
}

func (m *meter) poll() error {
	err := m.charge()
	elapsed := time.Since(m.began)
	m.setDeadlines(elapsed)
	if !m.pinned && elapsed > longTurn {
		runtime.LockOSThread()
		m.pinned, m.last = true, cpuTime(unix.CLOCK_THREAD_CPUTIME_ID)
	}
	return err
}

func (m *meter) end() error {
	m.watchdog.forget(m)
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
		now = cpuTime(unix.CLOCK_THREAD_CPUTIME_ID)
	} else if now > longTurn {
		now = min(now, cpuTime(unix.CLOCK_PROCESS_CPUTIME_ID)-m.processThen)
	}
	m.left -= now - m.last
	m.spent += now - m.last
	m.last = now
	if m.left <= 0 {
		return errCPU
	}
	return nil
}

func cpuTime(clock int32) time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(clock, &now) // Every supported system has both clocks.
	return time.Duration(now.Nano())
}
