package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/sandbox/runner"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// An execution is one attempt to run a script in a child. It validates every frame that the child sends for it.
type execution struct {
	run    *Run
	limits *Limits
	direct bool // the source was not compiled
	child  *child
	id     uint64
	lease  lease
	gate   *outputGate // of a stateful object
	tape   *tape       // of a durable script

	ctx    context.Context // ends when the execution does
	cancel context.CancelCauseFunc

	mu      sync.Mutex
	over    bool    // wait has returned, so later frames are ignored
	settled *answer // the script's result or failure, once it has one
	grace   *time.Timer
	logs    logBuffer
	calls   callTable
}

// An answer is a result or a failure from the child, or why there will be neither.
type answer struct {
	err     error
	result  value.Value
	failure *frame.Failure
}

// An ending is an execution's outcome, and the child's failure or the parent's error.
type ending struct {
	Outcome
	failure *frame.Failure
	err     error
}

// errEnded is the cause of the end of an execution whose script has settled.
var errEnded = errs.Unavailable.Errorf("the script has ended")

var errDiverged = errs.Conflict.Errorf("the script did not do what it did before")

func newExecution(ctx context.Context, r *Run, direct bool) *execution {
	e := &execution{run: r, limits: &r.pool.limits, direct: direct}
	e.ctx, e.cancel = context.WithCancelCause(ctx)
	return e
}

// launch gives code a slot in a child and starts it there. The execution lasts until ctx ends, at most.
func (r *Run) launch(ctx context.Context, kind frame.Kind, code string, direct bool) (*execution, error) {
	e, script := newExecution(ctx, r, direct), &r.script
	if r.worker != nil && r.worker.Storage != nil {
		e.gate = &outputGate{execution: e, storage: r.worker.Storage}
	}
	if err := r.pool.place(tenant{script.Project, script.Class}, e, len(code)+len(script.Vars)); err != nil {
		e.cancel(err)
		return nil, err
	}
	start := frame.Frame{
		Kind:   kind,
		Run:    e.id,
		Ref:    uint64(max(e.cpu(), 0)), //nolint:gosec // Not negative.
		Fields: []string{code, script.Context, script.Session, string(script.Vars)},
	}
	if script.Durable == nil {
		r.current.Store(e)
		e.child.Post(start)
		return e, nil
	}
	e.tape = newTape(r.ctx, script.Durable)
	e.tape.start(e, start)
	return e, nil
}

func (e *execution) cpu() time.Duration { return min(e.limits.CPU, e.run.script.Timeout) }

func (e *execution) wait() ending {
	<-e.ctx.Done()
	e.child.stop(e.id)

	e.mu.Lock()
	defer e.mu.Unlock()
	e.over = true
	e.calls.close()
	logs := e.logs.close()
	crashed := e.settled == nil && errors.As(context.Cause(e.ctx), new(processEnded))
	parsed, replayed := e.settled == nil || e.settled.failure == nil || !e.settled.failure.Unparsed, false
	if e.tape != nil {
		replayed = e.tape.Past != nil && e.tape.endReplay == nil && parsed
		e.tape.close(crashed, context.Cause(e.ctx))
	}
	if e.settled != nil {
		e.grace.Stop()
	}
	if e.tape != nil && e.tape.diverged != nil && parsed {
		return ending{Outcome: Outcome{Logs: logs, Diverged: e.tape.diverged}, err: errDiverged}
	}
	if e.settled == nil {
		return ending{Outcome: Outcome{Logs: logs, Crashed: crashed, Replayed: replayed}, err: causeOf(e.ctx)}
	}
	if names := e.calls.abandoned; len(names) > 0 {
		logs = append(logs, abandonedWarning(names, e.limits.Grace))
	}
	return ending{Outcome: Outcome{Result: e.settled.result, Logs: logs, Replayed: replayed}, failure: e.settled.failure}
}

func abandonedWarning(names []string, grace time.Duration) Log {
	const shown = 5
	count := len(names)
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) > shown {
		names = append(names[:shown], "…")
	}
	return Log{"warn", fmt.Sprintf("the script ended without awaiting %d of its calls, which were cancelled after %v: %s",
		count, grace, strings.Join(names, ", "))}
}

// receive takes a frame from the child's reader, and never waits. After an error the child must be killed.
func (e *execution) receive(f frame.Frame) error {
	if e.gate != nil && e.gate.hold(f) {
		return nil
	}
	return e.handle(f)
}

func (e *execution) handle(f frame.Frame) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.over {
		return nil
	}
	if e.tape != nil {
		if taken, err := e.tape.receive(e, f); taken {
			return err
		}
	}
	switch f.Kind {
	case frame.Call:
		e.receiveCall(f, false)
	case frame.Abort:
		e.receiveAbort(f.ID)
	case frame.Return, frame.Throw:
		e.receiveAnswer(f.ID, e.readAnswer(f))
	case frame.Log:
		if log := logOf(f); e.run.script.Console != nil {
			e.run.script.Console(log)
		} else {
			e.logs.add(log, e.limits)
		}
	case frame.LogsCut:
		e.logs.cutLines, e.logs.cutBytes = f.ID, f.Ref
	case frame.Hung:
		e.cancel(runner.CPUExceeded(e.cpu()))
	case frame.Done:
		e.cancel(errEnded)
	default:
		return fmt.Errorf("%w: a child cannot send kind %d", frame.ErrMalformed, f.Kind)
	}
	return nil
}

func (e *execution) receiveAnswer(id uint64, a answer) {
	if id != 0 {
		e.calls.answer(id, a)
		return
	}
	if e.settled != nil {
		return
	}
	e.settled = &a
	if e.run.worker != nil { // Stored code settles only by failing, and its calls get no grace.
		e.cancel(errEnded)
	}
	if a.failure == nil || !a.failure.Unparsed { // Code that did not parse may be compiled and tried again.
		e.run.wall.stop()
	}
	e.grace = time.AfterFunc(e.limits.Grace, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.calls.abandon()
		e.cancel(errEnded)
	})
}

// readAnswer checks a Return or a Throw. A script can spoil its own answers by changing JSON.stringify,
// so a malformed one is that script's failure and no sign of a broken child.
func (e *execution) readAnswer(f frame.Frame) answer {
	if f.Kind == frame.Return {
		result := value.Value(f.Fields[0])
		if result == "" {
			return answer{}
		}
		if err := errs.From(e.checkValues("the result", result)); err != nil {
			return answer{failure: &frame.Failure{Code: err.Code, Message: err.Message}}
		}
		return answer{result: result}
	}
	failure, err := f.Failure()
	if err != nil || value.Value(f.Fields[0]).Check() != nil {
		failure = frame.Failure{Message: "the script failed with a malformed error"}
	}
	if !e.calls.mayFailWith(failure.Code) {
		failure.Code = errs.CapabilityError
	}
	return answer{failure: &failure}
}

// checkValues returns an error unless each value is well formed and together they are within the limit.
func (e *execution) checkValues(what string, values ...value.Value) error {
	size := 0
	for _, v := range values {
		size += len(v)
	}
	if err := checkSize(what, size, e.limits.Value); err != nil {
		return err
	}
	for _, v := range values {
		if err := v.Check(); err != nil {
			return errs.From(err).Prefixf("%s", what)
		}
	}
	return nil
}
