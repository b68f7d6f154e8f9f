package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/wire/errs"
)

// A child is a process that runs one tenant's scripts. The pool's mutex guards its fields, and is held
// by the callers of its methods unless they say otherwise.
type child struct {
	*process
	pool   *Pool
	tenant *tenant        // nil until its first run
	roots  map[string]int // how many slots each confined root has

	lastRun   uint64
	slots     map[uint64]*slot // by run id; a child knows no other child's ids
	hung      int              // slots whose runs cannot be stopped; while there are any, the child takes no new run
	drain     *time.Timer      // set while hung > 0
	idleSince time.Time
	retired   error // why it was taken out of service
}

// A slot is a run's place in a child, from its Start frame until the child says that it is Done,
// which may be after the run has ended.
type slot struct {
	execution *execution
	overdue   *time.Timer // set once the run has been told to stop
	hung      bool
}

func (p *Pool) startChild() (*child, error) {
	config := p.limits.forRunner()
	proc, err := spawn(runnerRole, config, config.MaxFrame())
	if err != nil {
		return nil, startError(p.logger, err)
	}
	c := &child{process: proc, pool: p, slots: map[uint64]*slot{}}
	p.readers.Go(c.serve)
	return c, nil
}

func (c *child) idle() bool { return c.tenant != nil && len(c.slots) == 0 }

func (c *child) evictable() bool {
	for _, s := range c.slots {
		if !s.execution.evictable() {
			return false
		}
	}
	return c.tenant != nil
}

func (c *child) assign(e *execution) {
	c.lastRun++
	e.child, e.id = c, c.lastRun
	c.slots[e.id] = &slot{execution: e}
	if c.roots == nil {
		c.roots = map[string]int{}
	}
	c.roots[e.lease.share.Root]++
}

// retire takes c out of service and kills it. Its runs fail with reason.
func (c *child) retire(reason error) {
	if c.retired != nil {
		return
	}
	c.retired = reason
	c.pool.remove(c)
	c.kill()
}

// serve reads c's frames until it ends or breaks the protocol. It takes the pool's mutex.
func (c *child) serve() {
	var err error
	for err == nil {
		var f frame.Frame
		if f, err = c.read(); err == nil {
			err = c.receive(f)
		}
	}

	c.pool.mu.Lock()
	retired := c.retired
	c.retire(errs.Unavailable.Errorf("the script was interrupted because its sandbox process ended; the server's log has the cause"))
	slots := c.slots
	c.slots = nil
	for _, s := range slots {
		s.execution.release()
	}
	owner := *cmp.Or(c.tenant, &tenant{})
	if c.drain != nil {
		c.drain.Stop()
	}
	c.pool.mu.Unlock()

	state, log := c.reap(), c.pool.logger.With("project", owner.project, "class", owner.class, "runs", len(slots))
	switch {
	case retired == nil:
		log.Error("a sandbox process ended", "why", c.whyEnded(err), "state", state)
	case errors.Is(retired, errHung):
		log.Warn("a sandbox process was ended", "why", "a script in it was out of time and could not be stopped")
	}
	for _, s := range slots {
		s.execution.cancel(processEnded{c.retired})
	}
}

// processEnded is the cause of the end of an execution whose process ended under it.
type processEnded struct{ error }

func (p processEnded) Unwrap() error { return p.error }

// receive returns an error only if f breaks the protocol. It takes the pool's mutex.
func (c *child) receive(f frame.Frame) error {
	c.pool.mu.Lock()
	s := c.slots[f.Run]
	switch {
	case s == nil:
	case f.Kind == frame.Hung:
		c.markHung(s)
	case f.Kind == frame.Done:
		c.vacate(f.Run, s)
	}
	c.pool.mu.Unlock()
	if s == nil {
		return fmt.Errorf("%w: the child has no run %d", frame.ErrMalformed, f.Run)
	}
	if f.Kind == frame.Need {
		return s.execution.serveNeed(f)
	}
	return s.execution.receive(f)
}

// stop ends a run in the child, if it is still there. It takes the pool's mutex.
func (c *child) stop(id uint64) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	s := c.slots[id]
	if s == nil {
		return
	}
	c.Post(frame.Frame{Kind: frame.Stop, Run: id})
	s.overdue = time.AfterFunc(stopGrace, func() {
		c.pool.mu.Lock()
		defer c.pool.mu.Unlock()
		if c.slots[id] == s {
			c.markHung(s)
		}
	})
}

// markHung starts to drain c. It returns to service if its hung runs come to an end first.
func (c *child) markHung(s *slot) {
	if s.hung {
		return
	}
	s.hung = true
	c.hung++
	if c.hung == 1 {
		c.drain = time.AfterFunc(drainTime, func() {
			c.pool.mu.Lock()
			defer c.pool.mu.Unlock()
			switch {
			case c.hung == 0 || c.retired != nil:
			case c.hasBystander():
				c.drain.Reset(drainTime)
			default:
				c.retireHung()
			}
		})
	}
	c.retireIfDrained()
}

// hasBystander reports whether a confined root that has no hung run has work under way in c.
func (c *child) hasBystander() bool {
	hung := map[fair.Share]bool{}
	for _, s := range c.slots {
		hung[s.execution.lease.share] = hung[s.execution.lease.share] || s.hung
	}
	for _, s := range c.slots {
		if !hung[s.execution.lease.share] && !s.execution.evictable() {
			return true
		}
	}
	return false
}

func (c *child) vacate(id uint64, s *slot) {
	delete(c.slots, id)
	l := &s.execution.lease
	s.execution.release()
	if c.roots[l.share.Root]--; c.roots[l.share.Root] == 0 {
		delete(c.roots, l.share.Root)
	}
	if s.overdue != nil {
		s.overdue.Stop()
	}
	if s.hung {
		c.hung--
		if c.hung == 0 {
			c.drain.Stop()
		}
	}
	if len(c.slots) == 0 {
		c.idleSince = time.Now()
	}
	c.retireIfDrained()
}

func (c *child) retireIfDrained() {
	if c.hung > 0 && c.hung == len(c.slots) {
		c.retireHung()
	}
}

var errHung = errs.Unavailable.Errorf("the script was interrupted because another in its sandbox process could not be stopped")

func (c *child) retireHung() { c.retire(errHung) }
