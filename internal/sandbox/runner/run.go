package runner

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/itx/itx/internal/sandbox/database"
	"github.com/itx/itx/internal/sandbox/engine"
	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

var errStopped = errors.New("the parent stopped the run")

// What idle in main.js returns, other than the milliseconds until the next timer.
const (
	noTimer  = -1
	finished = -2
)

// How long stored code is idle before its heap is compacted: the first time, and at most.
const (
	minCompactAfter = 500 * time.Millisecond
	maxCompactAfter = 30 * time.Second
)

// A run is one script's event loop. Each event is a turn: the prelude takes it, the promise jobs run,
// and then the prelude sends the calls that the turn made.
type run struct {
	server  *server
	id      uint64
	code    string
	program engine.Program
	cpu     cpuBudget
	lease   lease
	logs    logBudget
	// stored says that the code is a worker's, whose CPU time and log are renewed by each call.
	stored  bool
	storage *storage // of a stateful object
	durable *durable // of a script that can be run again

	ctx          context.Context // ends when the run is stopped
	cancel       context.CancelCauseFunc
	wake         chan struct{}
	timer        *time.Timer
	compactAfter time.Duration

	mu         sync.Mutex
	vm         *engine.VM // nil unless the run holds it
	inbox      []frame.Frame
	inboxBytes int
}

func newRun(s *server, start frame.Frame) *run {
	r := &run{server: s, id: start.Run, code: start.Fields[0], wake: make(chan struct{}, 1), compactAfter: minCompactAfter}
	r.cpu.left = time.Duration(start.Ref) //nolint:gosec // The parent sent a Duration.
	r.cpu.watchdog, r.cpu.pace, r.lease.answer = s.watchdog, r.pace, make(chan bool, 1)
	r.cpu.hung = func() { r.post(frame.Frame{Kind: frame.Hung}) }
	r.logs = logBudget{lines: s.config.LogLines, bytes: s.config.LogBytes, post: r.post}
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	r.durable = newDurable(start)
	var worker frame.Worker
	r.stored = start.Kind == frame.Load
	if r.stored && value.Value(start.Fields[3]).Decode(&worker) == nil && worker.Object != "" {
		r.storage = newStorage(r, worker)
	}
	return r
}

func (r *run) post(f frame.Frame) {
	f.Run = r.id
	r.server.conn.Post(f)
}

func (r *run) send(f frame.Frame) {
	f.Run = r.id
	_ = r.server.conn.Send(r.ctx, f) // Nobody waits for the frames of a stopped run.
}

// emit sends a frame that the code made, after the changes to its storage that came before it.
func (r *run) emit(f frame.Frame) {
	switch {
	case r.stored && f.Kind == frame.Throw && f.ID == 0:
		// The instance has failed, perhaps in the middle of a transaction. Nothing more of it is stored or sent.
		r.send(f)
		r.stop(errStopped)
	case r.durable != nil && (f.Kind == frame.Call || f.Kind == frame.Abort) && !r.durable.number(&f):
	// An abort can be sent in the middle of a transaction, since it reveals none of its changes.
	case f.Kind == frame.Abort || r.commit() == nil && r.reserveOutput(f):
		r.send(f)
	}
}

// deliver queues an event. Those that wait count against the run's memory.
func (r *run) deliver(f frame.Frame) {
	r.mu.Lock()
	r.inboxBytes += f.Size()
	fits := r.inboxBytes <= r.server.config.Memory
	if fits {
		r.inbox = append(r.inbox, f)
	}
	r.mu.Unlock()
	if !fits {
		r.stop(engine.ErrMemory)
	}
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *run) next() (f frame.Frame, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.inbox) == 0 {
		return f, false
	}
	f, r.inbox[0] = r.inbox[0], f
	r.inbox = r.inbox[1:]
	r.inboxBytes -= f.Size()
	return f, true
}

func (r *run) hasNext() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.inbox) > 0
}

func (r *run) stop(reason error) {
	r.cancel(reason)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.vm != nil {
		r.vm.Stop(reason)
	}
}

func (r *run) hold(vm *engine.VM) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.vm = vm
}

// execute returns when the run is over and has let go of m.
func (r *run) execute(m *machine) {
	m.run = r
	r.hold(m.vm)
	defer r.hold(nil)
	defer r.setGranted(0)
	if r.storage != nil {
		defer r.storage.db.Close()
	}
	if err := r.loop(m); err != nil && !errors.Is(err, errStopped) {
		r.post(frame.Thrown(r.id, 0, r.explain(err)))
	}
}

func (r *run) loop(m *machine) error {
	if r.durable != nil {
		return r.durableLoop(m)
	}
	var due time.Time // of the next timer, if there is one
	ticked := false
	for r.ctx.Err() == nil {
		// Timers and frames take turns, so neither starves the other.
		tick := !due.IsZero() && !time.Now().Before(due)
		var event frame.Frame
		arrived := false
		if !tick || ticked {
			event, arrived = r.next()
		}
		if !tick && !arrived {
			r.sleep(m, due)
			continue
		}
		ticked = !arrived

		delay, err := r.turn(m, event)
		switch {
		case err != nil || delay == finished:
			return err
		case delay == noTimer:
			due = time.Time{}
		default:
			due = time.Now().Add(time.Duration(delay) * time.Millisecond)
		}
	}
	return context.Cause(r.ctx)
}

// sleep returns when there may be an event. It compacts the heap of stored code that has none for a while.
func (r *run) sleep(m *machine, until time.Time) {
	if r.stored && (until.IsZero() || time.Until(until) > 2*r.compactAfter) {
		if r.wait(time.Now().Add(r.compactAfter)) {
			return
		}
		// The delay doubles, so that code which is called at intervals is not compacted between each two calls.
		r.compactAfter = min(2*r.compactAfter, maxCompactAfter)
		m.vm.Compact()
		r.spare(0)
		r.server.shrink()
	}
	r.wait(until)
}

// wait reports whether the run was woken before a time, which may be zero for never.
func (r *run) wait(until time.Time) (woken bool) {
	var timeout <-chan time.Time
	if !until.IsZero() {
		if r.timer == nil {
			r.timer = time.NewTimer(0)
		}
		r.timer.Reset(time.Until(until))
		timeout = r.timer.C
	}
	select {
	case <-timeout:
		return false
	case <-r.wake:
	case <-r.ctx.Done():
	}
	return true
}

// turn is [machine.turn] within the run's limits.
func (r *run) turn(m *machine, f frame.Frame) (delay int, err error) {
	if r.stored && f.Kind == frame.Invoke {
		r.cpu.left, r.cpu.spent = r.cpu.left+r.cpu.spent, 0
		r.logs.lines, r.logs.bytes = r.server.config.LogLines, r.server.config.LogBytes
	}
	r.cpu.begin()
	delay, err = m.turn(f)
	if err == nil {
		err = r.commit()
	} else if stopped := context.Cause(r.ctx); stopped != nil {
		err = stopped
	}
	r.logs.report()
	r.endTurn(f)
	if spent := r.cpu.end(); err == nil {
		err = spent
	}
	return delay, err
}

func (r *run) explain(err error) *errs.Error {
	switch {
	case errors.Is(err, errCPU):
		return CPUExceeded(r.cpu.left + r.cpu.spent)
	case errors.As(err, new(database.BrokenError)):
		return errs.CapabilityError.Errorf("the object was reset, and its changes since its last reply or call are undone: %.500s", err)
	case errors.Is(err, engine.ErrMemory):
		return errs.LimitExceeded.Errorf("the script ran out of memory: its limit is %s", Bytes(r.server.config.Memory))
	case errors.Is(err, engine.ErrBudget):
		return errs.LimitExceeded.Errorf("the script ran out of memory: with the scripts beside it, it reached their share of the server's; run fewer at once, or hold less").Because(OutOfMemory)
	}
	return errs.CapabilityError.Errorf("the script broke a built-in that the sandbox relies on: %.200s", err)
}

// CPUExceeded returns the error of a script that used up its CPU time.
func CPUExceeded(limit time.Duration) *errs.Error {
	return errs.Timeout.Errorf("the script used up its %v of CPU time; look for a loop or a regular expression that does not end", limit)
}

// Bytes writes a size as errors do.
func Bytes(size int) string { return humanize.IBytes(uint64(size)) } //nolint:gosec // Sizes are positive.
