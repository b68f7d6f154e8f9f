package agents

import (
	"cmp"
	"context"
	"slices"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/collection"
	"github.com/itx/itx/services/agents/notify"
	"github.com/itx/itx/services/agents/relay"
	"github.com/itx/itx/services/agents/scripts"
	"github.com/itx/itx/services/agents/spending"
	"github.com/itx/itx/services/agents/template"
)

// inlet implements [agentsv1.InletServiceServer], which only the gateway and the other services call.
type inlet struct {
	agentsv1.UnsafeInletServiceServer
	agents      *agent.Set
	collections *collection.Collections
	scripts     *scripts.Runner
	relay       *relay.Relay
	notices     *notify.Service
	books       *spending.Books
	templates   *template.Store
	authority   registryv1.AuthorityServiceClient
}

func (s *inlet) ProcessEvents(ctx context.Context, request *agentsv1.ProcessEventsRequest) (_ *agentsv1.ProcessEventsResponse, err error) {
	// Another subscription may have copied events of these types into the stream, and those are not its own.
	events := slices.DeleteFunc(slices.Clone(request.GetEvents()), func(e *streamsv1.Event) bool { return e.GetSource().GetCopiedFrom() != nil })
	switch {
	case len(events) == 0:
	case events[0].GetPath() == streampath.Approvals:
		// Each has a subscription of its own, and passes over the other's types.
		err = cmp.Or(s.scripts.ApprovalsSettled(ctx, request.GetProject(), events), s.notices.Receive(ctx, request.GetProject(), events))
	default:
		err = s.collections.Receive(ctx, request.GetProject(), events)
	}
	return &agentsv1.ProcessEventsResponse{}, err
}

// projectOfHook returns the id of the project that a hook's URL names by its id or its slug.
func (s *inlet) projectOfHook(ctx context.Context, request *agentsv1.HookRequest) (string, error) {
	admitted, err := s.authority.Admit(ctx, &registryv1.AdmitRequest{Grant: &itxv1.Grant{Kind: auth.Admin}, Ref: request.GetProject()})
	scope := admitted.GetOrigin()
	if errs.Is(err, errs.NotFound) || request.GetProject() == ident.Self || scope.GetContext() != scope.GetProject() {
		return "", relay.ErrNoHook
	}
	return scope.GetProject(), err
}

func (s *inlet) Hook(ctx context.Context, request *agentsv1.HookRequest) (*agentsv1.HookResponse, error) {
	project, err := s.projectOfHook(ctx, request)
	if err != nil {
		return nil, err
	}
	return s.relay.Hook(ctx, project, request)
}

func (s *inlet) Erase(ctx context.Context, request *agentsv1.EraseRequest) (*agentsv1.EraseResponse, error) {
	if err := s.agents.Erase(ctx, request.GetProject(), request.GetPath(), request.GetContext()); err != nil {
		return nil, err
	}
	a, err := s.agents.Load(ctx, request.GetProject(), request.GetPath())
	if err != nil {
		return nil, err
	}
	// The agent of a tenant that has been deleted leaves no trace, not even of its deletion.
	var withTenant bool
	if tenant := agentpath.Tenant(a.Path); tenant != "" {
		_, err := s.authority.Admit(ctx, &registryv1.AdmitRequest{Grant: auth.Installed(nil, a.Project), Ref: tenant})
		withTenant = errs.Is(err, errs.NotFound)
	}
	return &agentsv1.EraseResponse{}, s.collections.RemoveRow(ctx, a, request.GetContext(), withTenant)
}

func (s *inlet) Forget(ctx context.Context, request *agentsv1.ForgetRequest) (*agentsv1.ForgetResponse, error) {
	project, contexts := request.GetProject(), request.GetContexts()
	err := cmp.Or(s.books.Forget(ctx, project, contexts, request.GetKeepHistory()), s.templates.Forget(ctx, project, contexts), s.notices.Forget(ctx, project, contexts))
	if err == nil && !request.GetKeepHistory() && !agentpath.Is(request.GetBase()) {
		err = s.collections.Forget(ctx, project, contexts)
	}
	return &agentsv1.ForgetResponse{}, err
}

func (s *inlet) EraseLedger(ctx context.Context, request *agentsv1.EraseLedgerRequest) (*agentsv1.EraseLedgerResponse, error) {
	return &agentsv1.EraseLedgerResponse{}, s.books.EraseLedger(ctx, request.GetProject(), request.GetBefore())
}

func (s *inlet) RunChanged(ctx context.Context, request *agentsv1.RunChangedRequest) (*agentsv1.RunChangedResponse, error) {
	a, err := s.agents.Load(ctx, request.GetProject(), request.GetPath())
	if err != nil {
		return nil, err
	}
	if err := s.scripts.CheckRun(ctx, a, request.GetExecutionId()); !errs.Is(err, errs.NotFound) {
		return &agentsv1.RunChangedResponse{}, cmp.Or(err, a.Tenure().Check())
	}
	return &agentsv1.RunChangedResponse{}, nil // The agent has been deleted.
}

func (s *inlet) AwaitAnswer(ctx context.Context, request *agentsv1.AwaitAnswerRequest) (*agentsv1.AwaitAnswerResponse, error) {
	a, err := s.agents.Load(ctx, request.GetProject(), request.GetPath())
	if err != nil {
		return nil, err
	}
	return a.AwaitAnswer(ctx, request.GetOffset())
}
