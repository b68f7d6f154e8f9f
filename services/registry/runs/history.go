package runs

import (
	"cmp"
	"context"
	"fmt"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/services/registry/runs/ledger"
	"github.com/itx/itx/services/registry/tree"
)

const (
	day = 24 * time.Hour
	// keepValues is how long a settled run keeps its code, arguments, results and logs.
	keepValues = 30 * day
	// erasedAtOnce is how many runs one commit erases.
	erasedAtOnce = 128
	// callGrace is how long the deletion of a context waits for the calls that its tokens have in flight.
	callGrace = 5 * time.Second
)

// History is the [tree.History] of runs.
type History struct{ Runner *Runner }

// ageWorkOf returns the work that erases a settled run's values. All that settle on one day share it.
func ageWorkOf(tenure *shard.Tenure, record *registryv1.RunRecord) *streamsv1.Due {
	return tenure.Due(time.UnixMilli(record.GetSettledAt()).Truncate(day).Add(day+keepValues), ageWork, ledger.ProjectOf(record), "")
}

func (h History) age(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	r := h.Runner
	for record, err := range r.ledger.SettledBefore(ctx, work.GetNamespace(), time.Now().Add(-keepValues)) {
		commit := &streamsv1.CommitRequest{Essential: true}
		if err == nil {
			err = r.ledger.EraseValues(ctx, commit, record)
		}
		if err == nil {
			err = r.write(tenure, nil, record, commit)
		}
		if err != nil {
			return err
		}
	}
	return r.config.Tree.Finish(ctx, tenure, work)
}

// EraseBefore implements [tree.History].
func (h History) EraseBefore(ctx context.Context, project *tree.Node, before time.Time) error {
	return h.erase(ctx, project.Tenure(), ledger.Query{Project: project.ID(), Within: project.ID(), Before: before.UnixMicro()}, before)
}

// Forget implements [tree.History]. It also ends the runs that wait out of memory. An heir needs nothing done, since a
// run is listed under each of its context's ancestors.
func (h History) Forget(ctx context.Context, deletion *registryv1.Deletion) error {
	r, q := h.Runner, ledger.Query{Project: deletion.GetProject(), Within: deletion.GetRoot()}
	tenure, err := r.config.Tree.Shards.Tenure(q.Project)
	if err != nil {
		return err
	}
	var calls []string
	for record, err := range r.ledger.Runs(ctx, q) {
		switch {
		case err != nil || ledger.Settled(record.GetState()):
		case record.GetKind() == scriptKind:
			err = r.stop(ctx, tenure, q.Project, record.GetId(), errContextDeleted)
		default:
			calls = append(calls, record.GetId())
		}
		if err != nil {
			return err
		}
	}
	if deletion.GetHeir() != "" {
		return nil
	}
	// A call that is still in flight after that is an error, so that the sweep comes back for it.
	grace, cancel := context.WithTimeout(ctx, callGrace)
	defer cancel()
	var unsettled error
	for i := 0; i < len(calls) && unsettled == nil; i++ {
		unsettled = h.awaitCall(grace, q.Project, calls[i])
	}
	return cmp.Or(h.erase(ctx, tenure, q, time.Now().Add(day)), unsettled)
}

// awaitCall returns once a call from outside a script has settled.
func (h History) awaitCall(ctx context.Context, project, id string) error {
	bell, release := h.Runner.watchers.use(id)
	defer release()
	for {
		changed := bell.Next()
		record, err := h.Runner.ledger.Record(ctx, project, id)
		if err != nil || record == nil || ledger.Settled(record.GetState()) {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("the call %s is still in flight", id)
		}
	}
}

// erase removes the runs that a query selects and that settled before a time.
func (h History) erase(ctx context.Context, tenure *shard.Tenure, q ledger.Query, before time.Time) error {
	r := h.Runner
	commit, count := new(streamsv1.CommitRequest), 0
	flush := func() (err error) {
		if count > 0 {
			commit.Namespace, commit.Path, commit.Essential = q.Project, tree.JournalOf(q.Project), true
			_, err = r.config.Tree.Journal.Write(ctx, tenure, commit)
		}
		commit, count = new(streamsv1.CommitRequest), 0
		return err
	}
	for record, err := range r.ledger.Runs(ctx, q) {
		if err == nil && ledger.Settled(record.GetState()) && record.GetSettledAt() <= before.UnixMilli() {
			count, err = count+1, r.ledger.Erase(ctx, commit, record)
		}
		if err == nil && count == erasedAtOnce {
			err = flush()
		}
		if err != nil {
			return err
		}
	}
	return flush()
}
