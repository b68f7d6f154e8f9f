package runner

import (
	"runtime/debug"
	"slices"
	"time"

	"github.com/itx/itx/internal/sandbox/engine"
	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	// growBy is the least that a run asks for at a time.
	growBy = 1 << 20
	// goHeap is the soft limit of the Go heap of a child whose runs have asked for nothing. A part of what they ask for is in
	// that heap too.
	goHeap = 32 << 20
)

// OutOfMemory is the reason of the error of a script that had begun when its share of memory ran out.
const OutOfMemory errs.Reason = "out-of-memory"

// A lease is the memory that the parent lets a run hold, and what it holds, in bytes.
type lease struct {
	granted int
	// database is what its SQLite holds, and output what the frames of this turn take.
	database, output int
	answer           chan bool // has the Grant that the run waits for
}

// ask sends a Need, and returns what its Grant says.
func (r *run) ask(what uint64, amount int) bool {
	if r.ctx.Err() != nil { // Its last Grant may be on its way.
		return false
	}
	r.post(frame.Frame{Kind: frame.Need, ID: what, Ref: uint64(amount)}) //nolint:gosec // Not negative.
	select {
	case granted := <-r.lease.answer:
		return granted
	case <-r.ctx.Done():
		return false
	}
}

// pace is [cpuBudget.pace].
func (r *run) pace(more bool) {
	if more {
		r.ask(frame.NeedCore, 0)
	} else {
		r.post(frame.Frame{Kind: frame.Need, ID: frame.SpareCore})
	}
}

func (r *run) needed(more int) int {
	return r.vm.Spilled() + r.lease.database + r.lease.output + more - frame.FreeBytes
}

// reserve reports whether the run may hold so many more bytes. It may wait for them, so it is called within a turn.
func (r *run) reserve(bytes int) (granted bool) {
	needed := r.needed(bytes)
	if needed <= r.lease.granted {
		return true
	}
	needed += max(r.lease.granted/8, growBy)
	_ = r.cpu.excluding(func() { granted = r.ask(frame.NeedMemory, needed) }) // The next poll reports it.
	if granted {
		r.setGranted(needed)
	}
	return granted
}

// reserveDatabase is [database.Config.Reserve].
func (r *run) reserveDatabase(bytes int) bool {
	if bytes > r.lease.database && !r.reserve(bytes-r.lease.database) {
		return false
	}
	r.lease.database = bytes
	return true
}

// reserveOutput makes room for the copy of a frame that the connection queues. If there is none, the run stops.
func (r *run) reserveOutput(f frame.Frame) bool {
	if size := f.Size(); size > frame.FreeBytes {
		if r.lease.output = 0; !r.reserve(size) {
			r.stop(engine.ErrBudget)
			return false
		}
		r.lease.output = size
	}
	return true
}

// endTurn gives back what a turn held, with its input.
func (r *run) endTurn(input frame.Frame) {
	if input.LargeInput() {
		r.post(frame.Frame{Kind: frame.Need, ID: frame.TakenInput})
	}
	r.spare(4*growBy + r.lease.granted/4)
}

// spare gives back the memory that the run has no use for, if that is more than slack.
func (r *run) spare(slack int) {
	if r.lease.output = 0; r.lease.granted == 0 {
		return
	}
	if needed := max(r.needed(0), 0); r.lease.granted-needed > slack {
		r.setGranted(needed)
		r.post(frame.Frame{Kind: frame.Need, ID: frame.SpareMemory, Ref: uint64(needed)}) //nolint:gosec // Not negative.
	}
}

func (r *run) setGranted(bytes int) {
	s := r.server
	if bytes < r.lease.granted {
		s.shrink()
	}
	if bytes != r.lease.granted {
		debug.SetMemoryLimit(goHeap + s.granted.Add(int64(bytes-r.lease.granted))/2)
		r.lease.granted = bytes
	}
}

// grow is [engine.Config.Grow].
func (m *machine) grow(bytes int) bool { return m.run == nil || m.run.reserve(bytes) }

// keptMachines is how many idle machines a child keeps when it has had no use for more.
const keptMachines = 2

// shrink has the free memory of the Go heap returned to the system.
func (s *server) shrink() {
	s.shrunk.Store(true)
	s.trimSoon()
}

// trimSoon has the machines that stay idle for a while closed.
func (s *server) trimSoon() {
	if s.trimming.CompareAndSwap(false, true) {
		time.AfterFunc(trimAfter, s.trim)
	}
}

func (s *server) trim() {
	s.trimming.Store(false)
	s.mu.Lock()
	unused := max(s.leastIdle-keptMachines, 0)
	for _, m := range s.idle[:unused] {
		m.vm.Close()
	}
	s.idle = slices.Delete(s.idle, 0, unused)
	s.leastIdle = len(s.idle)
	again, free := len(s.idle) > keptMachines, s.shrunk.Swap(false)
	s.mu.Unlock()
	if free || unused > 0 && !again {
		debug.FreeOSMemory()
	}
	if again {
		s.trimSoon()
	}
}
