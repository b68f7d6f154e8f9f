package registry

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// GetContext implements [registryv1.RegistryServiceServer].
func (s *Service) GetContext(ctx context.Context, request *registryv1.GetContextRequest) (*registryv1.GetContextResponse, error) {
	n, _, err := s.enter(ctx, request.GetRef(), "contexts", "get")
	if err == nil {
		n, err = s.descendant(ctx, n, request.GetId())
	}
	if err != nil {
		return nil, err
	}
	return &registryv1.GetContextResponse{Context: cmp.Or(n.info, infoOf(n.created, nil))}, nil
}

// ListContexts implements [registryv1.RegistryServiceServer].
func (s *Service) ListContexts(ctx context.Context, request *registryv1.ListContextsRequest) (*registryv1.ListContextsResponse, error) {
	n, _, err := s.enter(ctx, request.GetRef(), "contexts", "list")
	if err != nil {
		return nil, err
	}
	var after string
	if request.GetAfter() != "" {
		last, err := s.descendant(ctx, n, request.GetAfter())
		if err != nil {
			return nil, errs.From(err).Prefixf("after")
		}
		after = last.scope.GetBase()
	}
	page, err := s.descendants(ctx, n.scope.GetProject(), n.scope.GetBase(), after, request.GetLimit())
	return &registryv1.ListContextsResponse{Contexts: page}, err
}

// descendants returns a page of the contexts below a base, after the one with another.
func (s *Service) descendants(ctx context.Context, project, base, after string, limit int32) (page []*registryv1.ContextInfo, err error) {
	found, err := s.journal.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{Namespace: project, Prefix: treeKey(childrenOf(base)), After: treeKey(after), Limit: limit})
	if err != nil {
		return nil, err
	}
	for _, record := range found.GetRecords() {
		info := new(registryv1.ContextInfo)
		if err := proto.Unmarshal(record.GetValue(), info); err != nil {
			return nil, err
		}
		page = append(page, info)
	}
	return page, nil
}

// eachDescendant calls visit with the id of each context below a base, several at once.
func (s *Service) eachDescendant(ctx context.Context, project, base string, visit func(ctx context.Context, id string) error) error {
	for after := ""; ; {
		page, err := s.descendants(ctx, project, base, after, 0)
		if err != nil || len(page) == 0 {
			return err
		}
		visits, ctx := errgroup.WithContext(ctx)
		visits.SetLimit(32)
		for _, info := range page {
			after = info.GetBase()
			visits.Go(func() error { return visit(ctx, info.GetId()) })
		}
		if err := visits.Wait(); err != nil {
			return err
		}
	}
}

// DeleteContext implements [registryv1.RegistryServiceServer].
func (s *Service) DeleteContext(ctx context.Context, request *registryv1.DeleteContextRequest) (*registryv1.DeleteContextResponse, error) {
	n, grant, err := s.enter(ctx, request.GetRef(), "contexts", "delete")
	if err != nil {
		return nil, err
	}
	target, err := s.descendant(ctx, n, request.GetId())
	if err != nil {
		return nil, err
	}
	if target == n {
		return nil, errs.BadRequest.Errorf("a context cannot delete itself; delete it from its parent, or a project with projects.delete")
	}
	if target.created.GetHosted() {
		return nil, errs.BadRequest.Errorf("the context is that of the agent %q, and goes with it; use agents.get(path).delete()", target.scope.GetBase())
	}
	if err := s.checkMayRemoveTree(ctx, grant, target); err != nil {
		return nil, err
	}
	return &registryv1.DeleteContextResponse{}, s.remove(ctx, target, "deleted")
}

// checkMayRemoveTree is checkMayRemove for a context and its descendants.
func (s *Service) checkMayRemoveTree(ctx context.Context, grant *itxv1.Grant, n *node) error {
	if grant.GetOwner() {
		return nil
	}
	check := func(ctx context.Context, id string) error {
		return s.checkMayRemove(ctx, grant, n.scope.GetProject(), id)
	}
	if err := check(ctx, n.scope.GetContext()); err != nil {
		return err
	}
	return s.eachDescendant(ctx, n.scope.GetProject(), n.scope.GetBase(), check)
}

// checkMayRemove returns an error if a context has anything that the grant could not remove by itself.
func (s *Service) checkMayRemove(ctx context.Context, grant *itxv1.Grant, project, id string) error {
	n, err := s.find(ctx, project, id)
	if errors.Is(err, errNoContext) {
		return nil
	}
	if err != nil {
		return err
	}
	// An agent's narrowing and its own entries are the platform's, and stand for whoever made it.
	guarded := slices.ContainsFunc(n.guards(), func(g *registryv1.GuardInstalled) bool {
		return !mayLift(grant, g.GetInstaller()) && (!n.created.GetHosted() || g.GetGuard().GetKind() != narrowKind)
	})
	provided := slices.ContainsFunc(n.provisions(0), func(p *registryv1.Provision) bool {
		return !auth.Overrules(grant, p.GetProvided().GetInstaller()) && p.GetProvided().GetDurableObject() == nil
	})
	if guarded || provided || !auth.Overrules(grant, n.created.GetCreator()) {
		return errs.Forbidden.Errorf("a wider grant made, guarded or provided in the context %s, and only one as wide can delete it", id)
	}
	return nil
}
