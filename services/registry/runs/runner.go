// Package runs runs scripts in the sandbox, and journals how each was requested and how it settled.
//
// Every run begins in [Runner.start]. The ways in differ only in who waits: the caller (Run), no one (a queued run),
// a model that may come back for it (RunConfined), or all who ask for one id (RunOnce).
package runs

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/live"
	"github.com/itx/itx/services/registry/tree"
)

// Config is what a [Runner] needs.
type Config struct {
	Tree     *tree.Tree
	Sandbox  *sandbox.Pool
	Sessions *live.Table
	Streams  streamsv1.StreamsServiceClient
	// Serve answers a script's call.
	Serve func(ctx context.Context, owner *itxv1.Envelope, call live.Call) (value.Value, error)
	// CheckToken returns FORBIDDEN if the token that a grant came from has ended.
	CheckToken func(ctx context.Context, grant *itxv1.Grant, project string) error
	Log        *slog.Logger
}

// A Runner runs the scripts of the projects that one replica holds.
type Runner struct {
	// Active has the scripts that are running here.
	Active *Active

	config   Config
	ctx      context.Context
	starting singleflight.Group // by the id of a run that may be asked for twice
}

// New returns a runner. The scripts that outlast their requests end with ctx.
func New(ctx context.Context, config Config) *Runner {
	return &Runner{Active: newActive(), config: config, ctx: ctx}
}

// Handle has a due runner start queued runs, and settle those that a crash cut off.
func (r *Runner) Handle(runner *due.Runner) {
	runner.Handle(checkWork, 16, r.checkRun)
	runner.Handle(queueWork, queuedAtOnce, r.startQueued)
}

// A run is one execution of a script on this replica. Its id is also that of its session.
type run struct {
	id     string
	node   *tree.Node
	caller *itxv1.Envelope
	ctx    context.Context
	cancel context.CancelCauseFunc
	// byAgent says that the run is an agent's tool call. Only RunOnce sets it.
	byAgent bool

	// held gets a signal when the run starts to wait for an approval. The mutex of [Active] guards approvals.
	held      chan struct{}
	approvals []string

	// done is closed once the run has settled, after reply and failure are set.
	done    chan struct{}
	reply   *registryv1.RunResponse
	failure *errs.Error
}

func newID() string { return ident.New("run_") }

// newRun returns a run that is yet to start, and that is cancelled when ctx ends.
func newRun(ctx context.Context, id string, n *tree.Node, caller *itxv1.Envelope) *run {
	ctx, cancel := context.WithCancelCause(ctx) //nolint:gosec // start calls it.
	return &run{id: id, node: n, caller: caller, ctx: ctx, cancel: cancel, held: make(chan struct{}, 1), done: make(chan struct{})}
}

// start commits begin and runs a script in the background. If it returns an error, the script has done nothing.
// Otherwise the run is in the journal, and will settle.
//
// The script starts while begin is being synced, and its calls wait for that.
func (r *Runner) start(run *run, request *registryv1.RunRequest, begin *streamsv1.CommitRequest) error {
	if err := r.Active.add(run); err != nil {
		run.cancel(nil)
		return err
	}
	owner := auth.At(run.caller, nil)
	owner.ExecutionId, owner.Runs = run.id, append(slices.Clip(owner.GetRuns()), run.id)
	owner.AgentRun, owner.AgentWaits = run.byAgent, run.byAgent || owner.GetAgentWaits()
	var session *live.Session
	var beginErr error
	begun := make(chan struct{})
	script := r.config.Sandbox.NewRun(sandbox.Script{
		Project: run.node.Scope().GetProject(), Class: classOf(owner.GetGrant()), Context: run.node.ID(), Session: run.id,
		Code: request.GetCode(), Filename: request.GetFilename(), Vars: varsOf(request), Timeout: time.Duration(request.GetTimeoutMs()) * time.Millisecond,
	}, func(ctx context.Context, call sandbox.Call) (value.Value, error) {
		<-begun
		if beginErr != nil {
			return "", beginErr
		}
		return r.config.Serve(ctx, owner, session.CallFrom(call))
	})
	session = r.config.Sessions.Open(context.WithoutCancel(run.ctx), run.id, live.Owner{
		Call: script.Call, Sandboxed: true,
		Hold: func(approvalID string) (func(), error) { return r.Active.hold(run, approvalID, script.Pause) },
	})

	go func() {
		defer close(run.done)
		defer run.cancel(nil)
		defer r.Active.remove(run)
		defer session.Close()
		// The shard's next holder looks for the session before it settles the run as interrupted.
		defer context.AfterFunc(run.node.Tenure().Context(), session.Announce)()
		began := time.Now()
		outcome, err := script.Wait(run.ctx)
		took := time.Since(began)
		<-begun
		if beginErr != nil {
			return
		}
		run.reply, run.failure = &registryv1.RunResponse{ExecutionId: run.id, Result: string(outcome.Result)}, errs.From(err)
		for _, log := range outcome.Logs {
			run.reply.Logs = append(run.reply.Logs, &registryv1.Log{Level: log.Level, Message: strings.ToValidUTF8(log.Message, "\uFFFD")})
		}
		r.settle(auth.With(run.ctx, owner), run, settlementOf(owner.GetGrant(), run.reply, run.failure, took))
		r.config.Tree.Touch(run.node)
	}()

	begin.Due = append(begin.Due, dueFor(checkWork, run.node, time.Time{}, run.id))
	beginErr = run.node.Fold.Note(run.ctx, begin)
	close(begun)
	if beginErr != nil {
		run.cancel(beginErr)
		<-run.done
	}
	return beginErr
}

// outcome returns how a run ended, whole, where its journal may have only a part. Call it once done is closed.
func (run *run) outcome() *registryv1.GetRunResponse {
	outcome := &registryv1.GetRunResponse{ExecutionId: run.id, State: succeeded, Result: run.reply.GetResult(), Logs: run.reply.GetLogs()}
	if run.failure != nil {
		outcome.State, outcome.Result, outcome.Error = failed, "", string(run.failure.JSON())
	}
	return outcome
}

func classOf(grant *itxv1.Grant) sandbox.Class {
	switch {
	case grant.GetOwner():
		return sandbox.Owner
	case auth.IsConfined(grant):
		return sandbox.Confined
	}
	return sandbox.Member
}

func varsOf(request *registryv1.RunRequest) value.Value {
	if vars := value.Value(request.GetVars()); vars != value.Null {
		return vars
	}
	return ""
}

// Run implements [registryv1.RegistryServiceServer].
func (r *Runner) Run(ctx context.Context, request *registryv1.RunRequest) (*registryv1.RunResponse, error) {
	n, _, err := r.config.Tree.Enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	id := newID()
	commit, err := requestCommit(ctx, n, id, request)
	if err != nil {
		return nil, err
	}
	if request.GetEnqueued() {
		return &registryv1.RunResponse{ExecutionId: id}, enqueue(ctx, n, id, commit)
	}
	run := newRun(ctx, id, n, auth.From(ctx))
	if err := r.start(run, request, commit); err != nil {
		return nil, err
	}
	<-run.done
	if run.failure != nil {
		return nil, run.failure.With("executionId", id).With("logs", capability.Result(run.reply, "logs"))
	}
	return run.reply, nil
}
