package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/spending"
)

const (
	defaultMaxTurns    = 50
	defaultTokenBudget = 10_000_000
	// The reasons for a pause, besides [spending.Reason].
	outOfTurns, outOfTokens = "autonomous-turns", "token-budget"
	// unpauseWork is the kind of due work that lets an agent go on that another's limit has paused. Its subject is the agent's path.
	unpauseWork = "agent-unpause"
)

// notices are what a paused agent says. An end user reads them, so they name no path or setting.
var notices = map[string]string{ //nolint:gosec // They are sentences.
	outOfTurns:              "I have paused, because I have worked for a long time with no word from anyone. Send me a message and I will go on.",
	outOfTokens:             "I have paused, because I have reached my spending limit. I can go on once whoever runs me raises it.",
	string(spending.Reason): "I have paused, because I have reached my spending limit for now. I will go on later, or once whoever runs me raises it.",
}

func tokenBudget(state *agentsv1.AgentState) int64 {
	return cmp.Or(state.GetConfig().GetTokenBudget(), defaultTokenBudget)
}

func overBudget(path string, tokens int64) *agentsv1.Paused {
	return &agentsv1.Paused{Reason: outOfTokens, Agent: path, Message: fmt.Sprintf(
		"%s and the agents that it spawned have too little left of their budget of %d tokens; resume it, or raise its tokenBudget", path, tokens)}
}

// ErrOverBudget returns the error of a request that the token budget of one of a payer's agents cannot afford.
func ErrOverBudget(payer spending.Payer, path string) *errs.Error {
	i := slices.IndexFunc(payer.Caps, func(c spending.Cap) bool { return c.Key == path })
	return errs.LimitExceeded.Errorf("%s", overBudget(path, payer.Caps[i].Tokens).GetMessage()).Because(outOfTokens)
}

// exceeded returns the limit of an agent's that it has reached, or nil. A request that answers a user's message is
// not autonomous, so only the token budget applies to it.
func exceeded(path string, state *agentsv1.AgentState, answersUser bool) *agentsv1.Paused {
	if state.GetSpent().GetTokens() >= tokenBudget(state) {
		return overBudget(path, tokenBudget(state))
	}
	if turns := cmp.Or(state.GetConfig().GetMaxAutonomousTurns(), defaultMaxTurns); !answersUser && state.GetSpent().GetAutonomousTurns() >= turns {
		return &agentsv1.Paused{Reason: outOfTurns, Agent: path, Message: fmt.Sprintf(
			"%s and the agents that it spawned have taken %d turns with no word from outside; send a message, or resume it", path, turns)}
	}
	return nil
}

// pausing returns the commit that pauses an agent and has it say so. It is empty if the agent is already paused.
func pausing(state *agentsv1.AgentState, pause *agentsv1.Paused) *streamsv1.CommitRequest {
	if state.GetPaused() != nil {
		return journal.Commit()
	}
	return journal.Commit(processor.Event(journal.Paused, pause), journal.Say(journal.Notice, notices[pause.GetReason()]), journal.WaitFor(journal.UserInput))
}

func unlessEmpty(commit *streamsv1.CommitRequest) *streamsv1.CommitRequest {
	if len(commit.GetEvents()) == 0 {
		return nil
	}
	return commit
}

// pausingSpawner returns the commit of an agent whose limit pauses one that it spawned.
func pausingSpawner(spawner *agentsv1.AgentState, pause *agentsv1.Paused, spawned string) *streamsv1.CommitRequest {
	commit := pausing(spawner, pause)
	if !slices.Contains(spawner.GetPausedSpawned(), spawned) {
		commit.Events = append(commit.Events, processor.Event(journal.SpawnedPaused, &agentsv1.SpawnedPaused{Agent: spawned}))
	}
	return unlessEmpty(commit)
}

// TakeTurn counts an agent's next request against the agents that spawned it, and reports whether the request
// may be made. At a limit it pauses the agent, and also the agent whose limit that is.
func (s *Set) TakeTurn(ctx context.Context, a *Agent, state *agentsv1.AgentState) (allowed bool, _ error) {
	turn := &agentsv1.Charged{Agent: a.Path, Turns: 1, Attended: journal.HasUserMessage(state)}
	pause := exceeded(a.Path, state, turn.GetAttended())
	for _, path := range state.GetBirthCertificate().GetSpawnedBy() {
		if pause != nil {
			break
		}
		err := s.decideAt(ctx, a.Project, path, func(spawner *agentsv1.AgentState) *streamsv1.CommitRequest {
			if spawner.GetBirthCertificate() == nil {
				return nil
			}
			pause = exceeded(path, spawner, turn.GetAttended())
			if pause != nil {
				return pausingSpawner(spawner, pause, a.Path)
			}
			return journal.Commit(processor.Event(journal.Charged, turn))
		})
		if err != nil {
			return false, err
		}
	}
	if pause == nil {
		return true, nil
	}
	err := a.Decide(ctx, func(now *agentsv1.AgentState) *streamsv1.CommitRequest {
		if len(now.GetInbox()) != len(state.GetInbox()) || now.GetConfig() != state.GetConfig() || now.GetSpent() != state.GetSpent() {
			return nil // What came meanwhile may lift the limit.
		}
		return unlessEmpty(pausing(now, pause))
	})
	return false, cmp.Or(err, s.unpauseIfLifted(ctx, a, pause))
}

// unpauseIfLifted undoes a pause if the spawner whose limit it is was resumed just before it.
func (s *Set) unpauseIfLifted(ctx context.Context, a *Agent, pause *agentsv1.Paused) error {
	if pause.GetAgent() == "" || pause.GetAgent() == a.Path {
		return nil
	}
	spawner, err := s.Load(ctx, a.Project, pause.GetAgent())
	if err != nil || slices.Contains(spawner.State().GetPausedSpawned(), a.Path) {
		return err
	}
	return s.Unpause(ctx, a.Project, a.Path)
}

// PauseAt pauses an agent whose open request a budget cannot afford. The request is made again when it goes on.
func (s *Set) PauseAt(ctx context.Context, a *Agent, over *spending.Exceeded) error {
	pause := &agentsv1.Paused{Reason: string(errs.ReasonOf(over)), Agent: over.Cap, Message: over.Error()}
	if over.Cap != "" && over.Cap != a.Path {
		err := s.decideAt(ctx, a.Project, over.Cap, func(spawner *agentsv1.AgentState) *streamsv1.CommitRequest {
			return pausingSpawner(spawner, pause, a.Path)
		})
		if err != nil {
			return err
		}
	}
	err := a.Decide(ctx, func(state *agentsv1.AgentState) *streamsv1.CommitRequest {
		commit := pausing(state, pause)
		commit.Events = append(commit.Events, processor.Event(journal.RequestCancelled, &agentsv1.LlmRequestCancelled{RequestOffset: state.GetRequest().GetOffset(), Unsent: true}))
		if spent := over.Budget.GetSpent(); spent.GetTokens() > 0 {
			commit.Due = []*streamsv1.Due{a.Tenure().Due(time.Now().Add(time.Duration(over.Budget.GetWindowMs())*time.Millisecond), unpauseWork, a.Project, a.Path)}
		}
		return commit
	})
	return cmp.Or(err, s.unpauseIfLifted(ctx, a, pause))
}

// unpausing returns the events that end a pause which is not for a limit of the agent's own.
func unpausing(path string, state *agentsv1.AgentState) []*streamsv1.EventInput {
	if state.GetPaused() == nil || state.GetPaused().GetAgent() == path {
		return nil
	}
	return append([]*streamsv1.EventInput{{Type: journal.Unpaused, Payload: "{}"}}, journal.ClearWait(state, state.GetWaitingForSinceOffset())...)
}

// Unpause lets agents go on that a context's budget or another agent's limit has paused.
func (s *Set) Unpause(ctx context.Context, project string, paths ...string) error {
	for _, path := range paths {
		err := s.decideAt(ctx, project, path, func(state *agentsv1.AgentState) *streamsv1.CommitRequest {
			return unlessEmpty(journal.Commit(unpausing(path, state)...))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Set) unpauseWhenDue(ctx context.Context, _ *shard.Tenure, work *streamsv1.Due) error {
	return s.decideAt(ctx, work.GetNamespace(), work.GetSubject(), func(state *agentsv1.AgentState) *streamsv1.CommitRequest {
		return &streamsv1.CommitRequest{Events: unpausing(work.GetSubject(), state), Done: []*streamsv1.Due{work}}
	})
}

// Resume resets what the agent has used of its limits, and ends any pause.
func (a *Agent) Resume(ctx context.Context) error {
	return a.liftLimits(ctx, &streamsv1.EventInput{Type: journal.Resumed, Payload: "{}"})
}

// liftLimits commits a caller's event that ends any pause, of the agent and of those that its limits have paused.
func (a *Agent) liftLimits(ctx context.Context, e *streamsv1.EventInput) error {
	return a.Decide(ctx, func(state *agentsv1.AgentState) *streamsv1.CommitRequest {
		commit := journal.Commit(e)
		if state.GetPaused() != nil {
			commit.Events = append(commit.Events, journal.ClearWait(state, state.GetWaitingForSinceOffset())...)
		}
		for _, path := range state.GetPausedSpawned() {
			commit.Due = append(commit.Due, a.Tenure().Due(time.Now(), unpauseWork, a.Project, path))
		}
		commit.Sources = []*streamsv1.Source{factSource(ctx)}
		return commit
	})
}
