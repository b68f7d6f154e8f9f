package registry

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/services/registry/apps"
	"github.com/itx/itx/services/registry/calls"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/entries"
	"github.com/itx/itx/services/registry/history"
	"github.com/itx/itx/services/registry/identity"
	"github.com/itx/itx/services/registry/inspect"
	"github.com/itx/itx/services/registry/live"
	"github.com/itx/itx/services/registry/runs"
	"github.com/itx/itx/services/registry/tree"
	"github.com/itx/itx/services/registry/usage"
)

// public implements RegistryService. Each of its parts has the handlers for its own state.
type public struct {
	registryv1.UnsafeRegistryServiceServer
	tree.Contexts
	tree.Gates
	tree.Settings
	*tree.Projects
	*entries.Editor
	*calls.Router
	*inspect.Inspector
	*runs.Runner
	runs.Confined
	identity.Tokens
	identity.SignIns
	*usage.Recorder
	history.Eraser
	*apps.Exposures
}

// Invoke makes a call, and traces it if the caller is confined.
func (p *public) Invoke(ctx context.Context, request *registryv1.InvokeRequest) (*registryv1.InvokeResponse, error) {
	return p.Runner.Invoke(ctx, request, p.Router.Invoke)
}

// internal implements AuthorityService, which only services and other replicas can call.
type internal struct {
	registryv1.UnsafeAuthorityServiceServer
	admitter
	*identity.Keyrings
	identity.SignIns
	*tree.Projects
	*tree.Hosting
	history.Journals
	*calls.Router
	*runs.Runner
	*entries.Providers
	*live.Table
}

var (
	_ registryv1.RegistryServiceServer  = (*public)(nil)
	_ registryv1.AuthorityServiceServer = (*internal)(nil)
)

// An admitter applies a context's guards to the RPCs of other services.
type admitter struct {
	tree     *tree.Tree
	rules    *dispatch.Rules
	keyrings *identity.Keyrings
}

func (a admitter) Admit(ctx context.Context, request *registryv1.AdmitRequest) (*registryv1.AdmitResponse, error) {
	grant, ref := request.GetGrant(), request.GetRef()
	if root := grant.GetRoot(); request.GetNamespace() && root != nil && (ref == root.GetProject() || ref == root.GetSlug()) {
		ref = root.GetContext()
	}
	n, err := a.tree.Resolve(ctx, grant, ref)
	if err == nil && request.GetCheckToken() {
		err = a.keyrings.CheckToken(ctx, grant, n.Scope().GetProject())
	}
	if err != nil {
		return nil, err
	}
	reply := &registryv1.AdmitResponse{Origin: n.Scope()}
	if len(request.GetPath()) > 0 {
		reply, err = a.rules.Admit(ctx, n, grant, request.GetPath())
		err = cmp.Or(n.Tenure().Check(), err)
	}
	return reply, err
}

// route returns the project whose holder must serve a request, or "" if any replica may.
func (s *Service) route(ctx context.Context, request proto.Message) (project string, err error) {
	if project, ok := identity.Route(request); ok {
		return project, nil
	}
	switch r := request.(type) {
	case *registryv1.CreateProjectRequest, *registryv1.ListProjectsRequest, *registryv1.DeleteProjectRequest:
		project = ident.Global
	case *registryv1.CallLiveRequest, *registryv1.BindLiveRequest: // These are sent to the replica that has the session.
	case *registryv1.AdmitRequest:
		_, project, err = s.tree.Identify(ctx, r.GetGrant(), r.GetRef())
	case *registryv1.ReleaseRequest: // That of a held request names no context.
		project = cmp.Or(ident.Parse(r.GetContext()).Project(), r.GetCaller().GetOrigin().GetProject())
	case *registryv1.SettleProjectRequest:
		project = r.GetProject().GetId()
	case interface{ GetRef() string }:
		_, project, err = s.tree.Identify(ctx, auth.From(ctx).GetGrant(), r.GetRef())
	case interface{ GetContext() string }:
		project = ident.Parse(r.GetContext()).Project()
	}
	return project, err
}
