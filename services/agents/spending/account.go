package spending

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
)

// periodsPerWindow is how finely use is dated. Use counts until a window after the end of its period, so never too briefly.
const periodsPerWindow = 60

// A cost is tokens and dollars.
type cost struct {
	tokens int64
	usd    float64
}

func costOf(c *agentsv1.Cost) cost { return cost{c.GetTokens(), c.GetUsd()} }

func (c cost) plus(other cost) cost  { return cost{c.tokens + other.tokens, c.usd + other.usd} }
func (c cost) minus(other cost) cost { return cost{c.tokens - other.tokens, c.usd - other.usd} }

func (c cost) proto() *agentsv1.Cost { return &agentsv1.Cost{Tokens: c.tokens, Usd: c.usd} }

// An account is what a context and its descendants have spent.
type account struct{ *agentsv1.Account }

func (a account) context() string { return a.GetLineage()[len(a.GetLineage())-1] }

func (a account) windowMs() int64 {
	return cmp.Or(a.GetBudget().GetWindowMs(), DefaultWindow.Milliseconds())
}

// spent returns the use within the window that ends now.
func (a account) spent(now time.Time) (sum cost) {
	for _, p := range a.GetPeriods() {
		if now.UnixMilli()-p.GetLast() < a.windowMs() {
			sum = sum.plus(costOf(p.GetCost()))
		}
	}
	return sum
}

// spend counts use towards the window, and forgets what has left it.
func (a account) spend(c cost, now time.Time) {
	at := now.UnixMilli()
	a.Periods = slices.DeleteFunc(a.GetPeriods(), func(p *agentsv1.Account_Period) bool { return at-p.GetLast() >= a.windowMs() })
	if n := len(a.GetPeriods()); n == 0 || at-a.GetPeriods()[n-1].GetFirst() > a.windowMs()/periodsPerWindow {
		a.Periods = append(a.Periods, &agentsv1.Account_Period{First: at})
	}
	last := a.GetPeriods()[len(a.GetPeriods())-1]
	last.Last, last.Cost = at, costOf(last.GetCost()).plus(c).proto()
}

// budget returns the budget that applies, with its use, or nil if none does.
func (a account) budget(defaultTokens int64, now time.Time) *agentsv1.Budget {
	b := proto.CloneOf(a.GetBudget())
	switch {
	case b == nil && !a.GetConfinedRoot():
		return nil
	case b == nil:
		b = &agentsv1.Budget{Tokens: &defaultTokens, WindowMs: a.windowMs(), Default: true}
	}
	b.Context, b.Spent, b.Total = a.context(), a.spent(now).proto(), costOf(a.GetTotal()).proto()
	return b
}
