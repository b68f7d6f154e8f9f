package agent

import (
	"cmp"
	"context"
	"fmt"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/journal"
)

const (
	defaultMaxTurns    = 50
	defaultTokenBudget = 10_000_000
)

// exceeded returns the limit of an agent's that another request would pass, or nil. A request that answers a
// user's message is not autonomous, so only the token budget applies to it.
func exceeded(path string, state *agentsv1.AgentState, answersUser bool) *agentsv1.Paused {
	config, spent := state.GetConfig(), state.GetSpent()
	if budget := cmp.Or(config.GetTokenBudget(), defaultTokenBudget); spent.GetTokens() >= budget {
		return &agentsv1.Paused{Reason: "token-budget", Agent: path, Message: fmt.Sprintf(
			"%s and the agents that it spawned have used their budget of %d tokens; resume it, or raise its tokenBudget", path, budget)}
	}
	if turns := cmp.Or(config.GetMaxAutonomousTurns(), defaultMaxTurns); !answersUser && spent.GetAutonomousTurns() >= turns {
		return &agentsv1.Paused{Reason: "autonomous-turns", Agent: path, Message: fmt.Sprintf(
			"%s and the agents that it spawned have taken %d turns with no word from outside; send a message, or resume it", path, turns)}
	}
	return nil
}

// pausing returns the commit that pauses an agent and has it say so, or nil if it is already paused.
func pausing(state *agentsv1.AgentState, pause *agentsv1.Paused) *streamsv1.CommitRequest {
	if state.GetPaused() != nil {
		return nil
	}
	notice := journal.Say(journal.Notice, "I have paused: "+pause.GetMessage()+".")
	return journal.Commit(processor.Event(journal.Paused, pause), notice, journal.WaitFor(journal.UserInput))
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
				return pausing(spawner, pause)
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
	return false, a.Decide(ctx, func(now *agentsv1.AgentState) *streamsv1.CommitRequest {
		if len(now.GetInbox()) != len(state.GetInbox()) || now.GetConfig() != state.GetConfig() || now.GetSpent() != state.GetSpent() {
			return nil // What came meanwhile may lift the limit.
		}
		return pausing(now, pause)
	})
}

// Payers returns the agents whose budgets cover an agent's use of a model: itself and those that spawned it. It
// fails if one of them has used its budget. For the path "" there are none.
func (s *Set) Payers(ctx context.Context, project, path string) ([]string, error) {
	if path == "" {
		return nil, nil
	}
	a, err := s.Load(ctx, project, path)
	if err != nil {
		return nil, err
	}
	payers := append([]string{path}, a.Birth().GetSpawnedBy()...)
	for _, path := range payers {
		payer, err := s.Load(ctx, project, path)
		if err != nil {
			return nil, err
		}
		if pause := exceeded(path, payer.State(), true); pause != nil {
			return nil, errs.LimitExceeded.Errorf("%s", pause.GetMessage()).Because(errs.Reason(pause.GetReason()))
		}
	}
	return payers, nil
}

// Charge counts the tokens that the agent at a path used against each payer that exists. It goes on if ctx ends.
func (s *Set) Charge(ctx context.Context, project, path string, payers []string, usage *agentsv1.Usage) error {
	for _, payer := range payers {
		err := s.decideAt(context.WithoutCancel(ctx), project, payer, func(state *agentsv1.AgentState) *streamsv1.CommitRequest {
			if state.GetBirthCertificate() == nil {
				return nil
			}
			return journal.Commit(processor.Event(journal.Charged, &agentsv1.Charged{Agent: path, Tokens: journal.TokensOf(usage)}))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// decideAt is [Agent.Decide] for the agent at a path. It is no error if the agent is deleted meanwhile.
func (s *Set) decideAt(ctx context.Context, project, path string, decide func(*agentsv1.AgentState) *streamsv1.CommitRequest) error {
	a, err := s.Load(ctx, project, path)
	if err != nil {
		return err
	}
	if err := a.Decide(ctx, decide); !errs.Is(err, errs.NotFound) {
		return err
	}
	return nil
}
