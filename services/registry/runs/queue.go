package runs

import (
	"context"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/services/registry/tree"
)

const (
	queueWork = "start-run"
	// queuedAtOnce is how many of one project's queued runs are running at once.
	queuedAtOnce = 16
)

// enqueue journals a request with the work that starts it, and a hold that keeps its context from expiring until then.
func enqueue(ctx context.Context, n *tree.Node, id string, request *streamsv1.CommitRequest) error {
	request.Due = []*streamsv1.Due{dueFor(queueWork, n, time.Now(), id)}
	request.Records = []*streamsv1.Record{{Key: streampath.Hold(n.Scope().GetBase(), id)}}
	return n.Fold.Note(ctx, request)
}

// startQueued runs a queued script at most once: the commit that starts it also finishes this work.
func (r *Runner) startQueued(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	n, id, h, err := r.subjectOf(ctx, work)
	if err != nil {
		return err
	}
	if h.requested == nil || h.started != nil {
		return r.config.Tree.Finish(ctx, tenure, work)
	}
	requested, err := processor.Decode[registryv1.ScriptRunRequested](h.requested)
	if err != nil {
		return err
	}
	begin := startCommit(ctx, id)
	begin.Done, begin.DeleteRecords = []*streamsv1.Due{work}, []string{streampath.Hold(n.Scope().GetBase(), id)}
	run := newRun(r.ctx, id, n, &itxv1.Envelope{Grant: requested.GetGrant(), Trail: h.requested.GetSource().GetTrail()})
	script := &registryv1.RunRequest{Code: requested.GetCode(), Vars: requested.GetVars(), Filename: requested.GetFilename(), TimeoutMs: requested.GetTimeoutMs()}
	if err := r.start(run, script, begin); err != nil {
		return err
	}
	<-run.done // The run counts against queuedAtOnce until then.
	return nil
}
