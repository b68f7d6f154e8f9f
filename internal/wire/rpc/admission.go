package rpc

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/time/rate"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/errs"

	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/cluster/resident"
)

// DefaultRate is how many requests of one project a process takes in a second, unless it is told otherwise.
const DefaultRate = 100_000

// An admission bounds what users ask of one process. Calls that services make of each other do not pass it.
type admission struct {
	calls, lasting fair.Gate
	rate           int
	limiters       *resident.Memo[string, *rate.Limiter]
}

func newAdmission(perSecond int) *admission {
	return &admission{
		calls:    fair.Gate{What: "requests in flight", Total: 16_384, PerKey: 4096, Patience: 5 * time.Second},
		lasting:  fair.Gate{What: "sessions and tails", Total: 65_536, PerKey: 16_384},
		rate:     cmp.Or(perSecond, DefaultRate),
		limiters: resident.NewMemo[string, *rate.Limiter](10_000, time.Hour),
	}
}

// ShareOf returns the key by which a grant's load is counted. Confined code is counted apart from the people who
// would have to stop it.
func ShareOf(grant *itxv1.Grant) string {
	if projects := grant.GetProjects(); len(projects) > 0 {
		return projects[0] + grant.GetKind()
	}
	return grant.GetKind()
}

// run calls next when the grant's turn has come.
func (a *admission) run(ctx context.Context, grant *itxv1.Grant, lasting bool, next func() error) error {
	key, gate := ShareOf(grant), &a.calls
	if lasting {
		gate = &a.lasting
	}
	limiter, err := a.limiters.Get(key, func() (*rate.Limiter, error) { return rate.NewLimiter(rate.Limit(a.rate), a.rate), nil })
	if err == nil && !limiter.Allow() {
		err = errs.LimitExceeded.Errorf("the project is over the limit of %d requests a second; slow down, or use an SDK, whose calls share a session", a.rate).Because("rate")
	}
	if err == nil {
		err = gate.Enter(ctx, key, 1)
	}
	if err != nil {
		return err
	}
	defer gate.Leave(key, 1)
	return next()
}
