package rpc

import (
	"context"
	"time"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// recheckEvery bounds how long a call goes on after its token is revoked or expires.
const recheckEvery = 2 * time.Second

// withToken runs next under the grant of the call's token, once the project's limits allow it. It cancels next
// if the token stops being valid.
func (c *Channel) withToken(ctx context.Context, m *method, next func(context.Context) error) error {
	token := auth.Token(ctx)
	if token == "" {
		return auth.ErrNoToken
	}
	grant, err := c.Authenticate(ctx, token)
	if err != nil {
		return err
	}
	watched, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(recheckEvery, func() {
		for ended := error(nil); ended == nil; ended = wait.For(watched, recheckEvery) {
			if _, err := c.Authenticate(watched, token); errs.Is(err, errs.Unauthenticated) {
				cancel(err)
			}
		}
	}).Stop()
	err = c.limiter.Run(watched, grant, m.lasting, func() error {
		return next(auth.With(watched, &itxv1.Envelope{Grant: grant, Depth: uint32(auth.Depth(ctx))}))
	})
	if cause := context.Cause(watched); err != nil && errs.Is(cause, errs.Unauthenticated) {
		return cause
	}
	return err
}
