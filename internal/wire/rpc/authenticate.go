package rpc

import (
	"context"
	"time"

	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/resident"
)

// RemoteAuthenticator returns a [Channel.Authenticate] that asks the registry, and remembers for a second.
func RemoteAuthenticator(conn grpc.ClientConnInterface) func(ctx context.Context, token string) (*itxv1.Grant, error) {
	authority := registryv1.NewAuthorityServiceClient(conn)
	grants := resident.NewMemo[string, *itxv1.Grant](10_000, time.Second)
	return func(ctx context.Context, token string) (*itxv1.Grant, error) {
		return grants.Get(token, func() (*itxv1.Grant, error) {
			reply, err := authority.Authenticate(ctx, &registryv1.AuthenticateRequest{Token: token})
			return reply.GetGrant(), err
		})
	}
}
