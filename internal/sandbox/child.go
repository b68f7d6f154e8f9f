package sandbox

import (
	"fmt"
	"time"

	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/wire/errs"
)

// A child is a process that runs one tenant's scripts. The pool's mutex guards its fields, and is held
// by the callers of its methods unless they say otherwise.
type child struct {
	*process
	pool   *Pool
	tenant *tenant // nil while it is blank

	lastRun   uint64
	seats     map[uint64]*seat // by run id; a child knows no other child's ids
	hung      int              // of the seats; while there are any, the child takes no new run
	drain     *time.Timer      // set while hung > 0
	idleSince time.Time
	retired   error // why it was taken out of service
}

// A seat is a run's place in a child, from its Start frame until the child says that it is Done,
// which may be after the run has ended.
type seat struct {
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
	c := &child{process: proc, pool: p, seats: map[uint64]*seat{}}
	p.readers.Go(c.serve)
	return c, nil
}

func (c *child) idle() bool { return c.tenant != nil && len(c.seats) == 0 }

func (c *child) resting() bool {
	for _, s := range c.seats {
		if !s.execution.resting() {
			return false
		}
	}
	return c.tenant != nil
}

func (c *child) seat(e *execution) {
	c.lastRun++
	e.child, e.id = c, c.lastRun
	c.seats[e.id] = &seat{execution: e}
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
	expected := c.retired != nil
	c.retire(errs.Unavailable.Errorf("the script was interrupted because its sandbox process ended; the server's log has the cause"))
	seats := c.seats
	c.seats = nil
	if c.drain != nil {
		c.drain.Stop()
	}
	c.pool.mu.Unlock()

	if state := c.reap(); !expected {
		c.pool.logger.Error("a sandbox process ended", "error", err, "state", state, "runs", len(seats))
	}
	for _, s := range seats {
		s.execution.cancel(c.retired)
	}
}

// receive returns an error only if f shows that the child is not running our code. It takes the pool's mutex.
func (c *child) receive(f frame.Frame) error {
	c.pool.mu.Lock()
	s := c.seats[f.Run]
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
	return s.execution.receive(f)
}

// stop ends a run in the child, if it is still there. It takes the pool's mutex.
func (c *child) stop(id uint64) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	s := c.seats[id]
	if s == nil {
		return
	}
	c.Post(frame.Frame{Kind: frame.Stop, Run: id})
	s.overdue = time.AfterFunc(stopGrace, func() {
		c.pool.mu.Lock()
		defer c.pool.mu.Unlock()
		if c.seats[id] == s {
			c.markHung(s)
		}
	})
}

// markHung starts to drain c. It returns to service if its hung runs come to an end first.
func (c *child) markHung(s *seat) {
	if s.hung {
		return
	}
	s.hung = true
	if c.hung++; c.hung == 1 {
		c.drain = time.AfterFunc(drainTime, func() {
			c.pool.mu.Lock()
			defer c.pool.mu.Unlock()
			if c.hung > 0 {
				c.retireHung()
			}
		})
	}
	c.retireIfDrained()
}

func (c *child) vacate(id uint64, s *seat) {
	delete(c.seats, id)
	if s.overdue != nil {
		s.overdue.Stop()
	}
	if s.hung {
		if c.hung--; c.hung == 0 {
			c.drain.Stop()
		}
	}
	if len(c.seats) == 0 {
		c.idleSince = time.Now()
	}
	c.retireIfDrained()
}

func (c *child) retireIfDrained() {
	if c.hung > 0 && c.hung == len(c.seats) {
		c.retireHung()
	}
}

func (c *child) retireHung() {
	c.retire(errs.Unavailable.Errorf("the script was interrupted because another in its sandbox process could not be stopped"))
}
