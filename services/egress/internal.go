package egress

import (
	"context"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/services/egress/approvals"
	"github.com/itx/itx/services/egress/exchange"
	"github.com/itx/itx/services/egress/mail"
	"github.com/itx/itx/services/egress/seal"
)

// vaultServer gives the other services, and this one's other replicas, what they need of secrets and keys.
type vaultServer struct {
	egressv1.UnsafeVaultServiceServer
	projects *exchange.Projects
	keys     *seal.Keys
}

func (s vaultServer) CheckSecrets(ctx context.Context, request *egressv1.CheckSecretsRequest) (*egressv1.CheckSecretsResponse, error) {
	p, err := s.projects.Get(ctx, request.GetNamespace())
	if err != nil {
		return nil, err
	}
	reply := new(egressv1.CheckSecretsResponse)
	for _, path := range request.GetPaths() {
		found, err := p.Secrets.Resolve(ctx, request.GetCaller(), path)
		if err != nil {
			return nil, err
		}
		reply.Resolved = append(reply.Resolved, found.Path())
	}
	return reply, p.Tenure.Check()
}

func (s vaultServer) CreateSigningSecret(ctx context.Context, request *egressv1.CreateSigningSecretRequest) (*egressv1.CreateSigningSecretResponse, error) {
	p, err := s.projects.Get(ctx, request.GetNamespace())
	if err != nil {
		return nil, err
	}
	return p.Secrets.CreateSigningSecret(ctx, request)
}

func (s vaultServer) DeleteSigningSecret(ctx context.Context, request *egressv1.DeleteSigningSecretRequest) (*egressv1.DeleteSigningSecretResponse, error) {
	p, err := s.projects.Get(ctx, request.GetNamespace())
	if err != nil {
		return nil, err
	}
	return &egressv1.DeleteSigningSecretResponse{}, p.Secrets.DeleteSigningSecret(ctx, request.GetPath())
}

func (s vaultServer) FinishRenewal(ctx context.Context, request *egressv1.FinishRenewalRequest) (*egressv1.FinishRenewalResponse, error) {
	p, err := s.projects.Get(ctx, request.GetNamespace())
	if err != nil {
		return nil, err
	}
	return &egressv1.FinishRenewalResponse{}, p.Secrets.FinishRenewal(ctx, request)
}

func (s vaultServer) ResealProject(ctx context.Context, request *egressv1.ResealProjectRequest) (*egressv1.ResealProjectResponse, error) {
	p, err := s.projects.Get(ctx, request.GetNamespace())
	if err != nil {
		return nil, err
	}
	return p.Secrets.ResealProject(ctx, request)
}

func (s vaultServer) Seal(_ context.Context, request *egressv1.SealRequest) (*egressv1.SealResponse, error) {
	return &egressv1.SealResponse{Sealed: s.keys.Wrap(request.GetPurpose(), request.GetData())}, nil
}

func (s vaultServer) Unseal(_ context.Context, request *egressv1.UnsealRequest) (*egressv1.UnsealResponse, error) {
	data, err := s.keys.Unwrap(request.GetPurpose(), request.GetSealed())
	return &egressv1.UnsealResponse{Data: data}, err
}

// channelServer verifies the requests that reach agents' channels, and sends their mail.
type channelServer struct {
	egressv1.UnsafeCourierServiceServer
	projects *exchange.Projects
}

func (s channelServer) Verify(ctx context.Context, request *egressv1.VerifyRequest) (*egressv1.VerifyResponse, error) {
	p, err := s.projects.Get(ctx, request.GetNamespace())
	if err != nil {
		return nil, err
	}
	valid, err := p.Secrets.Verify(ctx, request)
	return &egressv1.VerifyResponse{Valid: valid}, err
}

func (s channelServer) SendMail(ctx context.Context, request *egressv1.SendMailRequest) (*egressv1.SendMailResponse, error) {
	return &egressv1.SendMailResponse{}, mail.Send(ctx, s.projects, auth.From(ctx), request)
}

// holdServer holds calls for the registry's gates, and lets a caller that lost its replica wait again.
type holdServer struct {
	egressv1.UnsafeHoldServiceServer
	queue *approvals.Queue
}

func (s holdServer) Hold(request *egressv1.HoldRequest, stream egressv1.HoldService_HoldServer) error {
	return s.queue.HoldCall(stream.Context(), request, func(part *egressv1.AwaitResponse) error {
		return stream.Send(&egressv1.HoldResponse{ApprovalId: part.GetResponse().GetApprovalId(), Result: part.GetResult()})
	})
}

func (s holdServer) AwaitOutcome(request *egressv1.AwaitRequest, stream egressv1.HoldService_AwaitOutcomeServer) error {
	return s.queue.Await(stream.Context(), request.GetNamespace(), request.GetApprovalId(), stream.Send)
}
