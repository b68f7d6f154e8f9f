package server

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/itx/itx/gateway/console"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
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
	case <-time.After(wait.RetryTime):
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

func (s *Server) startServices(ctx context.Context) error {
	for _, holder := range s.holders {
		err := s.retryWhileAway(ctx, func(ctx context.Context) error {
			if err := holder.Start(ctx); err != nil {
				return errs.Unavailable.Errorf("taking leases in the store: %v", err)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if s.egress != nil {
		if err := s.retryWhileAway(ctx, s.egress.Start); err != nil {
			return err
		}
	}
	if s.registry != nil {
		return s.retryWhileAway(ctx, s.registry.Start)
	}
	return nil
}

// retryWhileAway takes a step of starting, and goes on trying while what it needs is away.
func (s *Server) retryWhileAway(ctx context.Context, start func(context.Context) error) error {
	for {
		err := start(ctx)
		if !errs.Is(err, errs.Unavailable) || ctx.Err() != nil || s.config.Data != nil {
			return err
		}
		s.config.Log.Warn("waiting for the store or another service", "error", err)
		if err := wait.For(ctx, time.Second); err != nil {
			return err
		}
	}
}

// SignInLink returns a link that signs one browser in to the console as the admin, or "" if this process
// has no console. In a cluster it waits for the registry, for as long as ctx lasts.
func (s *Server) SignInLink(ctx context.Context) (link string, err error) {
	if s.http == nil || !s.config.runs(Gateway) {
		return "", nil
	}
	ctx = auth.With(ctx, &itxv1.Envelope{Grant: &itxv1.Grant{Kind: auth.Admin, Owner: true}})
	err = s.retryWhileAway(ctx, func(ctx context.Context) error {
		made, err := registryv1.NewRegistryServiceClient(s.channel).CreateSignIn(ctx, new(registryv1.CreateSignInRequest))
		if err == nil {
			link = console.SignInLink(cmp.Or(s.config.PublicURL, s.URL()), made.GetCode())
		}
		return err
	})
	return link, err
}
