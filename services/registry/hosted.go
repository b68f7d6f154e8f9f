package registry

import (
	"cmp"
	"context"
	"errors"
	"path"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// existing returns the context with an id, for a service. It checks no grant.
func (s *Service) existing(ctx context.Context, id string) (*node, error) {
	project, _ := ident.ProjectOf(id)
	n, err := s.find(ctx, project, id)
	if errors.Is(err, errNoContext) {
		return nil, notFound(id)
	}
	return n, err
}

// hostContext makes the context of a domain object. Its entries and its narrowing are installed as by a
// member, so that the object's own code can neither replace nor lift them.
func (s *Service) hostContext(ctx context.Context, request *registryv1.HostRequest) (*registryv1.HostResponse, error) {
	origin, err := s.existing(ctx, request.GetContext())
	if err != nil {
		return nil, err
	}
	project, base := origin.scope.GetProject(), request.GetBase()
	hosting := s.hosting(project, base)
	hosting.Lock()
	defer hosting.Unlock()
	if err := s.clearGround(ctx, origin.fold.Tenure(), project, base); err != nil {
		return nil, err
	}

	parent, err := s.ownerOf(ctx, origin.project, base)
	switch {
	case err != nil:
		return nil, err
	case origin.within(parent.scope.GetContext()):
		parent = origin // Whatever is made from a context is bound by its guards.
	case !parent.within(origin.scope.GetContext()):
		return nil, errs.BadRequest.Errorf("%q lies under the base of another context, %q; make it from there, or from above", base, parent.scope.GetBase())
	}
	wanted := &registryv1.ContextCreated{Name: base, Base: base, Hosted: true}
	if request.GetNarrow() != nil {
		if wanted.Narrow, err = s.hostsNarrowing(parent, request.GetNarrow()); err != nil {
			return nil, err
		}
	}
	var entries []*registryv1.CapabilityProvided
	for _, entry := range request.GetEntries() {
		entry = proto.CloneOf(entry)
		entry.ProvisionId, entry.Installer = ident.New(storedProvision), auth.Installed(nil, project)
		entries = append(entries, entry)
	}
	n, err := s.create(ctx, parent, request.GetCreator(), wanted, entries...)
	if err != nil {
		return nil, err
	}
	reply := &registryv1.HostResponse{Scope: n.scope}
	for above := parent; above != nil; above = above.parent {
		if above.created.GetHosted() {
			reply.Hosts = append(reply.Hosts, above.scope.GetBase())
		}
	}
	return reply, nil
}

// ownerOf returns the deepest context whose base is above a new one. A base may not take in the data of a
// context that exists. A hosted context at that very base is from an attempt that did not finish.
func (s *Service) ownerOf(ctx context.Context, project *node, base string) (*node, error) {
	id := project.scope.GetProject()
	below, err := s.descendants(ctx, id, base, "", 1)
	if err != nil {
		return nil, err
	}
	if len(below) > 0 {
		return nil, errs.Conflict.Errorf("%q exists, and nothing can be made above it afterwards; choose a path other than %q", below[0].GetBase(), base)
	}
	request := &streamsv1.ReadRecordsRequest{Namespace: id}
	for above := path.Dir(base); above != "/"; above = path.Dir(above) {
		request.Keys = append(request.Keys, treeKey(above))
	}
	found, err := s.journal.ReadRecords(ctx, request)
	if err != nil {
		return nil, err
	}
	owner := project
	if len(found.GetRecords()) > 0 {
		info := new(registryv1.ContextInfo)
		if err := proto.Unmarshal(found.GetRecords()[0].GetValue(), info); err != nil {
			return nil, err
		}
		if owner, err = s.existing(ctx, info.GetId()); err != nil {
			return nil, err
		}
	}
	if streampath.Under(base, childrenOf(owner.scope.GetBase())+"contexts") {
		return nil, errs.BadRequest.Errorf(`the path %q has "contexts" where only a context's base may; choose another`, base)
	}
	return owner, nil
}

func (s *Service) hostsNarrowing(from *node, narrow *registryv1.Guard) (*registryv1.GuardInstalled, error) {
	for i, allowed := range narrow.GetAllow() {
		if err := s.checkEntryPath(allowed.GetItems()); err != nil {
			return nil, errs.From(err).Prefixf("allow[%d]", i)
		}
	}
	member := auth.Installed(nil, from.scope.GetProject())
	return s.newGuard(from, member, &registryv1.Guard{Kind: narrowKind, Allow: narrow.GetAllow()}, narrow.GetAllow()...), nil
}

// renarrow replaces the narrowing of a hosted context, in one commit.
func (s *Service) renarrow(ctx context.Context, request *registryv1.RenarrowRequest) error {
	n, err := s.existing(ctx, request.GetContext())
	if err != nil {
		return err
	}
	next, err := s.hostsNarrowing(cmp.Or(n.parent, n), request.GetNarrow())
	if err != nil || request.GetCheck() {
		return err
	}
	return n.decide(ctx, func(state *registryv1.ContextState) (*streamsv1.CommitRequest, error) {
		commit := commitOf(ctx, guardInstalled, next)
		for _, g := range state.GetGuards() {
			if g.GetGuard().GetKind() == narrowKind {
				commit.Events = append(commit.Events, processor.Event(guardLifted, &registryv1.GuardLifted{GuardId: g.GetGuard().GetId()}))
			}
		}
		return commit, nil
	})
}
