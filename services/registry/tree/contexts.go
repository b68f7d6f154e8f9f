package tree

import (
	"context"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// defaultIdleTTL is how long a context with no name may be idle.
const defaultIdleTTL = 7 * 24 * time.Hour

// Contexts serves the RPCs that make, find and delete child contexts.
type Contexts struct {
	Tree      *Tree
	Retention *Retention
	// SetParent checks the `parent` option of extend, which is not null, and sets it on a new child of n.
	SetParent func(ctx context.Context, n *Node, parent value.Value, child *registryv1.ContextCreated) error
}

func newChild(name string, idleTTLMs int64) *registryv1.ContextCreated {
	if name == "" && idleTTLMs == 0 {
		idleTTLMs = defaultIdleTTL.Milliseconds()
	}
	return &registryv1.ContextCreated{Name: name, IdleTtlMs: idleTTLMs}
}

// Extend implements [registryv1.RegistryServiceServer].
func (c Contexts) Extend(ctx context.Context, request *registryv1.ExtendRequest) (*registryv1.ExtendResponse, error) {
	n, grant, err := c.Tree.Enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	wanted := newChild(request.GetName(), request.GetIdleTtlMs())
	if parent := value.Value(request.GetParent()); parent != "" && parent != value.Null {
		if err := c.SetParent(ctx, n, parent, wanted); err != nil {
			return nil, errs.From(err).Prefixf("parent")
		}
	}
	child, err := c.Tree.Child(ctx, n, grant, wanted)
	if err != nil {
		return nil, err
	}
	return &registryv1.ExtendResponse{Context: child.info}, nil
}

// Narrow implements [registryv1.RegistryServiceServer].
func (c Contexts) Narrow(ctx context.Context, request *registryv1.NarrowRequest) (*registryv1.NarrowResponse, error) {
	n, grant, err := c.Tree.Enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	wanted := newChild(request.GetName(), request.GetIdleTtlMs())
	if wanted.Narrow, err = c.Tree.rules.NewNarrowing(NewGuardID(), n, grant, request.GetAllow()); err != nil {
		return nil, err
	}
	child, err := c.Tree.Child(ctx, n, grant, wanted)
	if err != nil {
		return nil, err
	}
	return &registryv1.NarrowResponse{Context: child.info}, nil
}

// GetContext implements [registryv1.RegistryServiceServer].
func (c Contexts) GetContext(ctx context.Context, request *registryv1.GetContextRequest) (*registryv1.GetContextResponse, error) {
	n, _, err := c.Tree.Enter(ctx, request.GetRef(), "contexts", "get")
	if err == nil {
		n, err = c.Tree.Descendant(ctx, n, request.GetId())
	}
	if err != nil {
		return nil, err
	}
	return &registryv1.GetContextResponse{Context: n.info}, nil
}

// ListContexts implements [registryv1.RegistryServiceServer].
func (c Contexts) ListContexts(ctx context.Context, request *registryv1.ListContextsRequest) (*registryv1.ListContextsResponse, error) {
	n, _, err := c.Tree.Enter(ctx, request.GetRef(), "contexts", "list")
	if err != nil {
		return nil, err
	}
	var after string
	if request.GetAfter() != "" {
		last, err := c.Tree.Descendant(ctx, n, request.GetAfter())
		if err != nil {
			return nil, errs.From(err).Prefixf("after")
		}
		after = last.scope.GetBase()
	}
	page, err := c.Tree.below(ctx, n.scope.GetProject(), n.scope.GetBase(), after, request.GetLimit())
	return &registryv1.ListContextsResponse{Contexts: page}, err
}

// DeleteContext implements [registryv1.RegistryServiceServer].
func (c Contexts) DeleteContext(ctx context.Context, request *registryv1.DeleteContextRequest) (*registryv1.DeleteContextResponse, error) {
	n, grant, err := c.Tree.Enter(ctx, request.GetRef(), "contexts", "delete")
	if err != nil {
		return nil, err
	}
	target, err := c.Tree.Descendant(ctx, n, request.GetId())
	switch {
	case err != nil:
		return nil, err
	case target == n:
		return nil, errs.BadRequest.Errorf("a context cannot delete itself; delete it from its parent, or a project with projects.delete")
	case target.created.GetHosted():
		return nil, errs.BadRequest.Errorf("the context is that of the agent %q, and goes with it; use agents.get(path).delete()", target.scope.GetBase())
	}
	return &registryv1.DeleteContextResponse{}, c.Retention.deleteAs(ctx, grant, target)
}
