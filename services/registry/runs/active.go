package runs

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/runs/ledger"
	"github.com/itx/itx/services/registry/runs/waker"
)

// maxHeld is how many of one project's scripts may wait for a person in memory, because they cannot leave it.
const maxHeld = 256

var errStopping error = errs.Unavailable.Errorf("the server is stopping, and the script was not started; try again")

// Active is the set of scripts that have a VM on a replica. It shares the sandbox among projects and confined roots.
type Active struct {
	seats *fair.Gate
	// freed is called when a seat has been given back.
	freed   func()
	removed wait.Bell
	// drained ends once a replica that is stopping has no runs left.
	drained  context.Context
	endDrain context.CancelFunc

	mu       sync.Mutex
	seated   int
	runs     map[string]*run
	held     map[string]map[*run]int // by project, the runs that cannot leave memory, and how many approvals each waits for
	draining bool
}

func newActive() *Active {
	a := &Active{
		seats: &fair.Gate{What: "the scripts that are running", Total: 4096, PerKey: 1024, MaxWait: 5 * time.Second},
		runs:  map[string]*run{}, held: map[string]map[*run]int{},
	}
	a.drained, a.endDrain = context.WithCancel(context.Background()) //nolint:gosec // Drain calls it.
	return a
}

func shareOf(record *registryv1.RunRecord) fair.Share {
	return fair.ShareOf(ledger.ProjectOf(record), record.GetCaller().GetGrant())
}

var errNoSeat error = errs.LimitExceeded.Errorf("no seat is free")

// sit takes a seat for a VM. It is the one place where a run is admitted. With a nil ctx, it does not wait.
func (a *Active) sit(ctx context.Context, share fair.Share) error {
	if ctx == nil && !a.seats.TryEnterShare(share, 1) {
		return errNoSeat
	}
	if ctx != nil {
		if err := a.seats.EnterShare(ctx, share, 1); err != nil {
			return err
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.draining {
		a.seats.LeaveShare(share, 1)
		return errStopping
	}
	a.seated++
	return nil
}

// rise gives a seat back.
func (a *Active) rise(share fair.Share) {
	a.mu.Lock()
	a.seated--
	a.mu.Unlock()
	a.seats.LeaveShare(share, 1)
	a.removed.Ring()
	a.freed()
}

// add lists a run that has a seat.
func (a *Active) add(r *run) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.runs[r.id] = r
	if a.draining {
		a.removed.Ring()
	}
}

func (a *Active) remove(r *run) {
	a.mu.Lock()
	delete(a.runs, r.id)
	a.mu.Unlock()
	a.rise(shareOf(r.record))
}

// get returns a project's run, or nil.
func (a *Active) get(project, id string) *run {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r := a.runs[id]; r != nil && r.project() == project {
		return r
	}
	return nil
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

var errContextDeleted = errs.NotFound.Errorf("the script's context was deleted")

// StopWithin cancels the scripts at or below a context that was deleted.
func (a *Active) StopWithin(context string) {
	for _, r := range a.within(context) {
		r.cancel(stopped{errContextDeleted})
	}
}

// hold counts a run that keeps its seat while it waits for an approval, until release is called.
func (a *Active) hold(r *run, approvalID string) (release func(), err error) {
	project := r.project()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.held[project][r] == 0 && len(a.held[project]) >= maxHeld {
		return nil, errs.LimitExceeded.Errorf("%d scripts of this project that cannot be resumed wait for a person, which is the limit; the approval %s stands, and approvals.get has its outcome",
			maxHeld, approvalID).With("approvalId", approvalID)
	}
	if a.held[project] == nil {
		a.held[project] = map[*run]int{}
	}
	a.held[project][r]++
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.held[project][r]--; a.held[project][r] == 0 {
			delete(a.held[project], r)
		}
		if len(a.held[project]) == 0 {
			delete(a.held, project)
		}
	}, nil
}

// Drain refuses new runs, and leaves the durable ones to the next holder. It waits for the calls in flight and for the
// other runs until ctx ends, and then cuts them off. It returns once all is stored.
func (a *Active) Drain(ctx context.Context) {
	defer a.endDrain()
	told := map[*run]bool{}
	for deadline := ctx.Done(); ; {
		removed := a.removed.Next()
		a.mu.Lock()
		a.draining = true
		seated, runs := a.seated, slices.Collect(maps.Values(a.runs))
		a.mu.Unlock()
		if seated == 0 {
			return
		}
		if ctx.Err() != nil {
			deadline = nil
		}
		for _, r := range runs {
			if deadline == nil && ctx.Err() != nil {
				r.cutOff()
			} else if !told[r] {
				told[r] = true
				go r.handOver()
			}
		}
		select {
		case <-removed:
		case <-deadline:
		}
	}
}

// cutOff ends a run's VM because its server is stopping.
func (r *run) cutOff() {
	if waits, _ := r.recorder.status(); !r.durable || r.recorder.stay() {
		r.cancel(interruption(waits))
	} else {
		r.abandon()
	}
}

// interruption is the error of a run that was cut off, and cannot be resumed.
func interruption(waits []*registryv1.RunWait) *errs.Error {
	err := errs.Unavailable.Errorf("the script was interrupted because its server stopped; it may have run, in whole or in part").Because(errs.Interrupted)
	if len(waits) == 0 || waits[0].GetKind() != waker.Approval {
		return err
	}
	err.Message += fmt.Sprintf(", and the approval %s that it waited for still stands", waits[0].GetId())
	return err.With("approvalId", waits[0].GetId())
}
