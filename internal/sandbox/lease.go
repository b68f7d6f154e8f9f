package sandbox

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/sandbox/runner"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
)

// inputWindow is how many KiB of large inputs may wait in a child for one run before the next is held back.
const inputWindow = 4 << 10

// A lease is what an execution has of its share's memory and CPU time, until its VM is gone. The child asks before it
// uses more, so the script that is over its share is the one that waits or fails, and no process is ended for it.
type lease struct {
	share fair.Share
	lent  bool         // its place is from [Pool.lend]
	place int          // bytes
	used  atomic.Int64 // when it was started or last called, in Unix nanoseconds

	// sending is held from making room for a large input until it is queued, so that inputs has them in order.
	sending sync.Mutex

	mu     sync.Mutex
	ended  bool
	asking bool
	grown  int           // KiB
	inputs []int         // the KiB of each large input that the run has yet to take
	taken  chan struct{} // made by a sender that waits, and closed when the run takes an input
	core   *time.Timer   // set while the run has a core; takes it back from one that does not say that it has ended
}

func (l *lease) use() { l.used.Store(time.Now().UnixNano()) }

// serveNeed answers a Need frame. It never waits.
func (e *execution) serveNeed(f frame.Frame) error {
	l, p := &e.lease, e.run.pool
	l.mu.Lock()
	defer l.mu.Unlock()
	units := kib(int(min(f.Ref, 1<<40))) //nolint:gosec // Bounded.
	switch {
	case f.ID == frame.SpareMemory:
		spare := max(l.grown-units, 0)
		l.grown -= spare
		p.memory.all.LeaveShare(l.share, spare)
	case f.ID == frame.TakenInput && len(l.inputs) > 0:
		p.memory.all.LeaveShare(l.share, l.inputs[0])
		if l.inputs = l.inputs[1:]; l.taken != nil {
			close(l.taken)
			l.taken = nil
		}
	case f.ID == frame.SpareCore:
		l.dropCore(p)
	case e.ctx.Err() != nil: // The run is about to be stopped.
	case f.ID == frame.NeedMemory && !l.asking:
		l.asking = true
		go e.grantMemory(max(units-l.grown, 0))
	case f.ID == frame.NeedCore && !l.asking:
		l.asking = true
		l.dropCore(p)
		go e.grantCore()
	default:
		return fmt.Errorf("%w: the run cannot ask for %d now", frame.ErrMalformed, f.ID)
	}
	return nil
}

func (e *execution) grantMemory(units int) {
	l, p := &e.lease, e.run.pool
	err := p.grow(e.ctx, l.share, units)
	l.mu.Lock()
	defer l.mu.Unlock()
	grant := frame.Frame{Kind: frame.Grant, Run: e.id}
	switch {
	case err != nil:
	case l.ended:
		p.memory.all.LeaveShare(l.share, units)
	default:
		l.grown, grant.Ref = l.grown+units, 1
	}
	l.asking = false
	e.child.Post(grant)
}

func (e *execution) grantCore() {
	l, p := &e.lease, e.run.pool
	if p.cores.Take(e.ctx, l.share) != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		p.cores.Give()
		return
	}
	var overdue *time.Timer
	overdue = time.AfterFunc(3*frame.Slice, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.core == overdue {
			l.dropCore(p)
		}
	})
	l.core, l.asking = overdue, false
	e.child.Post(frame.Frame{Kind: frame.Grant, Run: e.id})
}

// dropCore is called with the lease's mutex.
func (l *lease) dropCore(p *Pool) {
	if l.core != nil {
		l.core.Stop()
		l.core = nil
		p.cores.Give()
	}
}

// release gives back all that e's lease has. The caller holds the pool's mutex.
func (e *execution) release() {
	l, p := &e.lease, e.run.pool
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
	l.dropCore(p)
	if held := l.grown + l.inputUnits(); held > 0 {
		p.memory.all.LeaveShare(l.share, held)
	}
	l.grown, l.inputs = 0, nil
	p.vacate(e)
}

func (l *lease) inputUnits() (units int) {
	for _, input := range l.inputs {
		units += input
	}
	return units
}

// send gives the child an input. A large one first waits until the run has taken those before it, and its share has room.
// It fails only if ctx or the execution has ended.
func (e *execution) send(ctx context.Context, f frame.Frame) error {
	if f.Kind == frame.Invoke {
		e.lease.use()
	}
	if !f.LargeInput() {
		return e.child.Send(ctx, f)
	}
	ctx, stop := wait.Either(ctx, e.ctx)
	defer stop()
	l, p, units := &e.lease, e.run.pool, kib(f.Size())
	l.sending.Lock()
	defer l.sending.Unlock()
	if err := l.awaitWindow(ctx); err != nil {
		return err
	}
	if err := p.grow(ctx, l.share, units); err != nil {
		if ctx.Err() == nil {
			e.cancel(errs.From(err).Prefixf("the script ran out of memory").Because(runner.OutOfMemory))
		}
		return err
	}
	l.mu.Lock()
	if l.ended {
		p.memory.all.LeaveShare(l.share, units)
	} else {
		l.inputs = append(l.inputs, units)
	}
	l.mu.Unlock()
	return e.child.Send(e.ctx, f) // What is counted must be sent.
}

func (l *lease) awaitWindow(ctx context.Context) error {
	for {
		l.mu.Lock()
		if l.inputUnits() < inputWindow {
			l.mu.Unlock()
			return nil
		}
		taken := make(chan struct{})
		l.taken = taken
		l.mu.Unlock()
		select {
		case <-taken:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
