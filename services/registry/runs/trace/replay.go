package trace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// FileVersion is the version of the format of an exported trace.
const FileVersion = 1

// A Difference is the first call in which some code differs from a trace. Either call may be nil, but not both.
type Difference struct {
	Recorded, Made *sandbox.RawCall
}

// Error describes the difference.
func (d *Difference) Error() string {
	switch {
	case d.Made == nil:
		return fmt.Sprintf("call %d differs: the trace has %s, and the script did not make it", d.Recorded.Number, Describe(*d.Recorded))
	case d.Recorded == nil:
		return fmt.Sprintf("call %d differs: the script made %s, and the trace has no such call", d.Made.Number, Describe(*d.Made))
	}
	return fmt.Sprintf("call %d differs: the trace has %s, and the script made %s", d.Recorded.Number, Describe(*d.Recorded), Describe(*d.Made))
}

// DifferenceOf returns the difference that the sandbox found.
func DifferenceOf(d *sandbox.Divergence) *Difference { return &Difference{&d.Missing, d.Instead} }

// Describe returns a call in a line, much as a script would write it.
func Describe(call sandbox.RawCall) string {
	const most = 300
	path := PathOf(&registryv1.TraceCall{Path: call.Path})
	root := "itx"
	if call.Live != "" {
		root = "stub"
	}
	args := make([]string, len(call.Args))
	for i, arg := range call.Args {
		args[i] = naming.Clip(arg, most)
	}
	return naming.Clip(strings.Join(append([]string{root}, path...), "."), most) + "(" + naming.Clip(strings.Join(args, ", "), most) + ")"
}

// A Replayed says how a replay went.
type Replayed struct {
	sandbox.Outcome
	Calls int
	// Failure is the script's error. Unfinished says that the trace ends before the script does.
	Failure    error
	Unfinished bool
	Difference *Difference
}

// Replay runs a trace against its own code, or against other code if that is not empty. It has no effect.
func Replay(ctx context.Context, pool *sandbox.Pool, file *registryv1.TraceFile, code, filename string) (*Replayed, error) {
	if file.GetItxTrace() != FileVersion {
		return nil, errs.BadRequest.Errorf("it is not a trace that this release of `itx runs export` writes")
	}
	if slices.ContainsFunc(file.GetEntries(), func(e *registryv1.TraceEntry) bool { return e.GetCut().GetWhy() == TooLarge }) {
		return nil, errs.BadRequest.Errorf("the trace passed %d MiB, and has no values from there on", MaxBytes>>20)
	}
	s, err := ScriptOf(file.GetEntries())
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	end := &traceEnd{stop: stop}
	script := s.ForSandbox(file.GetExecutionId(), file.GetContext(), &sandbox.Durable{Seed: file.GetSeed(), Began: s.Began, Past: &s.Past, Recorder: end})
	script.Class, script.Code, script.Filename = sandbox.Confined, cmp.Or(code, script.Code), cmp.Or(filename, script.Filename)
	outcome, err := pool.NewRun(script, func(ctx context.Context, _ sandbox.Call) (value.Value, error) {
		<-ctx.Done() // The trace has no outcome for it.
		return "", context.Cause(ctx)
	}).Wait(ctx)

	replayed := &Replayed{Outcome: outcome, Calls: len(s.Past.Calls)}
	switch extra := end.extra.Load(); {
	case outcome.Diverged != nil:
		replayed.Difference = DifferenceOf(outcome.Diverged)
	case extra != nil:
		replayed.Difference = &Difference{Made: extra}
	case errors.Is(err, errTraceEnded):
		replayed.Unfinished = true
	case err != nil && !outcome.Replayed:
		return nil, err
	default:
		replayed.Failure = err
	}
	return replayed, nil
}

var errTraceEnded = errs.Unavailable.Errorf("the trace ends here")

// A traceEnd stops a script that goes on past the end of its trace.
type traceEnd struct {
	stop  context.CancelCauseFunc
	extra atomic.Pointer[sandbox.RawCall]
}

func (t *traceEnd) Called(call sandbox.RawCall) {
	t.extra.CompareAndSwap(nil, &call)
	t.stop(errTraceEnded)
}

func (t *traceEnd) Idle(timer time.Time) {
	if timer.IsZero() || time.Until(timer) > 0 {
		t.stop(errTraceEnded)
	}
}

func (*traceEnd) Input(sandbox.Input) {}
func (*traceEnd) Computed(string)     {}
