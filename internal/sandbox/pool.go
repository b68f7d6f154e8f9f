package sandbox

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/itx/itx/internal/cluster/budget"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/wire/errs"
)

const spareChildren = 2

// A Pool runs scripts in child processes, which it starts when they are needed and retires when idle.
type Pool struct {
	limits    Limits
	logger    *slog.Logger
	compilers *compilers
	memory    *memory
	cores     *fair.Turns
	results   *budget.Results
	ctx       context.Context // ends when the pool closes
	cancel    context.CancelCauseFunc
	closeOnce sync.Once
	readers   sync.WaitGroup // one for each child that has not been reaped

	mu       sync.Mutex // also guards the children's bookkeeping
	tenants  map[tenant][]*child
	lent     map[tenant]int // the places that each has from [Pool.lend]
	spare    []*child
	children int // in tenants
	runs     int
	warm     bool
	sweeper  *time.Timer // set while there is a child that may become idle
}

// A tenant is whose code a child runs. The child's first run fixes it.
type tenant struct {
	project string
	class   Class
}

// NewPool returns a pool. It starts no process.
func NewPool(config Config) *Pool {
	p := &Pool{limits: config.Limits.withDefaults(), logger: cmp.Or(config.Logger, slog.Default()), tenants: map[tenant][]*child{}, lent: map[tenant]int{}}
	p.memory, p.cores, p.results = newMemory(p.limits), fair.NewTurns(runtime.GOMAXPROCS(0)), config.Results
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	p.compilers = newCompilers(p.ctx, p.limits, p.logger)
	return p
}

// Warm starts a compiler and a few spare children, and keeps that many ready from now on, so that a
// project's first script does not wait for a process. A failure is only logged: the first run tries again.
func (p *Pool) Warm() {
	p.mu.Lock()
	p.warm = true
	p.mu.Unlock()
	p.refill()
	if compiler, err := p.compilers.take(); err == nil {
		p.compilers.put(compiler)
	}
}

func (p *Pool) refill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.warm && p.ctx.Err() == nil && len(p.spare) < spareChildren {
		c, err := p.startChild()
		if err != nil {
			return
		}
		p.spare = append(p.spare, c)
	}
}

// Close fails the runs under way with UNAVAILABLE, and returns when every child has ended.
func (p *Pool) Close() {
	p.closeOnce.Do(func() {
		p.cancel(errs.Unavailable.Errorf("the script was interrupted because the server is shutting down"))
		p.mu.Lock()
		for _, c := range p.allChildren() {
			c.retire(causeOf(p.ctx))
		}
		if p.sweeper != nil {
			p.sweeper.Stop()
		}
		p.mu.Unlock()
		p.compilers.close()
		p.readers.Wait()
	})
}

func (p *Pool) allChildren() []*child {
	all := slices.Clone(p.spare)
	for _, children := range p.tenants {
		all = append(all, children...)
	}
	return all
}

// admit counts a run until leave is called.
func (p *Pool) admit() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.runs >= p.limits.Runs {
		return errs.LimitExceeded.Errorf("%d scripts are running, which is the limit; try again when some have ended", p.runs)
	}
	p.runs++
	return nil
}

func (p *Pool) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.runs--
	p.scheduleSweep()
}

// evict retires the child that has been idle longest, or else one that has only stored code with no call in flight.
func (p *Pool) evict() bool {
	var oldest *child
	all := p.allChildren()
	for _, c := range all {
		if c.idle() && (oldest == nil || c.idleSince.Before(oldest.idleSince)) {
			oldest = c
		}
	}
	if oldest == nil {
		if i := slices.IndexFunc(all, (*child).evictable); i >= 0 {
			oldest = all[i]
		}
	}
	if oldest != nil {
		oldest.retire(errIdle)
	}
	return oldest != nil
}

var errIdle = errs.Unavailable.Errorf("the code was unloaded to make room; try again")

// remove takes c out of service.
func (p *Pool) remove(c *child) {
	is := func(other *child) bool { return other == c }
	if c.tenant == nil {
		p.spare = slices.DeleteFunc(p.spare, is)
		return
	}
	p.children--
	p.tenants[*c.tenant] = slices.DeleteFunc(p.tenants[*c.tenant], is)
	if len(p.tenants[*c.tenant]) == 0 {
		delete(p.tenants, *c.tenant)
	}
}

func (p *Pool) scheduleSweep() {
	if p.sweeper == nil && p.ctx.Err() == nil {
		p.sweeper = time.AfterFunc(p.limits.Idle/2, p.sweep)
	}
}

func (p *Pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := time.Now().Add(-p.limits.Idle)
	for _, c := range p.allChildren() {
		if c.idle() && c.idleSince.Before(before) {
			c.retire(errIdle)
		}
	}
	keep := 0
	if p.warm {
		keep = 1
	}
	p.sweeper = nil
	if p.compilers.retire(before, keep) > keep || p.children > 0 {
		p.scheduleSweep()
	}
}

// startError logs why a child could not start, and returns what a caller may see of it.
func startError(logger *slog.Logger, err error) error {
	logger.Error("a sandbox process could not start", "error", err)
	return errs.Unavailable.Errorf("the sandbox could not start; the server's log has the cause")
}

// causeOf returns why ctx ended, as an *errs.Error.
func causeOf(ctx context.Context) error {
	if err, ok := errors.AsType[*errs.Error](context.Cause(ctx)); ok {
		return err
	}
	return errs.From(ctx.Err())
}
