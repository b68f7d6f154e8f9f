package runner

import (
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/itx/itx/internal/sandbox/frame"
)

var errCPU = errors.New("out of CPU time")

const (
	longTurn = 2 * time.Millisecond
	// freeTime is the CPU time that a turn may use before it needs one of the parent's cores.
	freeTime = 10 * time.Millisecond
)

// A cpuBudget counts a run's CPU time. A short turn is counted by the wall clock, which is cheap. A long one
// is pinned to its thread and counted by that thread's clock, so that it does not pay for its neighbours.
// No turn pays for more than the whole process has used, so none pays for waiting on a busy machine.
type cpuBudget struct {
	left, spent time.Duration
	hung        func() // called once, from another goroutine, if the time runs out between two polls
	watchdog    *watchdog
	// pace, if set, waits until the turn may go on for a [frame.Slice]. With false, it says that the turn has ended.
	pace func(more bool)

	spentAtBegin time.Duration
	paced        atomic.Bool // the turn has a core

	began          time.Time
	processAtBegin time.Duration // the process's CPU time, as of the watchdog's last check before began
	pinned         bool
	last           time.Duration // the clock in use, when it was last read
	// The watchdog reports a turn that passes both deadlines without a poll. The first is in wall time since
	// began, and the second is in the process's CPU time.
	deadline, processDeadline atomic.Int64
	reported                  bool // guarded by the watchdog
}

func (b *cpuBudget) begin() {
	b.began, b.processAtBegin, b.last = time.Now(), b.watchdog.recentProcessTime(), 0
	b.spentAtBegin = b.spent
	b.setDeadlines(0)
	b.watchdog.watch(b)
}

func (b *cpuBudget) setDeadlines(elapsed time.Duration) {
	b.deadline.Store(int64(elapsed + b.left))
	b.processDeadline.Store(int64(b.watchdog.recentProcessTime() + b.left))
}

func (b *cpuBudget) poll() error {
	err := b.charge()
	elapsed := time.Since(b.began)
	if paced := b.paced.Load(); err == nil && b.pace != nil && (paced && elapsed > frame.Slice || !paced && b.spent-b.spentAtBegin > freeTime) {
		b.paced.Store(true)
		return b.excluding(func() { b.pace(true) })
	}
	b.setDeadlines(elapsed)
	if !b.pinned && elapsed > longTurn {
		runtime.LockOSThread()
		b.pinned, b.last = true, cpuTime(unix.CLOCK_THREAD_CPUTIME_ID)
	}
	return err
}

// excluding calls wait in the middle of a turn, and does not count the time that it takes.
func (b *cpuBudget) excluding(wait func()) error {
	err := b.pause()
	wait()
	b.begin()
	return err
}

func (b *cpuBudget) end() error {
	if b.paced.Load() {
		b.paced.Store(false)
		b.pace(false)
	}
	return b.pause()
}

func (b *cpuBudget) pause() error {
	b.watchdog.forget(b)
	err := b.charge()
	if b.pinned {
		runtime.UnlockOSThread()
		b.pinned = false
	}
	return err
}

func (b *cpuBudget) charge() error {
	now := time.Since(b.began)
	if b.pinned {
		now = cpuTime(unix.CLOCK_THREAD_CPUTIME_ID)
	} else if now > longTurn {
		now = min(now, cpuTime(unix.CLOCK_PROCESS_CPUTIME_ID)-b.processAtBegin)
	}
	b.left -= now - b.last
	b.spent += now - b.last
	b.last = now
	if b.left <= 0 {
		return errCPU
	}
	return nil
}

func cpuTime(clock int32) time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(clock, &now) // Every supported system has both clocks.
	return time.Duration(now.Nano())
}
