package approvals

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/permissions"
)

const (
	// reviewEvery is how often pending approvals are checked against their sources.
	reviewEvery = 2 * time.Second
	// reviewsAtOnce is how many sources are checked together.
	reviewsAtOnce = 16
)

// A reviewer ends the pending approvals that no person need decide: those whose source has ended, and those that a
// permission covers.
type reviewer struct {
	life        context.Context
	authority   Authority
	permissions *permissions.Store
}

// start has a project's pending approvals reviewed for as long as it has any. A source can end at any
// replica, and in any project, so it is asked and not waited for. Calls that have a source in common share one check.
func (r reviewer) start(p *project) {
	if !p.inbox.beginReview() {
		return
	}
	go func() {
		ctx, stop := wait.Either(r.life, p.fold.Tenure().Context())
		defer stop()
		for wait.For(ctx, reviewEvery) == nil && p.inbox.keepReviewing() {
			// Whatever fails is tried again in the next round.
			_ = r.withdrawEnded(ctx, p, p.inbox.all())
			_ = r.releasePermitted(ctx, p)
		}
	}()
}

// resumeReview is the handler of [reviewWork]. Loading the project starts its review.
func (q *Queue) resumeReview(ctx context.Context, _ *shard.Tenure, work *streamsv1.Due) error {
	p, err := q.project(ctx, work.GetNamespace())
	if err != nil {
		return err
	}
	return p.fold.Decide(ctx, func(state *egressv1.PendingApprovals) (*streamsv1.CommitRequest, error) {
		if len(state.GetPending()) > 0 {
			return nil, nil
		}
		return &streamsv1.CommitRequest{Done: []*streamsv1.Due{work}, Essential: true}, nil
	})
}

// hasEnded reports whether the check of a source failed for good.
func hasEnded(err error) bool {
	return errs.Is(err, errs.Forbidden) || errs.Is(err, errs.NotFound) || errs.Is(err, errs.Unauthenticated)
}

// checkSources returns the error of each source that could not be shown to stand, by its key.
func (r reviewer) checkSources(ctx context.Context, items []*item) map[string]error {
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(reviewsAtOnce)
	asked, failed := map[string]bool{}, map[string]error{}
	for _, item := range items {
		for _, s := range item.sources {
			if asked[s.key] {
				continue
			}
			asked[s.key] = true
			group.Go(func() error {
				if _, err := r.authority.Admit(ctx, s.check); err != nil {
					mu.Lock()
					defer mu.Unlock()
					failed[s.key] = err
				}
				return nil
			})
		}
	}
	_ = group.Wait() // The errors are in failed.
	return failed
}

// withdrawEnded withdraws those of some approvals whose token, alias, mount or context has ended.
func (r reviewer) withdrawEnded(ctx context.Context, p *project, items []*item) error {
	failed := r.checkSources(ctx, items)
	for _, item := range items {
		at := slices.IndexFunc(item.sources, func(s source) bool { return hasEnded(failed[s.key]) })
		if at < 0 {
			continue
		}
		cause := errs.From(failed[item.sources[at].key])
		reason := cause.Message
		if cause.Code == errs.NotFound {
			reason = contextDeleted
		}
		if _, _, err := p.decide(ctx, item.GetId(), &egressv1.Decision{Verdict: withdraw, Reason: reason, At: now()}); err != nil {
			return err
		}
	}
	return nil
}

const contextDeleted = "the context that asked has been deleted"

// releasePermitted approves the pending calls that a permission now covers, in the name of whoever made it.
func (r reviewer) releasePermitted(ctx context.Context, p *project) error {
	items := slices.DeleteFunc(p.inbox.all(), func(item *item) bool { return item.GetNeed() == nil })
	if len(items) == 0 {
		return nil
	}
	permitted, err := r.permissions.Project(ctx, p.id)
	if err != nil {
		return err
	}
	slices.SortFunc(items, func(a, b *item) int { return strings.Compare(a.GetId(), b.GetId()) })
	for _, item := range items {
		if found := permitted.Find(item.GetCaller(), item.GetNeed()); found != nil {
			decision := &egressv1.Decision{Verdict: approve, By: found.GetCreatedBy(), At: now(), PermissionId: found.GetId()}
			if _, _, err := p.decide(ctx, item.GetId(), decision); err != nil {
				return err
			}
		}
	}
	return nil
}
