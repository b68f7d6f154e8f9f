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

func (v vault) Seal(_ context.Context, request *egressv1.SealRequest) (*egressv1.SealResponse, error) {
	return &egressv1.SealResponse{Sealed: v.s.keys.Wrap(request.GetPurpose(), request.GetData())}, nil
}

func (v vault) Unseal(_ context.Context, request *egressv1.UnsealRequest) (*egressv1.UnsealResponse, error) {
	data, err := v.s.keys.Unwrap(request.GetPurpose(), request.GetSealed())
	return &egressv1.UnsealResponse{Data: data}, err
}
