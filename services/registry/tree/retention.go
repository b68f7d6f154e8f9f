package tree

import (
	"cmp"
	"context"
	"log/slog"
	"path"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/services/registry/dispatch"
)

const (
	sweepWork = "sweep-context"
	// sweepAfter is when a deleted context's data is removed a second time, to catch what calls in flight added.
	sweepAfter = time.Minute
)

// Dependents is all that lives in a context and is kept elsewhere. Each method covers the context with an id
// and its descendants.
type Dependents interface {
	// Busy reports whether a script is running there.
	Busy(id string) bool
	// Stop ends the scripts and the stored code that are running there.
	Stop(id string)
	// RevokeTokens ends the tokens that are confined there.
	RevokeTokens(ctx context.Context, project, id string) error
	// Release ends what depends on one deleted context, given its last state. It may be repeated.
	Release(ctx context.Context, project string, state *registryv1.ContextState) error
}

// Retention deletes contexts, when asked or when they have been idle.
type Retention struct {
	Tree       *Tree
	Dependents Dependents
	Histories  []History
	Log        *slog.Logger
}

// Handle has a runner do the due work of retention.
func (r *Retention) Handle(runner *due.Runner) {
	runner.Handle(expireWork, 16, r.expire)
	runner.Handle(sweepWork, 4, r.sweep)
}

// deleteAs deletes a context, unless it or a descendant has something that the grant could not remove.
func (r *Retention) deleteAs(ctx context.Context, grant *itxv1.Grant, n *Node) error {
	if !grant.GetOwner() {
		err := r.Tree.Walk(ctx, n, func(_ context.Context, at *Node) error { return dispatch.CheckDelete(at, grant) })
		if err != nil {
			return err
		}
	}
	return r.delete(ctx, n, "deleted", grant.GetOwner())
}

// delete removes a context with its descendants and their data. One event decides it, and due work finishes it.
// Their history is erased if an owner deletes them, and otherwise passes to the parent.
func (r *Retention) delete(ctx context.Context, n *Node, reason string, byOwner bool) error {
	project, base, tenure := n.scope.GetProject(), n.scope.GetBase(), n.Tenure()
	err := n.Fold.Decide(ctx, func(state *registryv1.ContextState) (*streamsv1.CommitRequest, error) {
		if state.GetDeleted() {
			return nil, nil
		}
		commit := EssentialCommit(ctx, contextDeleted, &registryv1.ContextDeleted{Reason: reason})
		if n.parent != nil {
			addDeletion(commit, n, byOwner)
		}
		if n.created.GetHosted() {
			addTombstone(commit, tenure, project, n.ID(), base)
			commit.DeleteRecords = append(commit.DeleteRecords, streampath.Hold(n.parent.scope.GetBase(), n.ID()))
			return commit, nil
		}
		commit.Due = []*streamsv1.Due{tenure.Due(time.Now().Add(sweepAfter), sweepWork, project, base)}
		commit.DeleteRecords = []string{baseKey(base)}
		if n.parent != nil && n.created.GetName() != "" {
			commit.DeleteRecords = append(commit.DeleteRecords, nameKey(n.created.GetParent(), n.created.GetName()))
		}
		return commit, nil
	})
	if err != nil {
		return err
	}
	r.Dependents.Stop(n.ID())
	if err := r.purge(context.WithoutCancel(ctx), tenure, project, n.ID(), base, false); err != nil {
		r.Log.Warn("a deleted context's data is left for later", "context", n.ID(), "error", err)
	}
	return nil
}

// sweep purges a deleted context for the last time. If its project has been deleted since, that is left to the project's
// own sweep: the histories went with the project, and to erase from them would write to its streams again.
func (r *Retention) sweep(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	base := work.GetSubject()
	project, err := r.Tree.Find(ctx, work.GetNamespace())
	if err != nil {
		return err
	}
	if project == nil && base != "/" {
		return r.Tree.Finish(ctx, tenure, work)
	}
	if err := r.purge(ctx, tenure, work.GetNamespace(), path.Base(base), base, true); err != nil {
		return err
	}
	return r.Tree.Finish(ctx, tenure, work)
}

// purge removes all that belongs to the deleted context with an id and a base. It may be repeated. The last purge comes
// a while after the deletion, and spares the streams that callers from outside the context have made there since.
func (r *Retention) purge(ctx context.Context, tenure *shard.Tenure, project, id, base string, last bool) error {
	streams, rest := &streamsv1.DeleteTreeRequest{Namespace: project, Path: base}, &streamsv1.CommitRequest{DeleteRecordPrefixes: []string{""}}
	var unforgotten error
	if base != "/" {
		deletion, err := r.deletionOf(ctx, tenure, project, id, base)
		if err != nil {
			return err
		}
		erase := func(ctx context.Context, id string) error { return r.eraseJournal(ctx, tenure, project, id) }
		if err := r.Dependents.RevokeTokens(ctx, project, id); err != nil {
			return err
		}
		unforgotten = r.forget(ctx, deletion)
		if err := r.Tree.eachBelow(ctx, project, base, erase); err != nil {
			return err
		}
		if err := erase(ctx, id); err != nil {
			return err
		}
		rest.DeleteRecordPrefixes = []string{baseKey(childrenOf(base)), heritage(base), streampath.Holds(base), streampath.ListingPrefix(base), streampath.SecretEntry(childrenOf(base))}
		if last {
			streams.SpareSince = deletion.GetAt()
		}
		if last && unforgotten == nil {
			rest.DeleteRecords = []string{deletionKey(id)}
		}
	}
	if _, err := r.Tree.Journal.DeleteTree(ctx, streams); err != nil {
		return err
	}
	return cmp.Or(r.Tree.write(ctx, tenure, project, rest), unforgotten)
}

// eraseJournal removes a deleted context's journal. First it ends what only that journal knows of, such as the
// holds that the context's aliases have on other contexts.
func (r *Retention) eraseJournal(ctx context.Context, tenure *shard.Tenure, project, id string) error {
	defer r.Tree.nodes.Release(shard.Key{Name: id, Epoch: tenure.Epoch})
	fold, err := processor.Load(ctx, Processor, r.Tree.Journal, tenure, project, JournalOf(id))
	if err != nil {
		return err
	}
	var last *registryv1.ContextState
	fold.View(func(state *registryv1.ContextState) { last = state }) // Nothing else has this fold, so it stays as it is.
	if err := r.Dependents.Release(ctx, project, last); err != nil {
		return err
	}
	var holds []string
	for _, entry := range last.GetEntries() {
		if hold := entry.GetProvided().GetAlias().GetHold(); hold != "" {
			holds = append(holds, hold)
		}
	}
	if len(holds) > 0 {
		if err := fold.Note(ctx, &streamsv1.CommitRequest{DeleteRecords: holds}); err != nil {
			return err
		}
	}
	_, err = r.Tree.Journal.DeleteStream(ctx, &streamsv1.DeleteStreamRequest{Namespace: project, Path: JournalOf(id)})
	return err
}
