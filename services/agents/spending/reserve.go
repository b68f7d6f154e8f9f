package spending

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/model"
)

const (
	// usualOutput bounds a reply whose request has no bound, once a budget cannot afford a whole window for it.
	usualOutput = 16384
	// usefulOutput is the least room for such a reply that is worth a request, unless the budget is very small.
	usefulOutput, leastOutput = 1024, 16
	// templateTokens is room for what a server puts around a prompt.
	templateTokens = 512
)

// A Payer is whom a request counts against.
type Payer struct {
	// Contexts are charged, with all their ancestors. They are in one project, and there is at least one.
	Contexts []*itxv1.Scope
	// Roots are the ids of those among them that have the default budget unless another is set.
	Roots []string
	Caps  []Cap
}

// A Cap is a limit on tokens whose use someone else counts, before the request's [Hold] is settled.
type Cap struct {
	Key    string
	Tokens int64
	// Spent must not block.
	Spent func() int64
}

// A Quote is what is known of a request's cost before it is sent.
type Quote struct {
	// Bytes is the size of the prompt, and Tokens its estimate.
	Bytes, Tokens int64
	// MaxTokens is the request's own bound on its reply, or zero.
	MaxTokens int32
	Window    int64
	// Price is nil if the model has none.
	Price *Price
}

// A Price is in US dollars for a million tokens.
type Price struct{ Input, Output, CacheRead, CacheWrite float64 }

// Of returns what some use costs. A nil price makes it free.
func (p *Price) Of(usage *agentsv1.Usage) float64 {
	if p == nil {
		return 0
	}
	read, written := usage.GetCachedTokens(), usage.GetCacheWriteTokens()
	plain := max(usage.GetInputTokens()-read-written, 0)
	return (float64(plain)*p.Input + float64(read)*p.CacheRead + float64(written)*p.CacheWrite + float64(usage.GetOutputTokens())*p.Output) / 1e6
}

// most returns the most that a request of so many tokens can cost.
func (p *Price) most(input, output int64) cost {
	if p == nil {
		return cost{tokens: input + output}
	}
	return cost{input + output, (float64(input)*max(p.Input, p.CacheRead, p.CacheWrite) + float64(output)*p.Output) / 1e6}
}

// Exceeded is the error of a request that a budget cannot afford.
type Exceeded struct {
	// Cap is the key of the cap, or else Budget is the budget of a context.
	Cap    string
	Budget *agentsv1.Budget
	Err    *errs.Error
}

func (e *Exceeded) Error() string { return e.Err.Message }
func (e *Exceeded) Unwrap() error { return e.Err }

// Reason is that of the error of a request that a context's budget cannot afford.
const Reason errs.Reason = "budget"

// A limit is a budget or a cap, as it stands.
type limit struct {
	max, spent, reserved cost
	exceeded             func() *Exceeded
}

// affords returns how many tokens of output so much pays for, after the input.
func (q Quote) affords(room cost, input int64) int64 {
	left := room.minus(q.Price.most(input, 0))
	switch {
	case q.Price == nil:
	case left.usd < 0:
		return -1
	case q.Price.Output > 0:
		return int64(min(float64(left.tokens), left.usd*1e6/q.Price.Output))
	}
	return left.tokens
}

// unlimited is beyond any use, and far from overflowing.
var unlimited = cost{1 << 53, math.Inf(1)}

func budgetLimit(a account, budget *agentsv1.Budget, q Quote) (limit, error) {
	l := limit{max: unlimited, spent: costOf(budget.GetSpent()), reserved: costOf(a.GetReserved())}
	var amounts []string
	if budget.Tokens != nil {
		l.max.tokens, amounts = min(budget.GetTokens(), unlimited.tokens), append(amounts, fmt.Sprintf("%d tokens", budget.GetTokens()))
	}
	if budget.Usd != nil {
		l.max.usd, amounts = budget.GetUsd(), append(amounts, fmt.Sprintf("$%v", budget.GetUsd()))
	}
	l.exceeded = func() *Exceeded {
		return &Exceeded{Budget: budget, Err: errs.LimitExceeded.Errorf(
			"the model budget of %s in %v has too little left for this request; try again later, or have an owner raise it with budgets.set",
			strings.Join(amounts, " and "), time.Duration(budget.GetWindowMs())*time.Millisecond).Because(Reason).With("context", budget.GetContext())}
	}
	if budget.Tokens == nil && q.Price == nil {
		return l, &Exceeded{Budget: budget, Err: errs.LimitExceeded.Errorf(
			"the model budget is in dollars, and the model has no price; the operator gives one with --ai-price").Because(Reason).With("context", budget.GetContext())}
	}
	return l, nil
}

// A Hold is a request's reservation.
type Hold struct {
	// MaxTokens is the bound to send with the request. Zero leaves it to the window.
	MaxTokens int32

	book     *book
	accounts []account
	caps     []Cap
	reserved cost
}

// Reserve returns once the most that a request can cost is durably set aside. If only other requests' reservations
// are in its way, it waits for them. If a limit cannot afford it, the error is an [*Exceeded].
func (s *Books) Reserve(ctx context.Context, payer Payer, q Quote) (*Hold, error) {
	b, err := s.load(ctx, payer.Contexts[0].GetProject())
	if err != nil {
		return nil, err
	}
	for {
		released := b.released.Next()
		hold, err := b.tryReserve(payer, q)
		if err != nil {
			return nil, cmp.Or(b.tenure.Check(), err)
		}
		if hold != nil {
			if err := b.save(ctx); err != nil {
				hold.release(cost{})
				return nil, err
			}
			return hold, nil
		}
		select {
		case <-released:
		case <-b.tenure.Context().Done():
			return nil, context.Cause(b.tenure.Context())
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// tryReserve returns nil if the request must wait.
func (b *book) tryReserve(payer Payer, q Quote) (*Hold, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	hold := &Hold{book: b, caps: payer.Caps}
	var limits []limit
	for _, c := range payer.Caps {
		limits = append(limits, limit{
			max: cost{min(c.Tokens, unlimited.tokens), unlimited.usd}, spent: cost{tokens: c.Spent()}, reserved: cost{tokens: b.capped[c.Key]},
			exceeded: func() *Exceeded {
				return &Exceeded{Cap: c.Key, Err: errs.LimitExceeded.Errorf("the budget has too little left")}
			},
		})
	}
	for _, scope := range payer.Contexts {
		for i := range scope.GetLineage() {
			a := b.open(scope.GetLineage()[:i+1])
			if slices.Contains(hold.accounts, a) {
				continue
			}
			hold.accounts, a.ConfinedRoot = append(hold.accounts, a), a.GetConfinedRoot() || slices.Contains(payer.Roots, a.context())
			// The default budget is for confined code, and does not bind a member who calls from the same context.
			if budget := a.budget(b.defaultTokens, time.Now()); budget != nil && (!budget.GetDefault() || slices.Contains(payer.Roots, a.context())) {
				l, err := budgetLimit(a, budget, q)
				if err != nil {
					return nil, err
				}
				limits = append(limits, l)
			}
		}
	}
	if fits, err := hold.size(limits, q); !fits {
		return nil, err
	}
	for _, a := range hold.accounts {
		a.Reserved, b.unsaved[a.context()] = costOf(a.GetReserved()).plus(hold.reserved).proto(), true
	}
	for _, c := range hold.caps {
		b.capped[c.Key] += hold.reserved.tokens
	}
	return hold, nil
}

// size chooses the reply's bound and the amount to reserve, and reports whether the request may go now.
func (h *Hold) size(limits []limit, q Quote) (fits bool, _ error) {
	// No token is shorter than a byte. A request is refused by its estimate, but others make room for this much.
	mostInput := max(q.Bytes+templateTokens, q.Tokens)
	output := int64(q.MaxTokens)
	if output == 0 {
		output = max(min(usualOutput, q.Window-q.Tokens), usefulOutput)
	}
	roomy := q.MaxTokens == 0
	for _, l := range limits {
		left := l.max.minus(l.spent)
		needed := min(int64(cmp.Or(q.MaxTokens, usefulOutput)), max(q.affords(l.max, 0)/4, leastOutput))
		if q.affords(left, q.Tokens) < needed {
			return false, l.exceeded()
		}
		output = min(output, q.affords(left, q.Tokens))
		// Unbounded requests reserve a window each, so they may take only half of what is left.
		roomy = roomy && q.affords(left.minus(l.reserved).minus(l.reserved), mostInput) >= q.Window
	}
	if roomy {
		h.reserved = q.Price.most(mostInput, q.Window)
		return true, nil
	}
	h.MaxTokens, h.reserved = int32(output), q.Price.most(mostInput, output) //nolint:gosec // It is at most an int32.
	return !slices.ContainsFunc(limits, func(l limit) bool {
		return l.reserved.tokens > 0 && q.affords(l.max.minus(l.spent).minus(l.reserved), mostInput) < output
	}), nil
}

// Settle replaces the reservation by what the request cost. Call it once. It goes on if ctx ends.
func (h *Hold) Settle(ctx context.Context, usage *agentsv1.Usage) error {
	h.release(cost{model.TokensOf(usage), usage.GetUsd()})
	return h.book.save(ctx)
}

func (h *Hold) release(used cost) {
	b := h.book
	defer b.released.Ring()
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, a := range h.accounts {
		a.Reserved, a.Total, b.unsaved[a.context()] = costOf(a.GetReserved()).minus(h.reserved).proto(), costOf(a.GetTotal()).plus(used).proto(), true
		if a.GetReserved().GetTokens() == 0 {
			a.Reserved = nil // Rounding may have left some dollars.
		}
		a.spend(used, time.Now())
	}
	for _, c := range h.caps {
		b.capped[c.Key] -= h.reserved.tokens
		if b.capped[c.Key] == 0 {
			delete(b.capped, c.Key)
		}
	}
}
