package agent

import (
	"cmp"
	"context"
	"slices"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/spending"
)

// PayerOf returns whom a caller's use of a model counts against: its context, its confined root if it has one, and
// the agent behind it with those that spawned it. That agent's is the first cap.
func (s *Set) PayerOf(ctx context.Context, caller *itxv1.Envelope) (spending.Payer, error) {
	author := auth.Author(caller)
	payer := spending.Payer{Contexts: []*itxv1.Scope{author.GetOrigin()}}
	addRoot := func(root *itxv1.Scope) {
		// Confined code gains no budget by making contexts or agents, since they have its share.
		payer.Contexts, payer.Roots = append(payer.Contexts, root), append(payer.Roots, cmp.Or(root.GetShare(), root.GetContext()))
	}
	if auth.IsConfined(author.GetGrant()) {
		addRoot(author.GetGrant().GetRoot())
	}
	path, project := Behind(caller), author.GetOrigin().GetProject()
	if path == "" {
		return payer, nil
	}
	a, err := s.Load(ctx, project, path)
	if err != nil {
		return payer, err
	}
	for _, sponsor := range a.Birth().GetSponsors() {
		addRoot(sponsor)
	}
	for _, path := range append([]string{path}, a.Birth().GetSpawnedBy()...) {
		capped, err := s.Load(ctx, project, path)
		if err != nil {
			return payer, err
		}
		// An agent that is its own share is a member's, and the tokenBudget that a member gave it replaces the default budget.
		if scope := capped.Scope(); capped.State().GetConfig().GetTokenBudget() > 0 && scope.GetShare() == scope.GetContext() && len(capped.Birth().GetSponsors()) == 0 {
			payer.Roots = slices.DeleteFunc(payer.Roots, func(root string) bool { return root == scope.GetContext() })
		}
		payer.Caps = append(payer.Caps, spending.Cap{Key: path, Tokens: tokenBudget(capped.State()), Spent: func() int64 { return capped.State().GetSpent().GetTokens() }})
	}
	return payer, nil
}

// Charge counts what the agent at a path used against the agent of each cap that exists. It goes on if ctx ends.
func (s *Set) Charge(ctx context.Context, project, path string, caps []spending.Cap, usage *agentsv1.Usage) error {
	for _, c := range caps {
		err := s.decideAt(context.WithoutCancel(ctx), project, c.Key, func(state *agentsv1.AgentState) *streamsv1.CommitRequest {
			if state.GetBirthCertificate() == nil {
				return nil
			}
			return journal.Commit(processor.Event(journal.Charged, journal.ChargeOf(path, usage)))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
