package spending

import (
	"context"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
)

// A Service serves the RPCs about budgets. They are not for confined code.
type Service struct {
	Books     *Books
	Registry  registryv1.RegistryServiceClient
	Authority registryv1.AuthorityServiceClient
	// Unpause lets agents go on that a budget had paused.
	Unpause func(ctx context.Context, project string, paths ...string) error
}

// scopeOf returns the context that an id or a name means below the caller's, or for "" the caller's own.
func (s *Service) scopeOf(ctx context.Context, context string) (*itxv1.Scope, error) {
	caller := auth.From(ctx)
	if auth.IsConfined(auth.Author(caller).GetGrant()) {
		return nil, errs.Forbidden.Errorf("budgets are for an admin or a member, and not for confined code")
	}
	if context == "" || context == caller.GetOrigin().GetContext() {
		return caller.GetOrigin(), nil
	}
	found, err := s.Registry.GetContext(ctx, &registryv1.GetContextRequest{Ref: caller.GetOrigin().GetContext(), Id: context})
	if err != nil {
		return nil, err
	}
	admitted, err := s.Authority.Admit(ctx, &registryv1.AdmitRequest{Grant: caller.GetGrant(), Ref: found.GetContext().GetId()})
	return admitted.GetOrigin(), err
}

// SetBudget implements [agentsv1.AgentsServiceServer].
func (s *Service) SetBudget(ctx context.Context, request *agentsv1.SetBudgetRequest) (*agentsv1.SetBudgetResponse, error) {
	if request.Tokens == nil && request.Usd == nil {
		return nil, errs.BadRequest.Errorf("a budget needs tokens, usd or both; budgets.remove takes one away")
	}
	at, err := s.scopeOf(ctx, request.GetContext())
	if err != nil {
		return nil, err
	}
	applies, paused, err := s.Books.Replace(ctx, at, &agentsv1.Budget{Tokens: request.Tokens, Usd: request.Usd, WindowMs: request.GetWindowMs()}, request.GetExpected())
	if err != nil {
		return nil, err
	}
	return &agentsv1.SetBudgetResponse{Budget: applies}, s.Unpause(ctx, at.GetProject(), paused...)
}

// RemoveBudget implements [agentsv1.AgentsServiceServer].
func (s *Service) RemoveBudget(ctx context.Context, request *agentsv1.RemoveBudgetRequest) (*agentsv1.RemoveBudgetResponse, error) {
	at, err := s.scopeOf(ctx, request.GetContext())
	if err != nil {
		return nil, err
	}
	_, paused, err := s.Books.Set(ctx, at, nil)
	if err != nil {
		return nil, err
	}
	return &agentsv1.RemoveBudgetResponse{}, s.Unpause(ctx, at.GetProject(), paused...)
}

// ListBudgets implements [agentsv1.AgentsServiceServer].
func (s *Service) ListBudgets(ctx context.Context, request *agentsv1.ListBudgetsRequest) (*agentsv1.ListBudgetsResponse, error) {
	at, err := s.scopeOf(ctx, "")
	if err != nil {
		return nil, err
	}
	all, err := s.Books.List(ctx, at)
	return &agentsv1.ListBudgetsResponse{Budgets: paging.Of(all, (*agentsv1.Budget).GetContext, request.GetAfter(), request.GetLimit())}, err
}

// GetCost implements [agentsv1.AgentsServiceServer].
func (s *Service) GetCost(ctx context.Context, request *agentsv1.GetCostRequest) (*agentsv1.GetCostResponse, error) {
	at, err := s.scopeOf(ctx, request.GetContext())
	if err != nil {
		return nil, err
	}
	total, err := s.Books.Total(ctx, at)
	return &agentsv1.GetCostResponse{Total: total}, err
}
