package runs

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/runs/ledger"
)

// The kinds of due work. A run that has not settled has exactly one of the first three.
const (
	// queuedWork and openWork are for a run that has yet to start and one that has. Only a shard's next holder does them.
	queuedWork = "queued-run"
	openWork   = "open-run"
	// wakeWork is due when a run that waits out of memory is to be resumed at the latest.
	wakeWork = "wake-run"
	// watchWork has a shard's next holder watch for what a project's runs wait for.
	watchWork = "watch-runs"
	// tellAgentWork tells an agent that a run which it went on without has changed.
	tellAgentWork = "tell-agent"
	// ageWork erases the values of a project's old traces.
	ageWork = "age-runs"
)

// Handle has a due runner do the work of runs.
func (r *Runner) Handle(runner *due.Runner) {
	runner.Handle(queuedWork, 64, r.inherit)
	runner.Handle(openWork, 64, r.inherit)
	runner.Handle(wakeWork, 64, r.wake)
	runner.Handle(watchWork, 1, r.watchProject)
	runner.Handle(tellAgentWork, 16, r.tellAgent)
	runner.Handle(ageWork, 1, History{r}.age)
	runner.Handle(oldQueueWork, 16, journaled{r}.adopt)
	runner.Handle(oldCheckWork, 16, journaled{r}.interrupt)
}

// workOf returns the due work that a run has in its state.
func workOf(tenure *shard.Tenure, record *registryv1.RunRecord) *streamsv1.Due {
	share := shareOf(record)
	subject := record.GetId() + " " + share.Root
	switch record.GetState() {
	case ledger.Queued:
		return tenure.Due(time.Time{}, queuedWork, share.Project, subject+" "+strconv.FormatInt(record.GetCreatedUs(), 10))
	case ledger.Waiting:
		return tenure.Due(time.UnixMilli(record.GetWakeAt()), wakeWork, share.Project, subject)
	}
	return tenure.Due(time.Time{}, openWork, share.Project, subject)
}

func ticketOf(tenure *shard.Tenure, work *streamsv1.Due) *ticket {
	t := &ticket{tenure: tenure, share: fair.Share{Project: work.GetNamespace()}, since: time.Now()}
	id, rest, _ := strings.Cut(work.GetSubject(), " ")
	root, created, _ := strings.Cut(rest, " ")
	t.id, t.share.Root = id, root
	t.created, _ = strconv.ParseInt(created, 10, 64) // Only queued work has it.
	return t
}

// openWork returns the work that the ticket's run has while it is running.
func (t *ticket) openWork() *streamsv1.Due {
	return t.tenure.Due(time.Time{}, openWork, t.share.Project, t.id+" "+t.share.Root)
}

// moveWork has a commit finish some work, which it may itself have added, and add what follows it, which may be nil.
func moveWork(commit *streamsv1.CommitRequest, done, next *streamsv1.Due) {
	commit.Due = slices.DeleteFunc(commit.Due, func(work *streamsv1.Due) bool { return proto.Equal(work, done) })
	commit.Done = append(commit.Done, done)
	if next != nil {
		commit.Due = append(commit.Due, next)
	}
}

// inherit queues a run that the shard's last holder had. Its work stays until the run moves on.
func (r *Runner) inherit(_ context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	r.queue.push(ticketOf(tenure, work))
	return nil
}

func (r *Runner) wake(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	t := ticketOf(tenure, work)
	if err := r.config.Tree.Finish(ctx, tenure, work, t.openWork()); err != nil {
		return err
	}
	r.queue.push(t)
	return nil
}

// watchProject does its work in the background, so that a server with many waiting runs starts as soon as any.
func (r *Runner) watchProject(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	watch := func() error {
		for record, err := range r.ledger.Watched(ctx, work.GetNamespace()) {
			if err != nil {
				return err
			}
			r.waker.Add(tenure, record)
		}
		return nil
	}
	go func() {
		for watch() != nil && wait.For(ctx, time.Second) == nil {
			r.config.Log.Debug("could not read the runs that wait", "project", work.GetNamespace())
		}
	}()
	return nil
}

func tellWork(tenure *shard.Tenure, record *registryv1.RunRecord) *streamsv1.Due {
	return tenure.Due(time.Now(), tellAgentWork, ledger.ProjectOf(record), record.GetId()+" "+record.GetCaller().GetGrant().GetAgent())
}

func (r *Runner) tellAgent(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	id, agent, _ := strings.Cut(work.GetSubject(), " ")
	_, err := r.agents.RunChanged(ctx, &agentsv1.RunChangedRequest{Project: work.GetNamespace(), Path: agent, ExecutionId: id})
	if errs.IsTransient(err) || errs.NoRoom(err) {
		return err
	}
	return r.config.Tree.Finish(ctx, tenure, work)
}
