package registry

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/itx/itx/internal/cluster/fair"

	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
)

// maxHeldRuns is how many of one project's scripts may wait for a person.
const maxHeldRuns = 256

// newSeats returns the gate that shares the sandbox among projects.
func newSeats() *fair.Gate {
	return &fair.Gate{What: "the scripts that are running", Total: 4096, PerKey: 1024, Patience: 5 * time.Second}
}

// A runSet has the scripts that are running on a replica.
type runSet struct {
	mu   sync.Mutex
	runs map[*run]struct{}
	// held counts the runs that wait for a person, by project.
	held     map[string]int
	draining bool
	emptier  wait.Bell
	once     map[string]*onceRun
}

var errStopping error = errs.Unavailable.Errorf("the server is stopping, and the script was not started; try again")

func (s *runSet) add(r *run) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining {
		return errStopping
	}
	if s.runs == nil {
		s.runs, s.held = map[*run]struct{}{}, map[string]int{}
	}
	s.runs[r] = struct{}{}
	return nil
}

func (s *runSet) remove(r *run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.runs, r)
	s.emptier.Ring()
}

func tally(byProject map[string]int, r *run, n int) {
	project := r.node.scope.GetProject()
	if byProject[project] += n; byProject[project] == 0 {
		delete(byProject, project)
	}
}

// within returns the runs at or below a context.
func (s *runSet) within(context string) (runs []*run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for r := range s.runs {
		if r.node.within(context) {
			runs = append(runs, r)
		}
	}
	return runs
}

// hold notes that a run waits for an approval, and stops its clock.
func (s *runSet) hold(r *run, approvalID string, pause func() (resume func())) (resume func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(r.approvals) == 0 {
		if s.held[r.node.scope.GetProject()] >= maxHeldRuns {
			return nil, errs.LimitExceeded.Errorf("%d scripts of this project wait for a person, which is the limit; the approval %s stands, and approvals.get has its outcome",
				maxHeldRuns, approvalID).With("approvalId", approvalID)
		}
		tally(s.held, r, 1)
	}
	r.approvals = append(r.approvals, approvalID)
	unpause := pause()
	return func() {
		unpause()
		s.mu.Lock()
		defer s.mu.Unlock()
		i := slices.Index(r.approvals, approvalID)
		if r.approvals = slices.Delete(r.approvals, i, i+1); len(r.approvals) == 0 {
			tally(s.held, r, -1)
		}
	}, nil
}

// drain refuses new runs, waits for the others until ctx ends, and interrupts those that are left.
// It returns once they have all settled.
func (s *runSet) drain(ctx context.Context) {
	for patience := ctx.Done(); ; {
		emptier := s.emptier.Next()
		s.mu.Lock()
		s.draining = true
		left := len(s.runs)
		if ctx.Err() != nil {
			patience = nil
			for r := range s.runs {
				r.cancel(interruption(r.approvals))
			}
		}
		s.mu.Unlock()
		if left == 0 {
			return
		}
		select {
		case <-emptier:
		case <-patience:
		}
	}
}

// interruption is the error of a run that its server could not see to the end.
func interruption(approvals []string) *errs.Error {
	err := errs.Unavailable.Errorf("the script was interrupted because its server stopped; it may have run, in whole or in part").Because("interrupted")
	if len(approvals) == 0 {
		return err
	}
	err.Message += fmt.Sprintf(", and the approval %s that it waited for still stands", approvals[0])
	return err.With("approvalId", approvals[0])
}
