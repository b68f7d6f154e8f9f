package tree

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/services/registry/dispatch"
)

// A Node is a context in memory, for one tenure of its project's shard. It is a [dispatch.Context].
type Node struct {
	Fold *processor.Fold[*registryv1.ContextState]

	created *registryv1.ContextCreated
	info    *registryv1.ContextInfo
	scope   *itxv1.Scope
	parent  *Node // nil for a project and for "global"
	project *Node

	turns   atomic.Uint64
	sorting atomic.Pointer[sorting]
	// expires says that it or an ancestor is deleted when idle. Then used is the time of its last use, and
	// saved the last such time that was stored, in Unix milliseconds.
	expires     bool
	used, saved atomic.Int64
}

// NodeOf returns the node that dispatch was given as c.
func NodeOf(c dispatch.Context) *Node { return c.(*Node) }

// JournalOf returns the path of a context's journal.
func JournalOf(id string) string {
	if ident.Parse(id).Kind == ident.KindChild {
		return "/itx/" + id
	}
	return "/itx"
}

// ID returns the context's id.
func (n *Node) ID() string { return n.scope.GetContext() }

// Scope implements [dispatch.Context].
func (n *Node) Scope() *itxv1.Scope { return n.scope }

// Created implements [dispatch.Context].
func (n *Node) Created() *registryv1.ContextCreated { return n.created }

// Parent implements [dispatch.Context].
func (n *Node) Parent() dispatch.Context {
	if n.parent == nil {
		return nil
	}
	return n.parent
}

// Guards implements [dispatch.Context].
func (n *Node) Guards() (guards []*registryv1.GuardInstalled) {
	n.Fold.View(func(state *registryv1.ContextState) { guards = state.GetGuards() })
	return guards
}

// Entries implements [dispatch.Context].
func (n *Node) Entries() []*registryv1.Provision { return n.sorted().entries }

// Mounts implements [dispatch.Context].
func (n *Node) Mounts() []*registryv1.Provision { return n.sorted().mounts }

// A sorting has a context's entries in order, as they were after some number of changes.
type sorting struct {
	changes         int64
	entries, mounts []*registryv1.Provision
}

// sorted sorts the entries only if they have changed since it last did.
func (n *Node) sorted() *sorting {
	known := n.sorting.Load()
	var next *sorting
	n.Fold.View(func(state *registryv1.ContextState) {
		if known == nil || known.changes != state.GetEntryChanges() {
			next = &sorting{changes: state.GetEntryChanges(), entries: slices.Collect(maps.Values(state.GetEntries()))}
		}
	})
	if next == nil {
		return known
	}
	for _, entry := range dispatch.SortByPath(next.entries) {
		if dispatch.IsMount(entry) {
			next.mounts = append(next.mounts, entry)
		}
	}
	n.sorting.Store(next)
	return next
}

// Prefixes implements [dispatch.Context].
func (n *Node) Prefixes(key string) (entries []*registryv1.Provision) {
	n.Fold.View(func(state *registryv1.ContextState) { entries = dispatch.Prefixes(state.GetEntries(), key) })
	return entries
}

// Entry returns the context's own entry at exactly a path, or nil.
func (n *Node) Entry(path []string) (entry *registryv1.Provision) {
	n.Fold.View(func(state *registryv1.ContextState) { entry = state.GetEntries()[dispatch.Key(path)] })
	return entry
}

// Project returns the root of the context's chain.
func (n *Node) Project() *Node { return n.project }

// Settings returns those of the context's project, or nil if it has none.
func (n *Node) Settings() (settings *registryv1.Settings) {
	n.project.Fold.View(func(state *registryv1.ContextState) { settings = state.GetSettings() })
	return settings
}

// Tenure returns the tenure in which the node was loaded. Check it after reading the node and before acting.
func (n *Node) Tenure() *shard.Tenure { return n.Fold.Tenure() }

// Within reports whether n is the context with an id, or below it.
func (n *Node) Within(id string) bool { return slices.Contains(n.scope.GetLineage(), id) }

// Expires reports whether n or an ancestor is deleted when idle.
func (n *Node) Expires() bool { return n.expires }

// NextTurn returns a new number each time, to spread calls over a group's providers.
func (n *Node) NextTurn() uint64 { return n.turns.Add(1) }

// Deleted reports whether n or an ancestor was deleted.
func (n *Node) Deleted() (deleted bool) {
	for ; n != nil && !deleted; n = n.parent {
		n.Fold.View(func(state *registryv1.ContextState) { deleted = state.GetDeleted() })
	}
	return deleted
}

// Decide is [processor.Fold.Decide] for a context that must still exist. decide holds the state's read lock, so
// it must read the state that it is given, and call no method of n.
func (n *Node) Decide(ctx context.Context, decide func(*registryv1.ContextState) (*streamsv1.CommitRequest, error)) error {
	return n.Fold.Decide(ctx, func(state *registryv1.ContextState) (*streamsv1.CommitRequest, error) {
		if state.GetDeleted() {
			return nil, NotFound(n.ID())
		}
		return decide(state)
	})
}
