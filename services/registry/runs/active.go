package runs

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/tree"
)

// maxHeld is how many of one project's scripts may wait for a person.
const maxHeld = 256

var errStopping error = errs.Unavailable.Errorf("the server is stopping, and the script was not started; try again")

// Active is the set of scripts that are running on a replica. It shares the sandbox among projects.
type Active struct {
	seats   *fair.Gate
	removed wait.Bell

	mu       sync.Mutex
	runs     map[string]*run
	held     map[string]int // by project, the runs that wait for a person
	draining bool
}

func newActive() *Active {
	return &Active{
		seats: &fair.Gate{What: "the scripts that are running", Total: 4096, PerKey: 1024, MaxWait: 5 * time.Second},
		runs:  map[string]*run{}, held: map[string]int{},
	}
}

// add waits for a seat, and refuses a run whose id is running already.
func (a *Active) add(r *run) (err error) {
	project := r.node.Scope().GetProject()
	if err := a.seats.Enter(r.ctx, project, 1); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.draining:
		err = errStopping
	case a.runs[r.id] != nil:
		err = errs.Conflict.Errorf("the run %s has started already", r.id)
	default:
		a.runs[r.id] = r
		return nil
	}
	a.seats.Leave(project, 1)
	return err
}

func (a *Active) remove(r *run) {
	a.mu.Lock()
	delete(a.runs, r.id)
	a.mu.Unlock()
	a.seats.Leave(r.node.Scope().GetProject(), 1)
	a.removed.Ring()
}

// find returns the run with an id in a context, if the grant may see it, and the approvals that it waits for.
func (a *Active) find(n *tree.Node, id string, grant *itxv1.Grant) (_ *run, approvals []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r := a.runs[id]; r != nil && r.node.ID() == n.ID() && auth.Overrules(grant, r.caller.GetGrant()) {
		return r, slices.Clone(r.approvals)
	}
	return nil, nil
}

func (a *Active) within(context string) (runs []*run) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, r := range a.runs {
		if r.node.Within(context) {
			runs = append(runs, r)
		}
	}
	return runs
}

// AnyWithin reports whether a script is running at or below a context.
func (a *Active) AnyWithin(context string) bool { return len(a.within(context)) > 0 }

// StopWithin cancels the scripts at or below a context that was deleted.
func (a *Active) StopWithin(context string) {
	for _, r := range a.within(context) {
		r.cancel(errs.NotFound.Errorf("the script's context was deleted"))
	}
}

// hold notes that a run waits for an approval, and stops its clock with pause.
func (a *Active) hold(r *run, approvalID string, pause func() (resume func())) (resume func(), err error) {
	project := r.node.Scope().GetProject()
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(r.approvals) == 0 {
		if a.held[project] >= maxHeld {
			return nil, errs.LimitExceeded.Errorf("%d scripts of this project wait for a person, which is the limit; the approval %s stands, and approvals.get has its outcome",
				maxHeld, approvalID).With("approvalId", approvalID)
		}
		a.held[project]++
	}
	r.approvals = append(r.approvals, approvalID)
	select {
	case r.held <- struct{}{}:
	default:
	}
	unpause := pause()
	return func() {
		unpause()
		a.mu.Lock()
		defer a.mu.Unlock()
		i := slices.Index(r.approvals, approvalID)
		r.approvals = slices.Delete(r.approvals, i, i+1)
		if len(r.approvals) == 0 {
			a.held[project]--
		}
		if a.held[project] == 0 {
			delete(a.held, project)
		}
	}, nil
}

// Drain refuses new runs, waits for the others until ctx ends, and interrupts those that are left.
// It returns once they have all settled.
func (a *Active) Drain(ctx context.Context) {
	for deadline := ctx.Done(); ; {
		removed := a.removed.Next()
		a.mu.Lock()
		a.draining = true
		left := len(a.runs)
		if ctx.Err() != nil {
			deadline = nil
			for _, r := range a.runs {
				r.cancel(interruption(r.approvals))
			}
		}
		a.mu.Unlock()
		if left == 0 {
			return
		}
		select {
		case <-removed:
		case <-deadline:
		}
	}
}

// interruption is the error of a run whose server stopped before it ended.
func interruption(approvals []string) *errs.Error {
	err := errs.Unavailable.Errorf("the script was interrupted because its server stopped; it may have run, in whole or in part").Because(errs.Interrupted)
	if len(approvals) == 0 {
		return err
	}
	err.Message += fmt.Sprintf(", and the approval %s that it waited for still stands", approvals[0])
	return err.With("approvalId", approvals[0])
}
