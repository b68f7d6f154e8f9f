package sandbox

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// A Durable makes a script a function of its seed and its inputs. Its clock moves only when an input arrives, and its
// timers are fired from here. So another VM that is given the same Past gets to the same place.
type Durable struct {
	Seed []byte
	// Began is what the clock reads as the script starts, in Unix microseconds.
	Began int64
	// Used is the wall time that earlier VMs have had.
	Used     time.Duration
	Recorder Recorder
	// Past is nil unless the script has run before.
	Past *Past
}

// A Recorder is told all that passes between a script and the world, in order and one thing at a time. It is told
// nothing of the Past. Its methods must not block, or call the [Run] other than to pause it.
type Recorder interface {
	// Called comes before the Host gets the call. Even a call that is malformed has an outcome.
	Called(RawCall)
	// Input comes before the VM gets it, and also if the VM has been lost.
	Input(Input)
	// Computed has the result of a built-in that the seed does not fix.
	Computed(result string)
	// Idle says that the script has not settled, and will do nothing until its next input. timer is when its next
	// timer is due, or zero.
	Idle(timer time.Time)
}

// A RawCall is a call as the script spelled it. Nothing in it has been checked. Calls are numbered from 1.
type RawCall struct {
	Number        int
	Context, Live string
	Path          string // JSON
	Args          []string
}

func (c RawCall) fields() []string { return append([]string{c.Context, c.Live, c.Path}, c.Args...) }

func rawCallOf(f frame.Frame) RawCall {
	return RawCall{int(f.ID), f.Fields[0], f.Fields[1], f.Fields[2], f.Fields[3:]} //nolint:gosec // Numbers are consecutive.
}

// An Input is what starts a turn of a script. With neither Call nor Invoke, it runs the next timer if that is due.
type Input struct {
	// At is what the clock is set to, in Unix microseconds.
	At int64
	// Call is the number of the call whose outcome this is: its Result, or the JSON of its Error.
	Call   int
	Result value.Value
	Error  string
	// Invoke is the id of a call to the script's live value Live. Path and Args are JSON arrays.
	Invoke           int
	Live, Path, Args string
}

func (in Input) frame(run uint64) frame.Frame {
	f := frame.Frame{Kind: frame.Tick, Run: run, ID: uint64(in.Call + in.Invoke), Ref: uint64(in.At)} //nolint:gosec // None is negative.
	switch {
	case in.Invoke > 0:
		f.Kind, f.Fields = frame.Invoke, []string{in.Live, in.Path, in.Args}
	case in.Error != "":
		f.Kind, f.Fields = frame.Throw, []string{in.Error}
	case in.Call > 0:
		f.Kind, f.Fields = frame.Return, []string{string(in.Result)}
	}
	return f
}

// A Past is what the Recorders of a script's earlier VMs were told. The script is answered from it, and the Host gets
// none of its calls but those that have no outcome, with Repeated set.
type Past struct {
	Calls    []RawCall
	Inputs   []Input
	Computed [][]byte
}

// A Divergence says that a script did not do what its Past has.
type Divergence struct {
	// Missing is the first call of the past that it did not make. Instead is the first other that it made, if any.
	Missing RawCall
	Instead *RawCall
}

// A tape is an execution's side of a durable run. The execution's mutex guards it.
type tape struct {
	*Durable
	// calls outlasts the VM if its process ends, so that the outcomes of the calls in flight can still be recorded.
	calls     context.Context
	stopCalls context.CancelCauseFunc
	// feeding is held from recording an input until it is queued for the child, and during the replay.
	feeding    sync.Mutex
	clock      int64
	inputs     uint64
	lastNumber uint64
	timer      *time.Timer

	endReplay func()        // set while the past is being replayed
	early     []frame.Frame // the frames about calls that came meanwhile
	diverged  *Divergence
}

func newTape(ctx context.Context, d *Durable) *tape {
	t := &tape{Durable: d, clock: d.Began}
	t.calls, t.stopCalls = context.WithCancelCause(ctx) //nolint:gosec // close calls it, or else ctx ends.
	return t
}

// start completes an execution's Start frame, sends it, and then replays the past.
func (t *tape) start(e *execution, start frame.Frame) {
	start.ID, start.Fields = uint64(t.Began), append(start.Fields, string(t.Seed)) //nolint:gosec // It is after 1970.
	if t.Past == nil {
		e.run.current.Store(e)
		e.child.Post(start)
		return
	}
	var digests, computed []byte
	for _, call := range t.Past.Calls {
		digest := frame.DigestOf(call.fields())
		digests = append(digests, digest[:]...)
	}
	for _, result := range t.Past.Computed {
		computed = frame.AppendItem(computed, result)
	}
	start.Fields = append(start.Fields, string(digests), string(computed))

	t.feeding.Lock()
	defer t.feeding.Unlock()
	e.mu.Lock()
	t.endReplay, t.lastNumber, t.inputs = e.run.Pause(), uint64(len(t.Past.Calls)), uint64(len(t.Past.Inputs))
	for _, in := range t.Past.Inputs {
		t.clock, e.calls.lastInbound = max(t.clock, in.At), max(e.calls.lastInbound, uint64(in.Invoke)) //nolint:gosec // Not negative.
		if in.Error != "" {
			e.calls.relay(errs.Parse(in.Error).Code)
		}
	}
	e.mu.Unlock()
	e.run.current.Store(e)
	e.child.Post(start)
	for _, in := range t.Past.Inputs {
		if e.send(e.ctx, in.frame(e.id)) != nil {
			return
		}
	}
	e.child.Post(frame.Frame{Kind: frame.Resume, Run: e.id})
}

// feed gives the VM an input. It is the one place where anything from the world enters a script.
func (e *execution) feed(ctx context.Context, in Input) error {
	if t := e.tape; t != nil {
		t.feeding.Lock()
		defer t.feeding.Unlock()
		e.mu.Lock()
		t.clock = max(t.clock, in.At, time.Now().UnixMicro())
		in.At, ctx = t.clock, e.ctx // What is recorded must be sent.
		t.inputs++
		t.Recorder.Input(in)
		e.mu.Unlock()
	}
	if err := e.ctx.Err(); err != nil {
		return err
	}
	return e.send(ctx, in.frame(e.id))
}

// receive takes a frame about calls, time or the replay, and reports whether it did.
func (t *tape) receive(e *execution, f frame.Frame) (bool, error) {
	switch {
	case f.Kind == frame.Computed:
		t.Recorder.Computed(f.Fields[0])
	case f.Kind == frame.Idle:
		t.idle(e, f)
	case f.Kind == frame.Replayed:
		return true, t.replayed(e, f.ID)
	case f.Kind != frame.Call && f.Kind != frame.Abort:
		return false, nil
	case t.endReplay != nil:
		if t.early = append(t.early, f); len(t.early) > 2*e.limits.nestedCalls() {
			e.cancel(errTooManyCalls)
		}
	case f.Kind == frame.Abort:
		e.receiveAbort(f.ID)
	case f.ID != t.lastNumber+1:
		return true, fmt.Errorf("%w: call %d is out of order", frame.ErrMalformed, f.ID)
	case e.ctx.Err() == nil:
		t.lastNumber++
		t.Recorder.Called(rawCallOf(f))
		e.receiveCall(f, false)
	default:
		t.lastNumber++
	}
	return true, nil
}

func (t *tape) idle(e *execution, f frame.Frame) {
	if t.timer != nil {
		t.timer.Stop()
	}
	var due time.Time
	if f.Ref != 0 {
		at := min(int64(f.Ref&math.MaxInt64), t.clock+maxTimer.Microseconds())
		due = time.UnixMicro(at)
		t.timer = time.AfterFunc(time.Until(due), func() { _ = e.feed(e.ctx, Input{At: at}) }) // It fails only if the run has ended.
	}
	if f.ID == t.inputs && e.settled == nil {
		t.Recorder.Idle(due)
	}
}

// maxTimer is longer than any delay that setTimeout takes.
const maxTimer = 25 * 24 * time.Hour

// replayed ends the replay. If the script did all that it did before, its calls that have no outcome go to the Host.
func (t *tape) replayed(e *execution, missing uint64) error {
	if t.endReplay == nil || missing > uint64(len(t.Past.Calls)) {
		return fmt.Errorf("%w: there is no such replay to end", frame.ErrMalformed)
	}
	t.endReplay()
	early := t.early
	t.endReplay, t.early = nil, nil
	if missing > 0 {
		t.diverged = &Divergence{Missing: t.Past.Calls[missing-1]}
		if i := slices.IndexFunc(early, func(f frame.Frame) bool { return f.Kind == frame.Call }); i >= 0 {
			t.diverged.Instead = new(rawCallOf(early[i]))
		}
		e.cancel(errEnded)
		return nil
	}
	answered := map[int]bool{}
	for _, in := range t.Past.Inputs {
		answered[in.Call] = true
	}
	for i, call := range t.Past.Calls {
		number := uint64(i + 1) //nolint:gosec // Not negative.
		aborted := func(f frame.Frame) bool { return f.Kind == frame.Abort && f.ID == number }
		switch {
		case answered[i+1]:
		case slices.ContainsFunc(early, aborted):
			go e.feed(e.ctx, Input{Call: i + 1, Error: string(errAborted.JSON())}) //nolint:errcheck // It fails only if the run has ended.
		default:
			e.receiveCall(frame.Frame{Kind: frame.Call, ID: number, Fields: call.fields()}, true)
		}
	}
	for _, f := range early {
		if _, err := t.receive(e, f); err != nil {
			return err
		}
	}
	return nil
}

// close ends the tape with its execution.
func (t *tape) close(crashed bool, cause error) {
	if t.timer != nil {
		t.timer.Stop()
	}
	if t.endReplay != nil {
		t.endReplay()
		t.endReplay = nil
	}
	if !crashed {
		t.stopCalls(cause)
	}
}
