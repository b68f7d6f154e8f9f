package sandbox

import (
	"cmp"
	"runtime"

	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	// busyRuns is the load of a share's children at which it gets another, up to one for each processor.
	busyRuns = 8
	// apartChildren is how many children a tenant may have before its confined roots must share them.
	apartChildren = 16
	// fewRuns is how many runs a share can have however full the pool is.
	fewRuns = 4
)

// place gives e a slot in one of t's children, once its share has room for a VM and for the bytes that it starts with.
func (p *Pool) place(t tenant, e *execution, bytes int) error {
	l := &e.lease
	l.share, l.place = e.run.share(), scriptBytes+bytes
	if e.run.worker != nil {
		l.place = instanceBytes + bytes/4 // Its source is dropped once it is compiled.
	}
	if err := p.awaitPlace(t, e); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	c, err := p.choose(t, l.share)
	if err != nil {
		p.vacate(e)
		return err
	}
	l.use()
	c.assign(e)
	return nil
}

func (r *Run) share() fair.Share { return fair.Share{Project: r.script.Project, Root: r.script.Root} }

func (p *Pool) awaitPlace(t tenant, e *execution) error {
	l := &e.lease
	if p.memory.tryOccupy(l.share, l.place) {
		return nil
	}
	defer e.run.Pause()()
	for !p.lend(t, l) {
		stop := p.reclaiming(l.share)
		err := p.memory.occupy(e.ctx, l.share, l.place)
		stop()
		if e.ctx.Err() != nil && err != nil {
			return causeOf(e.ctx)
		}
		if err == nil || !e.run.script.Patient {
			return err
		}
		_ = wait.For(e.ctx, p.limits.MemoryWait/10) // The gate refuses at once if too many wait.
	}
	return nil
}

// lend gives a place from outside the gates to a share that has few runs, so that no load keeps a project, a neighbour or
// an owner from running a script.
func (p *Pool) lend(t tenant, l *lease) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	runs := 0
	for _, c := range p.tenants[t] {
		runs += c.roots[l.share.Root]
	}
	if runs >= fewRuns || p.lent[t] >= 2*fewRuns || l.place > 2*scriptBytes {
		return false
	}
	p.lent[t]++
	l.lent = true
	return true
}

// vacate gives back an execution's place. The caller holds the pool's mutex.
func (p *Pool) vacate(e *execution) {
	if l := &e.lease; !l.lent {
		p.memory.vacate(l.share, l.place)
		return
	}
	t := tenant{e.run.script.Project, e.run.script.Class}
	if p.lent[t]--; p.lent[t] == 0 {
		delete(p.lent, t)
	}
}

// choose returns the child for a share's next run. A share has children of its own as far as there is room for them, so
// that a script which cannot be stopped, or a crash, costs no other share anything.
func (p *Pool) choose(t tenant, share fair.Share) (*child, error) {
	if p.ctx.Err() != nil {
		return nil, causeOf(p.ctx)
	}
	// The first child that is not busy keeps a light load in one process, and lets the others retire.
	var own, idle, others *child
	owned := 0
	for _, c := range p.tenants[t] {
		switch {
		case c.hung > 0 || len(c.slots) >= p.limits.ChildRuns:
		case len(c.slots) == 0:
			idle = cmp.Or(idle, c)
		case c.roots[share.Root] > 0:
			owned++
			if own == nil || len(own.slots) >= busyRuns && len(c.slots) < len(own.slots) {
				own = c
			}
		case others == nil || len(c.slots) < len(others.slots):
			others = c
		}
	}
	if own != nil && (len(own.slots) < busyRuns || owned >= runtime.GOMAXPROCS(0)) {
		return own, nil
	}
	if idle != nil {
		return idle, nil
	}
	fallback := cmp.Or(own, others)
	if fallback == nil {
		if p.children >= p.limits.Children && !p.evict() {
			return nil, errs.LimitExceeded.Errorf("all %d sandbox processes are in use; try again when some scripts have ended", p.children)
		}
		return p.addChild(t)
	}
	if p.children < p.limits.Children/processPart && (own != nil || len(p.tenants[t]) < apartChildren) {
		if c, err := p.addChild(t); err == nil {
			return c, nil
		}
	}
	return fallback, nil
}

func (p *Pool) addChild(t tenant) (c *child, err error) {
	if len(p.spare) > 0 {
		c, p.spare = p.spare[0], p.spare[1:]
	} else if c, err = p.startChild(); err != nil {
		return nil, err
	}
	if p.warm {
		go p.refill()
	}
	c.tenant = &t
	p.tenants[t] = append(p.tenants[t], c)
	p.children++
	return c, nil
}
