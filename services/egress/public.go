package egress

import (
	"context"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/approvals"
	"github.com/itx/itx/services/egress/exchange"
	"github.com/itx/itx/services/egress/fetch"
	"github.com/itx/itx/services/egress/secrets"
)

// egressServer serves the public API. The envelope of each call has the origin that its ref names.
type egressServer struct {
	egressv1.UnimplementedEgressServiceServer
	projects *exchange.Projects
	secrets  *secrets.Store
	queue    *approvals.Queue
	registry secrets.Directory
}

func (s egressServer) project(ctx context.Context) (*exchange.Project, error) {
	return s.projects.Get(ctx, auth.From(ctx).GetOrigin().GetProject())
}

// ownedProject is project for an action that needs an owner in person.
func (s egressServer) ownedProject(ctx context.Context, action string) (*exchange.Project, error) {
	if err := auth.RequireOwner(auth.From(ctx).GetGrant(), action); err != nil {
		return nil, err
	}
	return s.project(ctx)
}

func (s egressServer) Fetch(stream egressv1.EgressService_FetchServer) error {
	ctx := stream.Context()
	request, err := fetch.ReadRequest(stream.Recv)
	if err != nil {
		return err
	}
	result, err := fetch.Client{Projects: s.projects}.Do(ctx, auth.From(ctx), request)
	if err != nil {
		return err
	}
	if result.Response != nil {
		defer result.Response.Close()
		return result.Response.Stream(stream.Send)
	}
	err = s.queue.HoldRequest(ctx, auth.From(ctx), result.Held, func(part *egressv1.AwaitResponse) error { return stream.Send(part.GetResponse()) })
	if result.Sent { // A redirect was held, so the request must not be routed and sent again.
		return shard.Unmoved(err)
	}
	return err
}

func (s egressServer) SetSecret(ctx context.Context, request *egressv1.SetSecretRequest) (*egressv1.SetSecretResponse, error) {
	p, err := s.ownedProject(ctx, "writing a secret")
	if err != nil {
		return nil, err
	}
	info, err := p.Secrets.Set(ctx, auth.From(ctx), request)
	return &egressv1.SetSecretResponse{Secret: info}, err
}

func (s egressServer) DeleteSecret(ctx context.Context, request *egressv1.DeleteSecretRequest) (*egressv1.DeleteSecretResponse, error) {
	p, err := s.ownedProject(ctx, "deleting a secret")
	if err != nil {
		return nil, err
	}
	return &egressv1.DeleteSecretResponse{}, p.Secrets.Delete(ctx, auth.From(ctx), request.GetPath())
}

func (s egressServer) ListSecrets(ctx context.Context, request *egressv1.ListSecretsRequest) (*egressv1.ListSecretsResponse, error) {
	p, err := s.project(ctx)
	if err != nil {
		return nil, err
	}
	list, err := p.Secrets.List(ctx, auth.From(ctx), request)
	return &egressv1.ListSecretsResponse{Secrets: list}, err
}

func (s egressServer) ResealSecrets(ctx context.Context, _ *egressv1.ResealSecretsRequest) (*egressv1.ResealSecretsResponse, error) {
	if grant := auth.From(ctx).GetGrant(); grant.GetKind() != auth.Admin || !grant.GetOwner() {
		return nil, errs.Forbidden.Errorf("resealing the secrets needs an admin in person")
	}
	return s.secrets.ResealAll(ctx, s.registry)
}

func (s egressServer) SetRules(ctx context.Context, request *egressv1.SetRulesRequest) (*egressv1.SetRulesResponse, error) {
	p, err := s.ownedProject(ctx, "writing rules")
	if err != nil {
		return nil, err
	}
	return &egressv1.SetRulesResponse{Rules: request.GetRules()}, p.Rules.Replace(ctx, auth.From(ctx), request)
}

func (s egressServer) GetRules(ctx context.Context, _ *egressv1.GetRulesRequest) (*egressv1.GetRulesResponse, error) {
	if auth.IsConfined(auth.From(ctx).GetGrant()) {
		return nil, errs.Forbidden.Errorf("the rules are the whole project's, and confined code cannot read them")
	}
	p, err := s.project(ctx)
	if err != nil {
		return nil, err
	}
	list, err := p.Rules.Get()
	return &egressv1.GetRulesResponse{Rules: list}, err
}

func (s egressServer) ListApprovals(ctx context.Context, request *egressv1.ListApprovalsRequest) (*egressv1.ListApprovalsResponse, error) {
	list, err := s.queue.List(ctx, auth.From(ctx), request)
	return &egressv1.ListApprovalsResponse{Approvals: list}, err
}

func (s egressServer) GetApproval(ctx context.Context, request *egressv1.GetApprovalRequest) (*egressv1.GetApprovalResponse, error) {
	a, err := s.queue.Get(ctx, auth.From(ctx), request.GetId())
	return &egressv1.GetApprovalResponse{Approval: a}, err
}

func (s egressServer) DecideApproval(ctx context.Context, request *egressv1.DecideApprovalRequest) (*egressv1.DecideApprovalResponse, error) {
	a, err := s.queue.Decide(ctx, auth.From(ctx), request)
	return &egressv1.DecideApprovalResponse{Approval: a}, err
}

func (s egressServer) WatchApprovals(_ *egressv1.WatchApprovalsRequest, stream egressv1.EgressService_WatchApprovalsServer) error {
	return s.queue.Watch(stream.Context(), auth.From(stream.Context()), func(a *egressv1.Approval) error {
		return stream.Send(&egressv1.WatchApprovalsResponse{Approval: a})
	})
}
