package egress

import (
	"context"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/services/egress/approvals"
	"github.com/itx/itx/services/egress/exchange"
	"github.com/itx/itx/services/egress/fetch"
	"github.com/itx/itx/services/egress/mail"
	"github.com/itx/itx/services/egress/seal"
	"github.com/itx/itx/services/egress/secrets"
)

// internalServer serves the RPCs that only the other services, and this one's other replicas, can reach.
type internalServer struct {
	journal processor.Journal
	egressv1.UnsafeVaultServiceServer
	egressv1.UnsafeCourierServiceServer
	egressv1.UnsafeHoldServiceServer
	projects *exchange.Projects
	keys     *seal.Keys
	fetcher  fetch.Client
	queue    *approvals.Queue
}

// onSecrets passes a request to a method of the secrets of the project that it names.
func onSecrets[Request interface{ GetNamespace() string }, Reply any](
	ctx context.Context, projects *exchange.Projects, request Request, method func(*secrets.Project, context.Context, Request) (*Reply, error),
) (*Reply, error) {
	p, err := projects.Get(ctx, request.GetNamespace())
	if err != nil {
		return nil, err
	}
	return method(p.Secrets, ctx, request)
}

func (s internalServer) CheckSecrets(ctx context.Context, request *egressv1.CheckSecretsRequest) (*egressv1.CheckSecretsResponse, error) {
	return onSecrets(ctx, s.projects, request, (*secrets.Project).CheckSecrets)
}

func (s internalServer) CreateSigningSecret(ctx context.Context, request *egressv1.CreateSigningSecretRequest) (*egressv1.CreateSigningSecretResponse, error) {
	return onSecrets(ctx, s.projects, request, (*secrets.Project).CreateSigningSecret)
}

func (s internalServer) DeleteSigningSecret(ctx context.Context, request *egressv1.DeleteSigningSecretRequest) (*egressv1.DeleteSigningSecretResponse, error) {
	return onSecrets(ctx, s.projects, request, (*secrets.Project).DeleteSigningSecret)
}

func (s internalServer) FinishRenewal(ctx context.Context, request *egressv1.FinishRenewalRequest) (*egressv1.FinishRenewalResponse, error) {
	return onSecrets(ctx, s.projects, request, (*secrets.Project).FinishRenewal)
}

func (s internalServer) ResealProject(ctx context.Context, request *egressv1.ResealProjectRequest) (*egressv1.ResealProjectResponse, error) {
	return onSecrets(ctx, s.projects, request, (*secrets.Project).ResealProject)
}

func (s internalServer) Verify(ctx context.Context, request *egressv1.VerifyRequest) (*egressv1.VerifyResponse, error) {
	return onSecrets(ctx, s.projects, request, (*secrets.Project).Verify)
}

func (s internalServer) Seal(_ context.Context, request *egressv1.SealRequest) (*egressv1.SealResponse, error) {
	if request.GetPurpose() == seal.RunKeys {
		return &egressv1.SealResponse{Sealed: s.keys.Keep(seal.RunKeys, request.GetData())}, nil
	}
	return &egressv1.SealResponse{Sealed: s.keys.Wrap(request.GetPurpose(), request.GetData())}, nil
}

func (s internalServer) Unseal(ctx context.Context, request *egressv1.UnsealRequest) (*egressv1.UnsealResponse, error) {
	if request.GetPurpose() == seal.RunKeys {
		data, err := s.keys.Recover(ctx, s.journal, seal.RunKeys, request.GetSealed())
		return &egressv1.UnsealResponse{Data: data}, err
	}
	data, err := s.keys.Unwrap(request.GetPurpose(), request.GetSealed())
	return &egressv1.UnsealResponse{Data: data}, err
}

func (s internalServer) SendMail(ctx context.Context, request *egressv1.SendMailRequest) (*egressv1.SendMailResponse, error) {
	return &egressv1.SendMailResponse{}, mail.Send(ctx, s.projects, auth.From(ctx), request)
}

func (s internalServer) Hold(request *egressv1.HoldRequest, stream egressv1.HoldService_HoldServer) error {
	permitted, err := s.queue.HoldCall(stream.Context(), request, func(part *egressv1.AwaitResponse) error {
		return stream.Send(&egressv1.HoldResponse{ApprovalId: part.GetResponse().GetApprovalId(), Result: part.GetResult()})
	})
	if permitted {
		return stream.Send(&egressv1.HoldResponse{Permitted: true})
	}
	return err
}

func (s internalServer) FetchApproved(stream egressv1.HoldService_FetchApprovedServer) error {
	return serveFetch(s.queue, stream, new(fetch.Approved))
}

func (s internalServer) Recall(ctx context.Context, request *egressv1.RecallRequest) (*egressv1.RecallResponse, error) {
	a, err := s.queue.Recall(ctx, request.GetCaller())
	if a != nil || err != nil || request.GetRequest() == nil {
		return &egressv1.RecallResponse{ApprovalId: a.GetId(), Gated: len(a.GetCall().GetPath()) > 0}, err
	}
	head, err := fetch.ReadRequest(func() (*egressv1.FetchRequest, error) { return request.GetRequest(), nil })
	if err != nil {
		return &egressv1.RecallResponse{Repeatable: true}, nil //nolint:nilerr // It was never sent, and will be refused again.
	}
	repeatable, err := s.fetcher.Repeatable(ctx, request.GetCaller(), head)
	return &egressv1.RecallResponse{Repeatable: repeatable}, err
}

func (s internalServer) DropOutcome(ctx context.Context, request *egressv1.DropOutcomeRequest) (*egressv1.DropOutcomeResponse, error) {
	return &egressv1.DropOutcomeResponse{}, s.queue.DropOutcome(ctx, request.GetNamespace(), request.GetCallKey())
}

func (s internalServer) Settle(ctx context.Context, request *egressv1.SettleRequest) (*egressv1.SettleResponse, error) {
	return &egressv1.SettleResponse{}, s.queue.Settle(ctx, request)
}

func (s internalServer) EraseApprovals(ctx context.Context, request *egressv1.EraseApprovalsRequest) (*egressv1.EraseApprovalsResponse, error) {
	return &egressv1.EraseApprovalsResponse{}, s.queue.Erase(ctx, request)
}

func (s internalServer) CheckDeciders(ctx context.Context, request *egressv1.CheckDecidersRequest) (*egressv1.CheckDecidersResponse, error) {
	allowed, err := s.queue.CheckDeciders(ctx, request)
	return &egressv1.CheckDecidersResponse{Allowed: allowed}, err
}

func (s internalServer) AwaitOutcome(request *egressv1.AwaitRequest, stream egressv1.HoldService_AwaitOutcomeServer) error {
	return s.queue.Await(stream.Context(), request.GetNamespace(), request.GetApprovalId(), stream.Send)
}
