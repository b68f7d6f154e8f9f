package agents

import (
	"context"
	"errors"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wait"
)

// revive takes over an agent that had work in progress.
func (s *Service) revive(ctx context.Context, _ *shard.Tenure, work *streamsv1.Due) error {
	a, err := s.load(ctx, work.GetNamespace(), work.GetSubject())
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.awake {
		a.wake()
	}
	return nil
}

// wake starts the agent's workers, which run until it rests or is deleted, or the tenure ends. The caller holds the mutex.
func (a *agent) wake() {
	a.awake = true
	ctx, stop := wait.Either(a.fold.Tenure().Context(), a.life)
	a.background.Go(func() {
		defer stop()
		a.work(ctx, a.step)
	})
	if a.birth().GetChannel() != "" {
		a.background.Go(func() { a.work(ctx, a.deliver) })
		a.background.Go(func() { a.work(ctx, (&presenter{agent: a}).present) })
	}
}

// errRested ends a worker.
var errRested = errors.New("the agent has nothing to do")

// work takes step after step, each from the state as it then is. A step that fails has journaled nothing,
// and is tried again.
func (a *agent) work(ctx context.Context, step func(context.Context, *agentsv1.AgentState) error) {
	delays := wait.Backoff(50*time.Millisecond, 5*time.Second)
	for failures := 0; ctx.Err() == nil; {
		err := step(ctx, a.state())
		if errors.Is(err, errDeleted) {
			err = a.rest(ctx, func(*agentsv1.AgentState) bool { return true })
		}
		switch {
		case err == nil:
			failures = 0
			delays.Reset()
		case errors.Is(err, errRested), wait.For(ctx, delays.NextBackOff()) != nil:
			return
		default:
			if failures++; failures%16 == 8 {
				a.config.Log.Warn("an agent's step keeps failing", "project", a.project, "agent", a.path, "error", err)
			}
		}
	}
}

// rest takes the agent off the due index, and returns errRested, if may allows it.
func (a *agent) rest(ctx context.Context, may func(*agentsv1.AgentState) bool) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.life.Err() != nil {
		return errRested // The place in the index may be a later agent's.
	}
	if !may(a.state()) {
		return nil
	}
	if err := a.fold.Note(ctx, &streamsv1.CommitRequest{Done: a.due()}); err != nil {
		return err
	}
	a.awake = false
	return errRested
}
