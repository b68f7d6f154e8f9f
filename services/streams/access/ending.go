package access

import (
	"context"
	"slices"
	"time"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// MayEnd reports whether a grant came through an alias, a mount or a token whose revocation ends it. Revoking a
// member's token together with what it installed removes those things at once.
func MayEnd(grant *itxv1.Grant) bool {
	return slices.ContainsFunc(grant.GetBases(), func(basis *itxv1.Basis) bool { return !basis.GetOutlives() })
}

// Ended returns why an envelope may no longer act, if something that its grant came through has ended, and else "".
func (g Guards) Ended(ctx context.Context, e *itxv1.Envelope) (reason string, _ error) {
	if !auth.Revocable(e.GetGrant()) {
		return "", nil
	}
	switch err := g.Check(ctx, e); {
	case errs.ReasonOf(err) == errs.Revoked:
		return processor.ErrorText(err), nil
	case errs.Is(err, errs.NotFound): // Its context is gone, which fails whatever it does.
		return "", nil
	default:
		return "", err
	}
}

// A grant that is watched is checked at this interval, and given up on if it cannot be for so long.
const (
	checkEvery  = time.Second
	maxUnproven = 4 * time.Second
)

// Watch returns a context that ends once the caller of ctx may no longer act, or that cannot be checked.
func (g Guards) Watch(ctx context.Context) (context.Context, context.CancelFunc) {
	caller := auth.From(ctx)
	if !MayEnd(caller.GetGrant()) {
		return ctx, func() {}
	}
	ctx, end := context.WithCancelCause(ctx)
	go func() {
		unproven := time.AfterFunc(maxUnproven, func() { end(errs.Unavailable.Errorf("the caller's access cannot be checked; try again")) })
		defer unproven.Stop()
		for wait.For(ctx, checkEvery) == nil {
			if err := g.Check(ctx, caller); err == nil {
				unproven.Reset(maxUnproven)
			} else if errs.Is(err, errs.Forbidden) || errs.Is(err, errs.NotFound) {
				end(err)
			}
		}
	}()
	return ctx, func() { end(nil) }
}
