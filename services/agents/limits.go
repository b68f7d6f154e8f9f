package agents

import (
	"cmp"
	"context"
	"fmt"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	defaultMaxTurns    = 50
	defaultTokenBudget = 10_000_000
)

// exceeded returns the limit of an agent's that another request would pass, or nil. One that answers a message
// from outside is not autonomous.
func exceeded(path string, state *agentsv1.AgentState, attended bool) *agentsv1.Paused {
	config, spent := state.GetConfig(), state.GetSpent()
	if budget := cmp.Or(config.GetTokenBudget(), defaultTokenBudget); spent.GetTokens() >= budget {
		return &agentsv1.Paused{Reason: "token-budget", Agent: path, Message: fmt.Sprintf(
			"%s and the agents that it spawned have used their budget of %d tokens; resume it, or raise its tokenBudget", path, budget)}
	}
	if turns := cmp.Or(config.GetMaxAutonomousTurns(), defaultMaxTurns); !attended && spent.GetAutonomousTurns() >= turns {
		return &agentsv1.Paused{Reason: "autonomous-turns", Agent: path, Message: fmt.Sprintf(
			"%s and the agents that it spawned have taken %d turns with no word from outside; send a message, or resume it", path, turns)}
	}
	return nil
}

func errPaused(pause *agentsv1.Paused) error {
	return errs.LimitExceeded.Errorf("the agent is paused: %s", pause.GetMessage()).Because(errs.Reason(pause.GetReason()))
}

// pausing returns the commit that pauses an agent for all to see, or nil if it is paused.
func pausing(state *agentsv1.AgentState, pause *agentsv1.Paused) *streamsv1.CommitRequest {
	if state.GetPaused() != nil {
		return nil
	}
	return commitOf(event(paused, pause), say(notice, "I have paused: "+pause.GetMessage()+"."), waitFor(userInput))
}

// takeTurn counts a new request against those who spawned the agent, or else pauses it, and with it the one
// whose limit it has met.
func (a *agent) takeTurn(ctx context.Context, state *agentsv1.AgentState) (stopped bool, _ error) {
	turn := &agentsv1.Charged{Agent: a.path, Turns: 1, Attended: attended(state)}
	pause := exceeded(a.path, state, turn.GetAttended())
	for _, path := range state.GetBirthCertificate().GetSpawnedBy() {
		if pause != nil {
			break
		}
		err := a.decideFor(ctx, a.project, path, func(above *agentsv1.AgentState) *streamsv1.CommitRequest {
			if pause = exceeded(path, above, turn.GetAttended()); pause != nil {
				return pausing(above, pause)
			}
			return commitOf(event(charged, turn))
		})
		if err != nil {
			return false, err
		}
	}
	if pause == nil {
		return false, nil
	}
	_, err := a.decide(ctx, func(now *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		if len(now.GetInbox()) != len(state.GetInbox()) || now.GetConfig() != state.GetConfig() || now.GetSpent() != state.GetSpent() {
			return nil, nil // What came meanwhile may lift the limit.
		}
		return pausing(now, pause), nil
	})
	return true, err
}

// decideFor commits a decision of the agent at a path, if there is one.
func (s *Service) decideFor(ctx context.Context, project, path string, decide func(*agentsv1.AgentState) *streamsv1.CommitRequest) error {
	a, err := s.load(ctx, project, path)
	if err != nil || a.birth() == nil {
		return err
	}
	_, err = a.decide(ctx, func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) { return decide(state), nil })
	if errs.Is(err, errs.NotFound) {
		return nil
	}
	return err
}

// charge adds to what each of some agents has spent.
func (s *Service) charge(ctx context.Context, project string, paths []string, spent *agentsv1.Charged) error {
	for _, path := range paths {
		if err := s.decideFor(ctx, project, path, func(*agentsv1.AgentState) *streamsv1.CommitRequest { return commitOf(event(charged, spent)) }); err != nil {
			return err
		}
	}
	return nil
}
