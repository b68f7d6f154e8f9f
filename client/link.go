package client

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
)

// A session is a lasting stream that carries many requests. Its context ends when it does.
type session interface{ Context() context.Context }

// A link has one session, which it opens when it is first needed and again after it has ended.
type link[S session] struct {
	ctx     context.Context
	open    func() (S, error)
	opening singleflight.Group
	current atomic.Pointer[S]
}

func (l *link[S]) init(ctx context.Context, open func() (S, error)) { l.ctx, l.open = ctx, open }

func (l *link[S]) alive() (s S, ok bool) {
	if current := l.current.Load(); current != nil && (*current).Context().Err() == nil {
		return *current, true
	}
	return s, false
}

// get returns a session that has not ended. If the server is away, it waits for up to [wait.RetryTime].
func (l *link[S]) get(ctx context.Context) (S, error) {
	s, ok := l.alive()
	if ok {
		return s, nil
	}
	select {
	case opened := <-l.opening.DoChan("", l.reopen):
		s, _ = opened.Val.(S)
		return s, withCode(l.ctx, opened.Err)
	case <-ctx.Done():
		return s, withCode(ctx, ctx.Err())
	}
}

func (l *link[S]) reopen() (any, error) {
	s, ok := l.alive()
	if ok {
		return s, nil
	}
	err := wait.Retry(l.ctx, func() (again bool, err error) {
		s, err = l.open()
		return errs.Is(err, Unavailable), err
	})
	if err != nil {
		return nil, err
	}
	l.current.Store(&s)
	return s, nil
}
