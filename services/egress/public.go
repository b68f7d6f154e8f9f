package egress

import (
	"context"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/approvals"
	"github.com/itx/itx/services/egress/exchange"
	"github.com/itx/itx/services/egress/fetch"
	"github.com/itx/itx/services/egress/permissions"
	"github.com/itx/itx/services/egress/rules"
	"github.com/itx/itx/services/egress/secrets"
)

// egressServer serves the public API. The envelope of each call has the origin that its ref names.
type egressServer struct {
	egressv1.UnsafeEgressServiceServer
	projects    *exchange.Projects
	secrets     *secrets.Store
	queue       *approvals.Queue
	authority   registryv1.AuthorityServiceClient
	permissions *permissions.Store
	registry    registryv1.RegistryServiceClient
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
	if auth.IsConfinedTokensOwn(auth.From(stream.Context())) {
		traced := &tracedFetch{EgressService_FetchServer: stream, authority: s.authority}
		err := serveFetch(s.queue, traced, nil)
		return traced.trace.End(err)
	}
	return serveFetch(s.queue, stream, nil)
}

func serveFetch(queue *approvals.Queue, stream egressv1.EgressService_FetchServer, approved *fetch.Approved) error {
	request, err := fetch.ReadRequest(stream.Recv)
	if err != nil {
		return err
	}
	ctx := stream.Context()
	return queue.Fetch(ctx, auth.From(ctx), request, approved, func(part *egressv1.AwaitResponse) error { return stream.Send(part.GetResponse()) })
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
	return &egressv1.GetRulesResponse{Rules: list, Revision: rules.Revision(list)}, err
}

func (s egressServer) ListApprovals(ctx context.Context, request *egressv1.ListApprovalsRequest) (*egressv1.ListApprovalsResponse, error) {
	return s.queue.List(ctx, auth.From(ctx), request)
}

func (s egressServer) GetApproval(ctx context.Context, request *egressv1.GetApprovalRequest) (*egressv1.GetApprovalResponse, error) {
	a, err := s.queue.Get(ctx, auth.From(ctx), request.GetId())
	return &egressv1.GetApprovalResponse{Approval: a}, err
}

func (s egressServer) DecideApproval(ctx context.Context, request *egressv1.DecideApprovalRequest) (*egressv1.DecideApprovalResponse, error) {
	a, err := s.queue.Decide(ctx, auth.From(ctx), request)
	return &egressv1.DecideApprovalResponse{Approval: a}, routedAgain(err)
}

// routedAgain has a decision tried again if a service that it needs was unavailable, as while a replica's shards move.
// Only the first decision counts, so that is safe even if this one was stored.
func routedAgain(err error) error {
	if errs.Is(err, errs.Unavailable) {
		return shard.ErrMoved
	}
	return err
}

func (s egressServer) WithdrawApproval(ctx context.Context, request *egressv1.WithdrawApprovalRequest) (*egressv1.WithdrawApprovalResponse, error) {
	a, err := s.queue.Withdraw(ctx, auth.From(ctx), request.GetId())
	return &egressv1.WithdrawApprovalResponse{Approval: a}, routedAgain(err)
}

func (s egressServer) ResumeApprovals(ctx context.Context, request *egressv1.ResumeApprovalsRequest) (*egressv1.ResumeApprovalsResponse, error) {
	ids, err := s.queue.Resume(ctx, auth.From(ctx), request.GetId())
	return &egressv1.ResumeApprovalsResponse{Resumed: ids}, err
}

func (s egressServer) Permit(ctx context.Context, request *egressv1.PermitRequest) (*egressv1.PermitResponse, error) {
	caller := auth.From(ctx)
	wanted := &egressv1.Permission{
		Context: caller.GetOrigin().GetContext(), Channel: request.GetChannel(), Template: request.GetTemplate(),
		Host: request.GetHost(), Methods: request.GetMethods(), Path: request.GetPath(),
	}
	if name := request.GetContext(); name != "" && name != wanted.GetContext() {
		found, err := s.registry.GetContext(ctx, &registryv1.GetContextRequest{Ref: wanted.GetContext(), Id: name})
		if err != nil {
			return nil, errs.From(err).Prefixf("context")
		}
		wanted.Context = found.GetContext().GetId()
	}
	permission, err := s.queue.Permit(ctx, caller, wanted)
	return &egressv1.PermitResponse{Permission: permission}, err
}

func (s egressServer) ListPermissions(ctx context.Context, _ *egressv1.ListPermissionsRequest) (*egressv1.ListPermissionsResponse, error) {
	p, err := s.permissions.Project(ctx, auth.From(ctx).GetOrigin().GetProject())
	if err != nil {
		return nil, err
	}
	list, err := p.List(auth.From(ctx))
	return &egressv1.ListPermissionsResponse{Permissions: list}, err
}

func (s egressServer) ForgetPermission(ctx context.Context, request *egressv1.ForgetPermissionRequest) (*egressv1.ForgetPermissionResponse, error) {
	caller := auth.From(ctx)
	if err := auth.RequireOwner(caller.GetGrant(), "revoking a permission"); err != nil {
		return nil, err
	}
	p, err := s.permissions.Project(ctx, caller.GetOrigin().GetProject())
	if err != nil {
		return nil, err
	}
	return &egressv1.ForgetPermissionResponse{}, p.Forget(ctx, caller, request.GetId())
}

func (s egressServer) WatchApprovals(_ *egressv1.WatchApprovalsRequest, stream egressv1.EgressService_WatchApprovalsServer) error {
	return s.queue.Watch(stream.Context(), auth.From(stream.Context()), func(a *egressv1.Approval) error {
		return stream.Send(&egressv1.WatchApprovalsResponse{Approval: a})
	})
}
