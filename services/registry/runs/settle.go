package runs

import (
	"context"
	"strings"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/tree"
)

const (
	// checkWork is due work that a run leaves from its start to its end. Only the shard's next holder does it.
	checkWork = "check-run"
	// recheckEvery is how often that holder looks for a run that the last one still has.
	recheckEvery = 2 * time.Second
	// settleTimeout bounds the commit that ends a run whose project has moved.
	settleTimeout = 15 * time.Second
)

// dueFor returns due work about a run.
func dueFor(kind string, n *tree.Node, at time.Time, id string) *streamsv1.Due {
	return n.Tenure().Due(at, kind, n.Scope().GetProject(), n.ID()+" "+id)
}

// subjectOf returns the context and the run that due work is about. n is nil if the context has been deleted.
func (r *Runner) subjectOf(ctx context.Context, work *streamsv1.Due) (n *tree.Node, id string, h history, err error) {
	contextID, id, _ := strings.Cut(work.GetSubject(), " ")
	if n, err = r.config.Tree.Find(ctx, contextID); n != nil {
		h, err = r.history(ctx, n, id)
	}
	return n, id, h, err
}

// settle journals a run's end, wherever its project is held by now.
func (r *Runner) settle(ctx context.Context, run *run, settled *registryv1.ScriptRunSettled) {
	n := run.node
	build := func() *streamsv1.CommitRequest {
		commit := settleCommit(ctx, settled, dueFor(checkWork, n, time.Time{}, run.id))
		if n.Deleted() {
			commit.Events, commit.Sources = nil, nil // An event would bring its journal back.
		}
		commit.Namespace, commit.Path = n.Scope().GetProject(), tree.JournalOf(n.ID())
		return commit
	}
	err := n.Fold.Note(ctx, build())
	if err != nil && !errs.Is(err, errs.Conflict) {
		// The event changes no state, so it needs no fence.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
		defer cancel()
		_, err = r.config.Tree.Journal.Commit(ctx, build())
	}
	if err != nil {
		r.config.Log.Warn("could not journal the end of a run", "run", run.id, "error", err)
	}
}

// checkRun settles a run as interrupted, unless the shard's last holder is still running it.
func (r *Runner) checkRun(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	n, id, h, err := r.subjectOf(ctx, work)
	if err != nil {
		return err
	}
	if n == nil || h.settled != nil {
		return r.config.Tree.Finish(ctx, tenure, work)
	}
	alive, err := r.config.Sessions.Alive(ctx, id)
	if err != nil {
		return err
	}
	// At the first look, the last holder may not have announced the run's session yet.
	if alive || work.GetAt() == 0 {
		return r.config.Tree.Finish(ctx, tenure, work, dueFor(checkWork, n, time.Now().Add(recheckEvery), id))
	}
	return n.Fold.Note(ctx, settleCommit(ctx, &registryv1.ScriptRunSettled{ExecutionId: id, State: failed, Error: string(interruption(nil).JSON())}, work))
}
