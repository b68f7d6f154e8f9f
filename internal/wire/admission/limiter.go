// Package admission decides which requests of users a process takes on. It shares the request rate, the requests in
// flight and the memory of large messages among projects, so that one cannot starve the others.
package admission

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/time/rate"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/wire/errs"
)

// DefaultRate is how many requests of one project a process takes in a second by default.
const DefaultRate = 100_000

// A Limiter bounds the rate and the concurrency of users' requests to one process. Calls between services do not pass it.
type Limiter struct {
	calls, lasting fair.Gate
	rate           int
	rates          *resident.Memo[string, *rate.Limiter]
}

// NewLimiter returns a limiter that allows each share perSecond requests a second, or [DefaultRate] if that is zero.
func NewLimiter(perSecond int) *Limiter {
	return &Limiter{
		calls:   fair.Gate{What: "requests in flight", Total: 16_384, PerKey: 4096, MaxWait: 5 * time.Second},
		lasting: fair.Gate{What: "sessions and tails", Total: 65_536, PerKey: 16_384},
		rate:    cmp.Or(perSecond, DefaultRate),
		rates:   resident.NewMemo[string, *rate.Limiter](10_000, time.Hour),
	}
}

// ShareOf returns the key by which a grant's load is counted. A project's confined tokens are counted apart from its
// members, so that a runaway script cannot lock out the people who would stop it.
// Within that, each confined root has a share.
func ShareOf(grant *itxv1.Grant) fair.Share {
	if projects := grant.GetProjects(); len(projects) > 0 {
		return fair.ShareOf(projects[0]+grant.GetKind(), grant)
	}
	return fair.Share{Project: grant.GetKind()}
}

// Run calls next once the grant's share has room, or fails with LIMIT_EXCEEDED. A lasting call is a session or a tail.
func (l *Limiter) Run(ctx context.Context, grant *itxv1.Grant, lasting bool, next func() error) error {
	key, gate := ShareOf(grant), &l.calls
	if lasting {
		gate = &l.lasting
	}
	bucket, err := l.rates.Get(key.Project, func() (*rate.Limiter, error) { return rate.NewLimiter(rate.Limit(l.rate), l.rate), nil })
	if err == nil && !bucket.Allow() {
		err = errs.LimitExceeded.Errorf("the project is over the limit of %d requests a second; slow down, or use an SDK, whose calls share a session", l.rate).Because("rate")
	}
	if err == nil {
		err = gate.EnterShare(ctx, key, 1)
	}
	if err != nil {
		return err
	}
	defer gate.LeaveShare(key, 1)
	return next()
}
