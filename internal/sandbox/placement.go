package sandbox

import (
	"cmp"
	"runtime"
	"slices"

	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	// busyRuns is the load of a share's children at which it gets another, up to one for each processor.
	busyRuns = 8
	// apartChildren is how many children a tenant may have before its confined roots must share them.
	apartChildren = 16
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
		p.memory.vacate(l.share, l.place)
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
	for !p.seizeFirst(t, l) {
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

// seizeFirst gives a place to a tenant that has no run, so that no load keeps a project or its owner from running one
// script. The number of children bounds what that can take.
func (p *Pool) seizeFirst(t tenant, l *lease) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.seized[t] || slices.ContainsFunc(p.tenants[t], func(c *child) bool { return !c.idle() }) {
		return false
	}
	p.seized[t] = true
	p.memory.seize(l.share, l.place)
	return true
}

// choose returns the child for a share's next run. A share has children of its own as far as there is room for them, so
// that a script which cannot be stopped, or a crash, costs no other share anything.
func (p *Pool) choose(t tenant, share fair.Share) (*child, error) {
	delete(p.seized, t)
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
		if idle.payer != share {
			p.memory.seize(share, processBytes)
			p.memory.vacate(idle.payer, processBytes)
			idle.payer = share
		}
		return idle, nil
	}
	fallback := cmp.Or(own, others)
	if fallback == nil {
		if p.children >= p.limits.Children && !p.evict() {
			return nil, errs.LimitExceeded.Errorf("all %d sandbox processes are in use; try again when some scripts have ended", p.children)
		}
		p.memory.seize(share, processBytes)
		return p.addChild(t, share)
	}
	// Half of the children are kept for tenants that have none.
	if p.children < p.limits.Children/2 && (own != nil || len(p.tenants[t]) < apartChildren) && p.memory.tryOccupy(share, processBytes) {
		if c, err := p.addChild(t, share); err == nil {
			return c, nil
		}
	}
	return fallback, nil
}

// addChild gives t a child, for which payer has taken a place.
func (p *Pool) addChild(t tenant, payer fair.Share) (c *child, err error) {
	if len(p.spare) > 0 {
		c, p.spare = p.spare[0], p.spare[1:]
	} else if c, err = p.startChild(); err != nil {
		p.memory.vacate(payer, processBytes)
		return nil, err
	}
	if p.warm {
		go p.refill()
	}
	c.tenant, c.payer = &t, payer
	p.tenants[t] = append(p.tenants[t], c)
	p.children++
	return c, nil
}
