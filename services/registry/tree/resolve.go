package tree

import (
	"cmp"
	"context"
	"errors"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/dispatch"
)

// NotFound is the error of a ref that does not exist. A ref outside the grant gets the same.
func NotFound(ref string) error {
	return errs.NotFound.Errorf("no project or context %.80q that this grant reaches; check the ref and the token", ref)
}

// Identify returns the id of the context that a ref names, and its project, if the grant reaches any part of
// that project. It works on any replica.
func (t *Tree) Identify(ctx context.Context, grant *itxv1.Grant, ref string) (id, project string, err error) {
	switch {
	case ref != ident.Self:
		id = ref
	case auth.IsConfined(grant):
		id = grant.GetRoot().GetContext()
	case len(grant.GetProjects()) > 0:
		id = grant.GetProjects()[0]
	default:
		id = ident.DefaultSlug
	}
	if project = ident.Parse(id).Project(); project == "" {
		if project, err = t.projectBySlug(ctx, id); err != nil {
			return "", "", err
		}
		id = project
	}
	if project == "" || !auth.InProject(grant, project) {
		return "", "", NotFound(ref)
	}
	return id, project, nil
}

var errNoSlug = errors.New("no project has the slug")

// projectBySlug returns a project's id, or "". Away from the holder of "global", the answer may be a second old.
func (t *Tree) projectBySlug(ctx context.Context, slug string) (id string, err error) {
	global, err := t.Get(ctx, ident.Global)
	if err == nil {
		global.Fold.View(func(state *registryv1.ContextState) { id = state.GetProjects()[slug].GetId() })
	}
	if !errors.Is(err, shard.ErrMoved) {
		return id, err
	}
	id, err = t.slugs.Get(slug, func() (string, error) {
		if ident.CheckSlug(slug) != nil {
			return "", errNoSlug
		}
		var project registryv1.Project
		found, err := t.Journal.ReadRecord(ctx, ident.Global, slugKey(slug), &project)
		if err == nil && !found {
			err = errNoSlug // An error is not remembered, so a new project is found at once.
		}
		return project.GetId(), err
	})
	if errors.Is(err, errNoSlug) {
		return "", nil
	}
	return id, err
}

// Resolve returns the context that a ref names, if the grant reaches it. That counts as a use of the context.
func (t *Tree) Resolve(ctx context.Context, grant *itxv1.Grant, ref string) (*Node, error) {
	id, _, err := t.Identify(ctx, grant, ref)
	if err != nil {
		return nil, err
	}
	n, err := t.Find(ctx, id)
	if err != nil {
		return nil, err
	}
	if n == nil || !auth.ReachesContext(grant, n.scope) {
		return nil, NotFound(ref)
	}
	t.Touch(n)
	return n, nil
}

// Context is Resolve for [dispatch.Rules].
func (t *Tree) Context(ctx context.Context, grant *itxv1.Grant, ref string) (dispatch.Context, error) {
	n, err := t.Resolve(ctx, grant, ref)
	if err != nil {
		return nil, err
	}
	return n, nil
}

// Storage returns what a capability needs to keep state for the context that a ref names.
func (t *Tree) Storage(ctx context.Context, grant *itxv1.Grant, ref string) (capability.Storage, error) {
	n, err := t.Resolve(ctx, grant, ref)
	if err != nil {
		return capability.Storage{}, err
	}
	return capability.Storage{Scope: n.scope, Journal: t.Journal, Tenure: n.Tenure()}, nil
}

// Enter is how an RPC of the registry begins. It resolves the request's ref under the caller's grant, and passes
// the guards of path, the capability path that does the same as the RPC. A verb of the kernel has no such path.
func (t *Tree) Enter(ctx context.Context, ref string, path ...string) (*Node, *itxv1.Grant, error) {
	caller := auth.From(ctx)
	grant := caller.GetGrant()
	n, err := t.Resolve(ctx, grant, ref)
	switch {
	case err != nil:
	case grant.GetKind() == auth.Approver:
		err = dispatch.ErrApprover
	// A call that was dispatched from this context has passed its guards already.
	case len(path) > 0 && caller.GetOrigin().GetContext() != n.ID():
		_, err = t.rules.Admit(ctx, n, grant, path)
		err = cmp.Or(n.Tenure().Check(), err)
	}
	return n, grant, err
}

// EnterAsOwner is Enter for an RPC that only an owner may make. doing is a phrase such as "listing tokens".
func (t *Tree) EnterAsOwner(ctx context.Context, ref, doing string, path ...string) (*Node, error) {
	n, grant, err := t.Enter(ctx, ref, path...)
	if err != nil {
		return nil, err
	}
	return n, auth.RequireOwner(grant, doing)
}

// Descendant returns the child of n that has a name, or the context at or below n that has an id.
func (t *Tree) Descendant(ctx context.Context, n *Node, idOrName string) (found *Node, err error) {
	if ident.Parse(idOrName).Project() == n.scope.GetProject() {
		found, err = t.Find(ctx, idOrName)
	} else {
		found, err = t.childNamed(ctx, n, idOrName)
	}
	if err == nil && (found == nil || !found.Within(n.ID())) {
		return nil, errs.NotFound.Errorf("no context %.80q under this one; contexts.list() shows those that there are", idOrName)
	}
	return found, err
}
