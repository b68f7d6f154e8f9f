package runs

import (
	"cmp"
	"context"
	"errors"
	"time"

	oteltrace "go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/live"
	"github.com/itx/itx/services/registry/runs/ledger"
	"github.com/itx/itx/services/registry/runs/trace"
	"github.com/itx/itx/services/registry/tree"
)

// A run is a script's VM on this replica, or a call that is traced outside any script. A durable run has a new one each
// time that it is resumed. Its id is also that of its session.
type run struct {
	runner *Runner
	id     string
	node   *tree.Node
	// record is as the run was started or resumed here, and does not change.
	record  *registryv1.RunRecord
	durable bool
	// fresh says that the store has nothing of the run until its first commit, and attached that a caller waits for it.
	fresh, attached bool

	ctx    context.Context
	cancel context.CancelCauseFunc
	// launched is closed once script and session are set.
	launched chan struct{}
	script   *sandbox.Run
	session  *live.Session
	recorder *recorder
	bodies   *bodies
	rest     rest

	// done is closed once the run has left this replica's memory. If it has settled, outcome says how, whole. If it
	// never began, refusal says why.
	done    chan struct{}
	outcome *registryv1.ScriptRunSettled
	refusal error
}

// recheckToken bounds how long a run goes on after its token has ended.
const recheckToken = 2 * time.Second

// A stopped is the cause of the end of a run that was cancelled.
type stopped struct{ error }

func (s stopped) Unwrap() error { return s.error }

// newRun returns a run whose first commit has first, and whose trace goes on from past. Unless it is durable, it ends with ctx.
func (r *Runner) newRun(ctx context.Context, n *tree.Node, record *registryv1.RunRecord, first *streamsv1.CommitRequest, past *ledger.Trace) *run {
	run := &run{runner: r, id: record.GetId(), node: n, record: record, durable: isDurable(record), launched: make(chan struct{}), done: make(chan struct{})}
	if run.durable {
		ctx = context.WithoutCancel(ctx)
	}
	run.ctx, run.cancel = context.WithCancelCause(ctx) //nolint:gosec // finish calls it.
	w := &writer{id: run.id, commit: run.commit, used: run.used, failed: run.commitFailed}
	run.recorder = &recorder{writer: w, moved: run.moved, restAfter: r.config.RestAfter, valueless: record.GetValueless(), flight: map[int32]*call{}}
	w.begin(first, past.Stored, past.Segments)
	return run
}

// isDurable reports whether a run is one that can outlive its VM.
func isDurable(record *registryv1.RunRecord) bool {
	return record.GetKind() == scriptKind && !record.GetCaller().GetGrant().GetOwner()
}

func (r *run) project() string { return ledger.ProjectOf(r.record) }

func (r *run) used() time.Duration {
	r.recorder.mu.Lock()
	script := r.script
	r.recorder.mu.Unlock()
	if script == nil {
		return 0
	}
	return script.Used()
}

// commit writes under the fence of the tenure in which the run began here. One that stays needs none.
func (r *run) commit(commit *streamsv1.CommitRequest) error {
	commit.Essential = commit.GetEssential() || r.record.GetValueless() // An owner must be able to clean up a full project.
	err := r.runner.write(r.node.Tenure(), r.node, r.record, commit)
	if errs.IsTransient(err) && r.recorder.stay() {
		return r.runner.writeUnfenced(r.record, commit)
	}
	return err
}

func (r *run) commitFailed(err error) {
	if r.durable {
		select {
		case <-r.launched:
		case <-r.ctx.Done():
			return
		}
	}
	if r.durable && errs.IsTransient(err) && r.opened() && !r.recorder.stay() {
		r.handOver()
	} else {
		r.cancel(err)
	}
}

// opened reports whether the store has the run.
func (r *run) opened() bool { return !r.fresh || r.recorder.writer.has(1) }

// launch gives the run a VM, and returns at once. The run has its seat, and is not yet active.
func (r *run) launch(s *trace.Script, durable *sandbox.Durable) {
	config := r.runner.config
	script := s.ForSandbox(r.id, r.node.ID(), durable)
	script.Project, script.Class = r.project(), classOf(r.record.GetCaller().GetGrant())
	script.Root, script.Patient = shareOf(r.record).Root, !r.fresh || !r.attached
	r.recorder.mu.Lock()
	r.script = config.Sandbox.NewRun(script, r.host)
	r.recorder.mu.Unlock()
	r.session = config.Sessions.Open(context.WithoutCancel(r.ctx), r.id, live.Owner{Call: r.answer, Hold: r.hold, Sandboxed: true})
	r.runner.Active.add(r)
	close(r.launched)
	go r.watch()
}

// answer serves a call to one of the script's live values. No such value has the empty id, by which the replica that
// holds the project cancels a run that has stayed here.
func (r *run) answer(ctx context.Context, liveID string, path []string, args []value.Value) (value.Value, error) {
	if liveID == "" {
		r.cancel(stopped{errCancelled})
		return "", nil
	}
	return r.script.Call(ctx, liveID, path, args)
}

// watch runs the script, and stores what became of it.
func (r *run) watch() {
	ctx, config := r.ctx, r.runner.config
	var span oteltrace.Span
	if config.Tracer != nil {
		ctx, span = startRunSpan(ctx, config.Tracer, r.record)
	}
	forget := context.AfterFunc(r.node.Tenure().Context(), r.handOver)
	if r.durable && auth.Revocable(r.record.GetCaller().GetGrant()) {
		time.AfterFunc(recheckToken, r.checkToken)
	}
	outcome, err := r.script.Wait(ctx)
	forget()
	release, refusal := config.Tree.Journal.Results.KeepResult(context.WithoutCancel(ctx), shareOf(r.record), len(outcome.Result))
	if refusal != nil {
		outcome.Result, err = "", refusal
	}
	then := r.finish(outcome, err)
	release()
	r.cancel(nil)
	r.session.Close()
	config.Tree.Touch(r.node)
	if span != nil {
		endRunSpan(span, r.outcome)
	}
	r.runner.Active.remove(r)
	close(r.done)
	r.rest.release()
	r.runner.watchers.ring(r.id)
	then()
}

// checkToken cancels the run if its token has ended, and else looks again later.
func (r *run) checkToken() {
	if r.ctx.Err() != nil {
		return
	}
	if err := r.runner.revoked(r.ctx, r.record); err != nil {
		r.cancel(stopped{err})
	} else {
		time.AfterFunc(recheckToken, r.checkToken)
	}
}

// finish stores a run whose VM has ended: as settled, as waiting, or for another VM to go on with. It returns what
// is to be done once the run is out of memory.
func (r *run) finish(outcome sandbox.Outcome, err error) (then func()) {
	if outcome.Crashed && r.durable && !r.recorder.stay() {
		r.leave(false)
	}
	var failed error
	if r.recorder.enter(ended) {
		if failed = r.settle(outcome, err); failed == nil {
			return func() { r.runner.waker.Settled(r.node.Tenure(), r.project(), r.id) }
		}
	} else if parked := r.rest.parked.Load(); parked != nil {
		if failed = r.park(parked); failed == nil {
			return func() { r.runner.waker.Add(r.node.Tenure(), parked) }
		}
	}
	r.recorder.writer.stop()
	switch {
	case !r.opened():
		r.refusal = cmp.Or(failed, errStopping)
		return func() {}
	case r.durable:
		r.storeLate(outcome.Crashed)
	default:
		r.runner.config.Log.Warn("could not store the end of a run", "run", r.id, "error", failed)
	}
	return func() { r.runner.queue.add(r.node.Tenure(), r.record, false) }
}

// settle stores how the script ended. A durable run's result leaves only once that is synced.
func (r *run) settle(outcome sandbox.Outcome, err error) error {
	r.recorder.writer.stop()
	if r.fresh && !r.opened() && r.ctx.Err() != nil && !errors.As(context.Cause(r.ctx), new(stopped)) {
		return context.Cause(r.ctx) // Its first commit was refused, or its caller has left.
	}
	if outcome.Diverged != nil {
		err = errs.Conflict.Errorf("the script was resumed, and stopped because %v", trace.DifferenceOf(outcome.Diverged)).Because(diverged)
	}
	end := endOf(r.id, outcome, err, time.Since(time.UnixMicro(r.record.GetCreatedUs())))
	if cause, ok := errors.AsType[stopped](context.Cause(r.ctx)); ok && errors.Is(err, errs.From(cause.error)) {
		end.State = ledger.Cancelled
	}
	record := proto.CloneOf(r.record)
	_, record.NotResumable = r.recorder.status()
	record.Detached = record.GetDetached() && (record.GetEpoch() > 1 || r.rest.waited.Load())
	failed := r.recorder.writer.finish(func(commit *streamsv1.CommitRequest) { r.runner.addEnd(commit, r.node.Tenure(), r.node, record, end) })
	if failed == nil || !r.durable && r.opened() {
		r.outcome = end
	}
	return failed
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
