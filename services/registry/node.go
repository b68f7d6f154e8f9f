package registry

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
)

// A node is a context in memory, for one tenure of its project's shard.
type node struct {
	fold    *processor.Fold[*registryv1.ContextState]
	created *registryv1.ContextCreated
	info    *registryv1.ContextInfo
	scope   *itxv1.Scope
	parent  *node // nil for a project and for "global"
	project *node

	turns atomic.Uint64 // spreads calls over a group's providers
	// mortal says that it or an ancestor expires when idle. The times of its last use, and of the last
	// that was saved, are then in used and saved, in Unix milliseconds.
	mortal      bool
	used, saved atomic.Int64
}

var errNoContext = errors.New("no such context")

// journalOf returns the path of a context's journal.
func journalOf(id string) string {
	if ident.IsChild(id) {
		return "/itx/" + id
	}
	return "/itx"
}

// depth is 1 for a project.
func (n *node) depth() int { return len(n.scope.GetLineage()) }

// within reports whether n is the context with an id, or below it.
func (n *node) within(id string) bool { return slices.Contains(n.scope.GetLineage(), id) }

// hasOuterParent reports whether n's misses go to another server or to a worker.
func (n *node) hasOuterParent() bool {
	return n.created.GetRemoteParent() != nil || n.created.GetWorkerParent() != nil
}

func (n *node) entry(key string) (entry *registryv1.Provision) {
	n.fold.View(func(state *registryv1.ContextState) { entry = state.GetEntries()[key] })
	return entry
}

func (n *node) guards() (guards []*registryv1.GuardInstalled) {
	n.fold.View(func(state *registryv1.ContextState) { guards = state.GetGuards() })
	return guards
}

// gone reports whether n or an ancestor was deleted.
func (n *node) gone() (deleted bool) {
	for ; n != nil && !deleted; n = n.parent {
		n.fold.View(func(state *registryv1.ContextState) { deleted = state.GetDeleted() })
	}
	return deleted
}

// decide is [processor.Fold.Decide] for a context that must still be there.
func (n *node) decide(ctx context.Context, decide func(*registryv1.ContextState) (*streamsv1.CommitRequest, error)) error {
	return n.fold.Decide(ctx, func(state *registryv1.ContextState) (*streamsv1.CommitRequest, error) {
		if state.GetDeleted() {
			return nil, notFound(n.scope.GetContext())
		}
		return decide(state)
	})
}

// find returns a context that exists, or errNoContext. It checks no grant.
func (s *Service) find(ctx context.Context, project, id string) (*node, error) {
	tenure, err := s.shards.Tenure(project)
	if err != nil {
		return nil, err
	}
	if id == "" {
		return nil, errNoContext
	}
	n, err := s.load(ctx, tenure, project, id)
	if err == nil && n.gone() {
		return nil, errNoContext
	}
	return n, err
}

func (s *Service) load(ctx context.Context, tenure *shard.Tenure, project, id string) (*node, error) {
	return s.nodes.Get(ctx, shard.Key{Name: id, Epoch: tenure.Epoch}, func() (*node, error) {
		fold, err := processor.Load(ctx, contextProcessor, s.journal, tenure, project, journalOf(id))
		if err != nil {
			return nil, err
		}
		n := &node{fold: fold}
		fold.View(func(state *registryv1.ContextState) { n.created, n.info = state.GetCreated(), state.GetInfo() })
		if id == ident.Global {
			n.created = &registryv1.ContextCreated{Id: id, Name: id, Base: "/"} // It needs no event to exist.
		}
		if n.created == nil {
			return nil, cmp.Or(tenure.Check(), errNoContext)
		}
		if n.created.GetParent() == "" {
			n.scope = &itxv1.Scope{Project: project, Context: id, Base: "/", Lineage: []string{id}, Slug: n.created.GetName()}
			n.project = n
			return n, nil
		}
		if n.parent, err = s.load(ctx, tenure, project, n.created.GetParent()); err != nil {
			return nil, err
		}
		above := n.parent.scope
		n.scope = &itxv1.Scope{
			Project: project, Context: id, Base: n.created.GetBase(), Lineage: append(slices.Clip(above.GetLineage()), id), Slug: above.GetSlug(),
		}
		n.project, n.mortal = n.parent.project, n.parent.mortal || n.created.GetIdleTtlMs() > 0
		return n, nil
	})
}

// commitOf returns a commit of one event, made by the caller of ctx if it has one.
func commitOf(ctx context.Context, eventType string, payload proto.Message) *streamsv1.CommitRequest {
	commit := &streamsv1.CommitRequest{Events: []*streamsv1.EventInput{processor.Event(eventType, payload)}}
	if caller := auth.From(ctx); caller.GetGrant() != nil {
		commit.Sources = []*streamsv1.Source{auth.Source(caller)}
	}
	return commit
}

// reschedule marks work as done, and commits what is to follow it.
func (s *Service) reschedule(ctx context.Context, tenure *shard.Tenure, done *streamsv1.Due, next ...*streamsv1.Due) error {
	_, err := s.journal.Write(ctx, tenure, &streamsv1.CommitRequest{
		Namespace: done.GetNamespace(), Path: journalOf(done.GetNamespace()), Done: []*streamsv1.Due{done}, Due: next,
	})
	return err
}
