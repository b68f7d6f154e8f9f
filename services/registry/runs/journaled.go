package runs

import (
	"context"
	"strings"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/services/registry/runs/ledger"
	"github.com/itx/itx/services/registry/tree"
)

// The due work of the runs in a store of format 1, which has a run only in its context's journal.
const (
	oldQueueWork = "start-run"
	oldCheckWork = "check-run"
)

// journaled serves the runs that have no record.
type journaled struct{ *Runner }

// events returns the events of a run that its context's journal has, by type.
func (j journaled) events(ctx context.Context, n *tree.Node, id string) (map[string]*streamsv1.Event, *registryv1.ScriptRunRequested, error) {
	found, err := j.config.Tree.Journal.FindEvents(ctx, &streamsv1.FindEventsRequest{
		Namespace: n.Scope().GetProject(), Path: tree.JournalOf(n.ID()),
		IdempotencyKeys: []string{eventKey(runRequested, id), eventKey(runStarted, id), eventKey(runSettled, id)},
	})
	events := map[string]*streamsv1.Event{}
	for _, event := range found.GetEvents() {
		events[event.GetType()] = event
	}
	if err != nil || events[runRequested] == nil {
		return nil, nil, err
	}
	requested, err := processor.Decode[registryv1.ScriptRunRequested](events[runRequested])
	return events, requested, err
}

func (j journaled) view(ctx context.Context, n *tree.Node, id string) (*registryv1.GetRunResponse, error) {
	events, requested, err := j.events(ctx, n, id)
	if err != nil {
		return nil, err
	}
	if requested == nil || !auth.Overrules(auth.From(ctx).GetGrant(), requested.GetGrant()) {
		return nil, noRun(id)
	}
	view := &registryv1.GetRunResponse{
		ExecutionId: id, State: ledger.Running, Kind: scriptKind, Name: requested.GetFilename(), Context: n.ID(),
		CreatedAt: events[runRequested].GetCreatedAt(), SettledAt: events[runSettled].GetCreatedAt(), NotResumable: "it has no trace",
	}
	if events[runSettled] != nil {
		end, err := processor.Decode[registryv1.ScriptRunSettled](events[runSettled])
		return withEnd(view, end), err
	}
	if requested.GetEnqueued() && events[runStarted] == nil {
		view.State = ledger.Queued
	}
	return view, nil
}

// subjectOf returns the context and the run that due work is about. n is nil if the context has been deleted.
func (j journaled) subjectOf(ctx context.Context, work *streamsv1.Due) (n *tree.Node, id string, err error) {
	contextID, id, _ := strings.Cut(work.GetSubject(), " ")
	n, err = j.config.Tree.Find(ctx, contextID)
	return n, id, err
}

// adopt gives a queued run a record, and puts it in the queue.
func (j journaled) adopt(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	n, id, err := j.subjectOf(ctx, work)
	var events map[string]*streamsv1.Event
	var requested *registryv1.ScriptRunRequested
	if n != nil {
		events, requested, err = j.events(ctx, n, id)
	}
	if err != nil {
		return err
	}
	defer j.locks.lock(id)()
	known := requested == nil || events[runStarted] != nil
	if !known {
		if known, err = j.exists(ctx, n, id); err != nil {
			return err
		}
	}
	if known {
		return j.config.Tree.Finish(ctx, tenure, work)
	}
	source := events[runRequested].GetSource()
	caller := &itxv1.Envelope{Grant: requested.GetGrant(), Trail: source.GetTrail(), ExecutionId: id, Runs: []string{id}}
	record, err := j.newRecord(auth.With(ctx, caller), n, id, scriptKind, requested.GetFilename())
	if err != nil {
		return err
	}
	// It is older than any restore.
	record.TokenId, record.CreatedUs, record.RestoredAt = source.GetTokenId(), events[runRequested].GetCreatedAt().AsTime().UnixMicro(), 0
	begin := &registryv1.TraceBegin{Code: requested.GetCode(), Vars: requested.GetVars(), Filename: requested.GetFilename(), TimeoutMs: requested.GetTimeoutMs()}
	return j.enqueue(n, record, begin, &streamsv1.CommitRequest{Done: []*streamsv1.Due{work}, DeleteRecords: []string{holdOf(record)}, Essential: true})
}

// interrupt settles a run that was cut off.
func (j journaled) interrupt(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	n, id, err := j.subjectOf(ctx, work)
	var events map[string]*streamsv1.Event
	if n != nil {
		events, _, err = j.events(ctx, n, id)
	}
	if err != nil {
		return err
	}
	if events == nil || events[runSettled] != nil {
		return j.config.Tree.Finish(ctx, tenure, work)
	}
	commit := eventCommit(ctx, runSettled, id, endOf(id, sandbox.Outcome{}, interruption(nil), 0))
	commit.Done, commit.Essential = []*streamsv1.Due{work}, true
	return n.Fold.Note(ctx, commit)
}
