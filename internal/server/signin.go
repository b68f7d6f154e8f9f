package server

import (
	"cmp"
	"context"

	"github.com/itx/itx/gateway/console"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
)

// SignInLink returns a link that signs one browser in to the console as the admin, or "" if this process
// has no console. In a cluster it waits for the registry, for as long as ctx lasts.
func (s *Server) SignInLink(ctx context.Context) (link string, err error) {
	if s.http == nil || !s.config.runs(Gateway) {
		return "", nil
	}
	ctx = auth.With(ctx, &itxv1.Envelope{Grant: &itxv1.Grant{Kind: auth.Admin, Owner: true}})
	err = s.persist(ctx, func(ctx context.Context) error {
		made, err := registryv1.NewRegistryServiceClient(s.channel).CreateSignIn(ctx, new(registryv1.CreateSignInRequest))
		if err == nil {
			link = console.SignInLink(cmp.Or(s.config.PublicURL, s.URL()), made.GetCode())
		}
		return err
	})
	return link, err
}
