package agents

import (
	"context"
	"slices"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/collection"
	"github.com/itx/itx/services/agents/relay"
	"github.com/itx/itx/services/agents/scripts"
)

// inlet implements [agentsv1.InletServiceServer], which only the gateway and the other services call.
type inlet struct {
	agentsv1.UnsafeInletServiceServer
	agents      *agent.Set
	collections *collection.Collections
	scripts     *scripts.Runner
	relay       *relay.Relay
	authority   registryv1.AuthorityServiceClient
}

func (s *inlet) ProcessEvents(ctx context.Context, request *agentsv1.ProcessEventsRequest) (_ *agentsv1.ProcessEventsResponse, err error) {
	// Another subscription may have copied events of these types into the stream, and those are not its own.
	events := slices.DeleteFunc(slices.Clone(request.GetEvents()), func(e *streamsv1.Event) bool { return e.GetSource().GetCopiedFrom() != nil })
	switch {
	case len(events) == 0:
	case events[0].GetPath() == scripts.ApprovalsPath:
		err = s.scripts.ApprovalsSettled(ctx, request.GetProject(), events)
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
	return &agentsv1.EraseResponse{}, s.collections.Remove(ctx, a)
}

func (s *inlet) AwaitAnswer(ctx context.Context, request *agentsv1.AwaitAnswerRequest) (*agentsv1.AwaitAnswerResponse, error) {
	a, err := s.agents.Load(ctx, request.GetProject(), request.GetPath())
	if err != nil {
		return nil, err
	}
	return a.AwaitAnswer(ctx, request.GetOffset())
}
