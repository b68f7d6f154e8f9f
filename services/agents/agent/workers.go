package agent

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wait"
)

// turnWork is the kind of due work that lists an agent as awake, so that the shard's next holder wakes it too.
// Its subject is the agent's path.
const turnWork = "agent-turn"

// A Step does the next thing that a worker has to do in a state, or waits for the state to change. A step that
// fails is tried again, from the state as it then is.
type Step func(ctx context.Context, a *Agent, state *agentsv1.AgentState) error

// errAsleep ends a worker.
var errAsleep = errors.New("the agent has nothing to do")

func (a *Agent) turnDue() *streamsv1.Due {
	return a.Tenure().Due(time.Time{}, turnWork, a.Project, a.Path)
}

// takeOver wakes an agent that is in the due index.
func (s *Set) takeOver(ctx context.Context, _ *shard.Tenure, work *streamsv1.Due) error {
	a, err := s.Load(ctx, work.GetNamespace(), work.GetSubject())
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

// wake starts the agent's workers. They all stop when one of them puts the agent to sleep, when it is deleted, or
// when the tenure ends. The caller holds the mutex.
func (a *Agent) wake() {
	a.awake = true
	ctx, stop := wait.Either(a.Tenure().Context(), a.life)
	for _, step := range a.config.Workers(a) {
		a.config.Background.Go(func() {
			defer stop()
			a.work(ctx, step)
		})
	}
}

func (a *Agent) work(ctx context.Context, step Step) {
	delays := wait.Backoff(50*time.Millisecond, 5*time.Second)
	for failures := 0; ctx.Err() == nil; {
		err := step(ctx, a, a.State())
		if errors.Is(err, errDeleted) {
			err = a.Sleep(ctx, func(*agentsv1.AgentState) bool { return true })
		}
		if err == nil {
			failures = 0
			delays.Reset()
			continue
		}
		if errors.Is(err, errAsleep) || wait.For(ctx, delays.NextBackOff()) != nil {
			return
		}
		failures++
		if failures%16 == 8 {
			a.Warn("an agent's step keeps failing", "error", err)
		}
	}
}

// Sleep takes the agent out of the due index, if its state is idle. A step returns the result, which then stops
// the workers until the agent has work again.
func (a *Agent) Sleep(ctx context.Context, idle func(*agentsv1.AgentState) bool) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.life.Err() != nil {
		return errAsleep // The entry in the index may belong to a later agent at this path.
	}
	if !idle(a.State()) {
		return nil
	}
	if err := a.fold.Note(ctx, &streamsv1.CommitRequest{Done: []*streamsv1.Due{a.turnDue()}}); err != nil {
		return err
	}
	a.awake = false
	return errAsleep
}

const (
	firstRetry = 500 * time.Millisecond
	// LongestRetry is where the wait before another attempt stops doubling.
	LongestRetry = 30 * time.Second
	// longestAsked bounds the wait that a server may ask for.
	longestAsked = 5 * time.Minute
)

// RetryAt returns when to try a model or a channel again after a number of attempts, given the wait that it asked for.
func RetryAt(attempts int32, asked time.Duration) *timestamppb.Timestamp {
	delay := min(firstRetry<<min(attempts-1, 16), LongestRetry)
	delay = max(delay*3/4+rand.N(delay/2), min(asked, longestAsked)) //nolint:gosec // It is only jitter.
	return timestamppb.New(time.Now().Add(delay + time.Millisecond))
}
