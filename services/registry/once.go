package registry

import (
	"context"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// pollOnce is how often the journal is read for the end of a run that began on another replica, or before a crash.
const pollOnce = 100 * time.Millisecond

var errStopped error = errs.Unavailable.Errorf("the script was stopped; it may have run, in whole or in part").Because("interrupted")

// A onceRun is what all who ask for one run on this replica wait for.
type onceRun struct {
	stop    context.CancelCauseFunc
	ended   chan struct{}
	outcome *registryv1.GetRunResponse
	err     error
}

// runOnce returns how a run ended, or nil if it was stopped before it began.
func (s *Service) runOnce(ctx context.Context, request *registryv1.RunOnceRequest) (*registryv1.GetRunResponse, error) {
	n, err := s.existing(ctx, request.GetContext())
	if err != nil {
		return nil, err
	}
	id := request.GetExecutionId()
	s.runs.mu.Lock()
	once := s.runs.once[id]
	if once == nil {
		running, stop := context.WithCancelCause(s.ctx)
		once = &onceRun{stop: stop, ended: make(chan struct{})}
		put(&s.runs.once, id, once)
		go func() {
			defer close(once.ended)
			defer stop(nil)
			once.outcome, once.err = s.seeThrough(running, n, request)
			s.runs.mu.Lock()
			defer s.runs.mu.Unlock()
			delete(s.runs.once, id)
		}()
	}
	s.runs.mu.Unlock()
	if request.GetStop() {
		once.stop(errStopped)
	}
	select {
	case <-once.ended:
		return once.outcome, once.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// seeThrough begins a run that the journal does not have, and else waits for the journal to have its end.
func (s *Service) seeThrough(running context.Context, n *node, request *registryv1.RunOnceRequest) (*registryv1.GetRunResponse, error) {
	id := request.GetExecutionId()
	caller := &itxv1.Envelope{Grant: auth.ConfinedTo(n.scope)}
	ctx := auth.With(s.ctx, caller)
	events, err := s.runEvents(ctx, n, id)
	if err != nil {
		return nil, err
	}
	for events[runRequested] != nil {
		outcome, err := s.GetRun(ctx, &registryv1.GetRunRequest{Ref: n.scope.GetContext(), ExecutionId: id})
		if err == nil && outcome.GetState() == "running" {
			err = wait.For(ctx, pollOnce)
		}
		if err != nil || outcome.GetState() != "running" {
			return outcome, err
		}
	}
	if request.GetStop() {
		return nil, nil
	}
	script := &registryv1.RunRequest{Code: request.GetCode(), TimeoutMs: request.GetTimeoutMs()}
	begin, err := requestOf(ctx, n, caller.GetGrant(), id, script)
	if err != nil {
		return nil, err
	}
	// No two attempts have the same event, so a second is a conflict and not a repeat.
	begin.Events = append(begin.Events, runEvent(ctx, runStarted, id, &registryv1.ScriptRunStarted{ExecutionId: id, Attempt: ident.New("")}).GetEvents()...)
	reply, err := s.execute(auth.With(running, caller), &run{id: id, node: n, caller: caller}, script, begin)
	return outcomeOf(id, reply, err)
}
