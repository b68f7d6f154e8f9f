package rpc

import (
	"cmp"
	"context"
	"io"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/itx/itx/internal/wire/errs"
)

// pipe runs serve in a goroutine, and returns the client's end of a stream to it. A sender is at most
// one message ahead of its receiver.
func pipe(ctx context.Context, serve func(*serverEnd) error) grpc.ClientStream {
	serverCtx, cancel := context.WithCancel(ctx)
	p := &pipeEnds{up: make(chan any, 1), down: make(chan any, 1), served: make(chan struct{})}
	go func() {
		p.err = serve(&serverEnd{pipeEnds: p, ctx: serverCtx})
		close(p.served)
		cancel()
	}()
	return &clientEnd{pipeEnds: p, ctx: ctx}
}

type pipeEnds struct {
	up, down chan any
	closeUp  sync.Once
	served   chan struct{}
	err      error // set before served is closed
}

type clientEnd struct {
	*pipeEnds
	ctx context.Context
}

func (*clientEnd) Header() (metadata.MD, error) { return nil, nil }
func (*clientEnd) Trailer() metadata.MD         { return nil }
func (c *clientEnd) Context() context.Context   { return c.ctx }

func (c *clientEnd) CloseSend() error {
	c.closeUp.Do(func() { close(c.up) })
	return nil
}

// SendMsg returns io.EOF once the call has ended, as gRPC's does; RecvMsg then has the outcome. The first message
// always goes, since a generated client would give up on an error, and never learn the outcome.
func (c *clientEnd) SendMsg(m any) error {
	select {
	case c.up <- m:
		return nil
	default:
	}
	select {
	case c.up <- m:
		return nil
	case <-c.served:
	case <-c.ctx.Done():
	}
	return io.EOF
}

func (c *clientEnd) RecvMsg(into any) error {
	select {
	case m := <-c.down:
		assign(into, m)
		return nil
	case <-c.ctx.Done():
		return errs.From(context.Cause(c.ctx))
	case <-c.served:
	}
	select {
	case m := <-c.down:
		assign(into, m)
		return nil
	default:
	}
	return cmp.Or(c.err, io.EOF)
}

type serverEnd struct {
	*pipeEnds
	ctx context.Context
}

func (*serverEnd) SetHeader(metadata.MD) error  { return nil }
func (*serverEnd) SendHeader(metadata.MD) error { return nil }
func (*serverEnd) SetTrailer(metadata.MD)       {}
func (s *serverEnd) Context() context.Context   { return s.ctx }

func (s *serverEnd) SendMsg(m any) error {
	if s.ctx.Err() == nil {
		select {
		case s.down <- m:
			return nil
		case <-s.ctx.Done():
		}
	}
	return context.Cause(s.ctx)
}

func (s *serverEnd) RecvMsg(into any) error {
	select {
	case m, open := <-s.up:
		if !open {
			return io.EOF
		}
		assign(into, m)
		return nil
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	}
}

// within returns the same stream under a context that derives from its own.
func (s *serverEnd) within(ctx context.Context) *serverEnd {
	return &serverEnd{pipeEnds: s.pipeEnds, ctx: ctx}
}
