package server

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
)

// afterStart is a connection whose calls wait until the services have started, so that the first caller
// finds the default project and none is served under a wrong master key.
type afterStart struct {
	conn    grpc.ClientConnInterface
	started <-chan struct{}
}

func (a afterStart) await(ctx context.Context) error {
	select {
	case <-a.started:
		return nil
	default:
	}
	select {
	case <-a.started:
		return nil
	case <-ctx.Done():
	case <-time.After(wait.Patience):
	}
	return errs.Unavailable.Errorf("the server is starting, and waits for its other services; try again")
}

func (a afterStart) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	if err := a.await(ctx); err != nil {
		return err
	}
	return a.conn.Invoke(ctx, method, request, reply, options...)
}

func (a afterStart) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	if err := a.await(ctx); err != nil {
		return nil, err
	}
	return a.conn.NewStream(ctx, desc, method, options...)
}
