package registry

import (
	"context"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	queueWork = "start-run"
	// queuedAtOnce is how many of one project's queued runs are running at once.
	queuedAtOnce = 16
)

// enqueue adds to a run's first commit the work that starts it, and a hold on its context until then.
func enqueue(n *node, id string, commit *streamsv1.CommitRequest) {
	commit.Due = append(commit.Due, n.fold.Tenure().Due(time.Now(), queueWork, n.scope.GetProject(), n.scope.GetContext()+" "+id))
	commit.Records = append(commit.Records, &streamsv1.Record{Key: streampath.Hold(n.scope.GetBase(), id)})
}

// startQueued runs a queued script, at most once: the event that says that it started ends this work.
func (s *Service) startQueued(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	n, id, events, err := s.runOf(ctx, work)
	if err != nil {
		return err
	}
	if n == nil || events[runStarted] != nil || events[runRequested] == nil {
		return s.reschedule(ctx, tenure, work)
	}
	requested := processor.Payload[registryv1.ScriptRunRequested](events[runRequested])
	// No two attempts have the same event, so a second is a conflict and not a repeat.
	begin := runEvent(ctx, runStarted, id, &registryv1.ScriptRunStarted{ExecutionId: id, Attempt: ident.New("")})
	begin.Done, begin.DeleteRecords = []*streamsv1.Due{work}, []string{streampath.Hold(n.scope.GetBase(), id)}
	r := &run{id: id, node: n, caller: &itxv1.Envelope{Grant: requested.GetGrant(), Trail: events[runRequested].GetSource().GetTrail()}}
	_, err = s.execute(s.ctx, r, &registryv1.RunRequest{
		Code: requested.GetCode(), Vars: requested.GetVars(), Filename: requested.GetFilename(), TimeoutMs: requested.GetTimeoutMs(),
	}, begin)
	if err != nil && errs.From(err).Details["executionId"] == nil {
		return err // It did not start.
	}
	return nil
}
