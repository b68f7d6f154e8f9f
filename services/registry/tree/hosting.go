package tree

import (
	"cmp"
	"context"
	"path"
	"strings"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/dispatch"
)

// Hosting serves the RPCs for hosted contexts. A hosted context belongs to a domain object, such as an agent, and
// has the object's path as its base.
type Hosting struct {
	Tree      *Tree
	Retention *Retention

	bases Locks
}

// lock is held while a hosted context is made, deleted or swept. It is by a base's second segment, so two bases
// share it if one may lie under the other.
func (h *Hosting) lock(project, base string) (unlock func()) {
	top := strings.SplitN(base, "/", 4)
	return h.bases.Lock(project + top[min(2, len(top)-1)])
}

// Host implements [registryv1.AuthorityServiceServer]. The context's entries and narrowing are installed as by a
// member, so that the object's own code can neither replace nor lift them.
func (h *Hosting) Host(ctx context.Context, request *registryv1.HostRequest) (*registryv1.HostResponse, error) {
	origin, err := h.Tree.Get(ctx, request.GetContext())
	if err != nil {
		return nil, err
	}
	project, base := origin.scope.GetProject(), request.GetBase()
	defer h.lock(project, base)()
	if err := h.sweepAround(ctx, origin.Tenure(), project, base); err != nil {
		return nil, err
	}

	parent, err := h.enclosing(ctx, origin.project, base)
	switch {
	case err != nil:
		return nil, err
	case origin.Within(parent.ID()):
		parent = origin // Whatever is made from a context is bound by its guards.
	case !parent.Within(origin.ID()):
		return nil, errs.BadRequest.Errorf("%q lies under the base of another context, %q; make it from there, or from above", base, parent.scope.GetBase())
	}
	wanted := &registryv1.ContextCreated{Name: base, Base: base, Hosted: true, AgentSource: request.GetAgentSource()}
	if request.GetNarrow() != nil {
		if wanted.Narrow, err = h.narrowing(parent, request.GetNarrow(), request.GetCreator()); err != nil {
			return nil, err
		}
	}
	var entries []*registryv1.CapabilityProvided
	for _, entry := range request.GetEntries() {
		entry = proto.CloneOf(entry)
		entry.ProvisionId, entry.Installer = NewProvisionID(), auth.Installed(nil, project)
		entries = append(entries, entry)
	}
	n, err := h.Tree.create(ctx, parent, request.GetCreator(), wanted, eventsOf(CapabilityProvided, entries))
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

// enclosing returns the deepest context whose base is above a new one. It refuses a base that would take in the
// data of an existing context. A hosted context at that very base is left from an attempt that did not finish.
func (h *Hosting) enclosing(ctx context.Context, project *Node, base string) (*Node, error) {
	below, err := h.Tree.below(ctx, project.ID(), base, "", 1)
	if err != nil {
		return nil, err
	}
	if len(below) > 0 {
		return nil, errs.Conflict.Errorf("%q exists, and nothing can be made above it afterwards; choose a path other than %q", below[0].GetBase(), base)
	}
	request := &streamsv1.ReadRecordsRequest{Namespace: project.ID()}
	for above := path.Dir(base); above != "/"; above = path.Dir(above) {
		request.Keys = append(request.Keys, baseKey(above))
	}
	nearest := project
	above, err := ReadRecords[registryv1.ContextInfo](ctx, h.Tree.Journal, request)
	if len(above) > 0 {
		nearest, err = h.Tree.Get(ctx, above[0].GetId())
	}
	if err != nil {
		return nil, err
	}
	if streampath.Under(base, childrenOf(nearest.scope.GetBase())+"contexts") {
		return nil, errs.BadRequest.Errorf(`the path %q has "contexts" where only a context's base may; choose another`, base)
	}
	return nearest, nil
}

// narrowing returns the guard of a hosted context whose list a grant chose. If no grant is known, it may have been confined.
func (h *Hosting) narrowing(parent *Node, narrow *registryv1.Guard, author *itxv1.Grant) (*registryv1.GuardInstalled, error) {
	installed, err := h.Tree.rules.NewNarrowing(NewGuardID(), parent, auth.Installed(nil, parent.scope.GetProject()), narrow.GetAllow())
	if err == nil {
		installed.ForConfined = author == nil || auth.IsConfined(author)
	}
	return installed, err
}

// Renarrow implements [registryv1.AuthorityServiceServer]. One commit swaps the guards, so the context is never without one.
// With no narrowing, the context inherits everything again.
func (h *Hosting) Renarrow(ctx context.Context, request *registryv1.RenarrowRequest) (*registryv1.RenarrowResponse, error) {
	n, err := h.Tree.Get(ctx, request.GetContext())
	if err != nil {
		return nil, err
	}
	next, err := h.narrowing(cmp.Or(n.parent, n), request.GetNarrow(), request.GetAuthor())
	if err != nil || request.GetCheck() {
		return &registryv1.RenarrowResponse{}, err
	}
	if request.GetNarrow() == nil {
		next = nil
	}
	return &registryv1.RenarrowResponse{}, n.Decide(ctx, func(state *registryv1.ContextState) (*streamsv1.CommitRequest, error) {
		current, err := dispatch.Narrowings(state.GetGuards(), &itxv1.Grant{Kind: auth.Admin, Owner: true})
		if next == nil && len(current) == 0 {
			return nil, err
		}
		return h.Tree.swapGuards(ctx, n, next, current...), err
	})
}

// Unhost implements [registryv1.AuthorityServiceServer].
func (h *Hosting) Unhost(ctx context.Context, request *registryv1.UnhostRequest) (*registryv1.UnhostResponse, error) {
	id, base := request.GetContext(), request.GetBase()
	project := ident.Parse(id).Project()
	defer h.lock(project, base)()
	n, err := h.Tree.Find(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case n == nil:
		return &registryv1.UnhostResponse{}, h.purgeLeftovers(ctx, project, id, base)
	}
	return &registryv1.UnhostResponse{}, h.Retention.deleteAs(ctx, request.GetGrant(), n)
}
