package registry

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// notFound is the error of a ref that does not exist, and the same for one outside the grant.
func notFound(ref string) error {
	return errs.NotFound.Errorf("no project or context %.80q that this grant reaches; check the ref and the token", ref)
}

// route returns the project whose holder must serve a request.
func (s *Service) route(ctx context.Context, request proto.Message) (string, error) {
	switch r := request.(type) {
	case *registryv1.CreateProjectRequest, *registryv1.ListProjectsRequest, *registryv1.DeleteProjectRequest,
		*registryv1.CreateSignInRequest, *registryv1.EndSignInsRequest, *registryv1.OpenSessionRequest, *registryv1.CloseSessionRequest:
		return ident.Global, nil
	case *registryv1.CallLiveRequest, *registryv1.BindLiveRequest:
		return "", nil
	case *registryv1.AuthenticateRequest:
		project, _, _ := ident.ParseToken(r.GetToken())
		return project, nil
	case *registryv1.AdmitRequest:
		return s.projectOf(ctx, r.GetGrant(), r.GetRef())
	case *registryv1.SettleProjectRequest:
		return r.GetProject().GetId(), nil
	case interface{ GetRef() string }:
		return s.projectOf(ctx, auth.From(ctx).GetGrant(), r.GetRef())
	case interface{ GetContext() string }:
		project, _ := ident.ProjectOf(r.GetContext())
		return project, nil
	}
	return "", nil
}

func (s *Service) projectOf(ctx context.Context, grant *itxv1.Grant, ref string) (string, error) {
	_, project, err := s.identify(ctx, grant, ref)
	return project, err
}

// identify returns the id of the context that a ref names, and its project, if the grant reaches any
// part of that. It works on any replica.
func (s *Service) identify(ctx context.Context, grant *itxv1.Grant, ref string) (id, project string, err error) {
	if id = ref; ref == ident.Self {
		id = ident.DefaultSlug
		if auth.IsConfined(grant) {
			id = grant.GetRoot().GetContext()
		} else if len(grant.GetProjects()) > 0 {
			id = grant.GetProjects()[0]
		}
	}
	project, ok := ident.ProjectOf(id)
	if !ok {
		if project, err = s.projectBySlug(ctx, id); err != nil {
			return "", "", err
		}
		id = project
	}
	if project == "" || !auth.InProject(grant, project) {
		return "", "", notFound(ref)
	}
	return id, project, nil
}

// resolve returns the context that a ref names, if the grant reaches it and this replica holds it.
func (s *Service) resolve(ctx context.Context, grant *itxv1.Grant, ref string) (*node, error) {
	id, project, err := s.identify(ctx, grant, ref)
	if err != nil {
		return nil, err
	}
	n, err := s.find(ctx, project, id)
	if errors.Is(err, errNoContext) || err == nil && !auth.ReachesContext(grant, n.scope) {
		return nil, notFound(ref)
	}
	if err == nil {
		s.touch(n)
	}
	return n, err
}

// enter resolves the ref of an RPC and passes the guards of the capability path that does the same. The
// kernel's verbs have no such path. A call that dispatch has passed on from that context has done so.
func (s *Service) enter(ctx context.Context, ref string, path ...string) (*node, *itxv1.Grant, error) {
	caller := auth.From(ctx)
	grant := caller.GetGrant()
	n, err := s.resolve(ctx, grant, ref)
	switch {
	case err != nil:
	case grant.GetKind() == auth.Approver:
		err = errApprover
	case len(path) > 0 && caller.GetOrigin().GetContext() != n.scope.GetContext():
		_, err = s.admit(n, grant, path)
	}
	return n, grant, err
}

// descendant returns the child of n that has a name, or the context at or below n that has an id.
func (s *Service) descendant(ctx context.Context, n *node, idOrName string) (*node, error) {
	id := idOrName
	if project, isID := ident.ProjectOf(id); !isID || project != n.scope.GetProject() {
		var err error
		if id, err = s.childNamed(ctx, n, idOrName); err != nil {
			return nil, err
		}
	}
	found, err := s.find(ctx, n.scope.GetProject(), id)
	if errors.Is(err, errNoContext) || err == nil && !found.within(n.scope.GetContext()) {
		return nil, errs.NotFound.Errorf("no context %.80q under this one; contexts.list() shows those that there are", idOrName)
	}
	return found, err
}
