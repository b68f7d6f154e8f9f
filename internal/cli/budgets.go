package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
)

func budgetsCommand(a *app) *cobra.Command {
	list := a.client("list", "List the budgets at and below the context, with what has been spent", func(ctx context.Context, s session, _ []string) error {
		page := func(after string) ([]*agentsv1.Budget, error) {
			reply, err := s.agents.ListBudgets(ctx, &agentsv1.ListBudgetsRequest{Ref: s.here.Ref(), After: after})
			return reply.GetBudgets(), err
		}
		return printPages(a, (*agentsv1.Budget).GetContext, page, "CONTEXT\tBUDGET\tWINDOW\tSPENT\tIN TOTAL", func(b *agentsv1.Budget) []any {
			return []any{b.GetContext(), budgetText(b), (time.Duration(b.GetWindowMs()) * time.Millisecond).String(), costText(b.GetSpent()), costText(b.GetTotal())}
		})
	})
	remove := a.client("remove [CONTEXT]", "Remove a budget; a confined root then has the default one", func(ctx context.Context, s session, args []string) error {
		_, err := s.agents.RemoveBudget(ctx, &agentsv1.RemoveBudgetRequest{Ref: s.here.Ref(), Context: strings.Join(args, "")})
		return a.finish(err, nil, "removed the budget")
	})
	cost := a.client("cost [CONTEXT]", "Print what a context and its descendants have ever spent on models", func(ctx context.Context, s session, args []string) error {
		reply, err := s.agents.GetCost(ctx, &agentsv1.GetCostRequest{Ref: s.here.Ref(), Context: strings.Join(args, "")})
		return a.finish(err, reply.GetTotal(), "%s", costText(reply.GetTotal()))
	})
	cmd := group("budgets", "Limit what contexts spend on models", budgetsSet(a), list, cost, remove)
	cmd.Long = cmd.Short + ".\nA CONTEXT is an id or a name. Without one, it is the context of the command."
	return cmd
}

func budgetsSet(a *app) *cobra.Command {
	cmd := command("set [CONTEXT]", "Set what a context and its descendants may spend")
	cmd.Example = "  itx budgets set acme --usd 5 --window 24h"
	tokens, usd := cmd.Flags().Int64("tokens", 0, "how `many` tokens"), cmd.Flags().Float64("usd", 0, "how `many` dollars, at the prices of --ai-price")
	window := cmd.Flags().Duration("window", 24*time.Hour, "the span of time that it is for")
	cmd.MarkFlagsOneRequired("tokens", "usd")
	cmd.RunE = a.oneShot(func(ctx context.Context, s session, args []string) error {
		reply, err := s.agents.SetBudget(ctx, &agentsv1.SetBudgetRequest{
			Ref: s.here.Ref(), Context: strings.Join(args, ""), Tokens: given(cmd, "tokens", tokens), Usd: given(cmd, "usd", usd), WindowMs: window.Milliseconds(),
		})
		return a.finish(err, reply.GetBudget(), "%s may spend %s in %v", reply.GetBudget().GetContext(), budgetText(reply.GetBudget()), *window)
	})
	return cmd
}

func budgetText(b *agentsv1.Budget) string {
	var limits []string
	if b != nil && b.Tokens != nil {
		limits = append(limits, fmt.Sprintf("%d tokens", b.GetTokens()))
	}
	if b != nil && b.Usd != nil {
		limits = append(limits, fmt.Sprintf("$%v", b.GetUsd()))
	}
	if b.GetDefault() {
		limits = append(limits, "by default")
	}
	return strings.Join(limits, ", ")
}

func costText(c *agentsv1.Cost) string {
	if c.GetUsd() == 0 {
		return fmt.Sprintf("%d tokens", c.GetTokens())
	}
	return fmt.Sprintf("%d tokens, $%.4f", c.GetTokens(), c.GetUsd())
}
