package egress

import (
	"context"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
)

// vault is the door of the other services, and of this one's other replicas, to the secrets.
type vault struct {
	egressv1.UnsafeVaultServiceServer
	s *Service
}

func (v vault) CheckSecrets(ctx context.Context, request *egressv1.CheckSecretsRequest) (*egressv1.CheckSecretsResponse, error) {
	p, err := v.s.project(ctx, request.GetNamespace())
	if err != nil {
		return nil, err
	}
	reply, n := new(egressv1.CheckSecretsResponse), namerOf(request.GetCaller())
	for _, path := range request.GetPaths() {
		found, err := v.s.resolve(ctx, p, n, path)
		if err != nil {
			return nil, err
		}
		reply.Resolved = append(reply.Resolved, found.path())
	}
	return reply, p.tenure.Check()
}
