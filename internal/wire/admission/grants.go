package admission

import (
	"context"
	"time"

	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/wire/auth"
)

// RemoteAuthenticator returns a function that asks the registry for a token's grant, and caches the answer for a second.
func RemoteAuthenticator(conn grpc.ClientConnInterface) func(ctx context.Context, token string) (*itxv1.Grant, error) {
	authority := registryv1.NewAuthorityServiceClient(conn)
	type use struct{ token, resource string }
	grants := resident.NewMemo[use, *itxv1.Grant](10_000, time.Second)
	return func(ctx context.Context, token string) (*itxv1.Grant, error) {
		resource := auth.Resource(ctx)
		return grants.Get(use{token, resource}, func() (*itxv1.Grant, error) {
			reply, err := authority.Authenticate(ctx, &registryv1.AuthenticateRequest{Token: token, Resource: resource})
			return reply.GetGrant(), err
		})
	}
}

// A GrantLookup returns the grant of the token that [auth.WithAuthorization] put in a context. A server uses it to
// refuse a bad token, and to pick a share, before it reads a large request. The answer may be a second old, so the call
// itself is authenticated again.
type GrantLookup func(context.Context) (*itxv1.Grant, error)

// NewGrantLookup returns a lookup that asks the registry on a connection.
func NewGrantLookup(conn grpc.ClientConnInterface) GrantLookup {
	authenticate := RemoteAuthenticator(conn)
	return func(ctx context.Context) (*itxv1.Grant, error) {
		token := auth.Token(ctx)
		if token == "" {
			return nil, auth.ErrNoToken
		}
		return authenticate(ctx, token)
	}
}
