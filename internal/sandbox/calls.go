package sandbox

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/sandbox/runner"
	"github.com/itx/itx/internal/stack"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// A callTable holds an execution's calls in flight. The execution's mutex guards it.
type callTable struct {
	outbound      map[uint64]*outboundCall
	outboundBytes int
	inbound       map[uint64]*inboundCall
	lastInbound   uint64
	overdue       *time.Timer // set while there may be an inbound call whose time has a limit
	relayed       []errs.Code // of the Host's errors
	abandoned     []string    // the paths of the outbound calls that were cancelled when the grace ended
}

// An outboundCall is one that the script made.
type outboundCall struct {
	id      uint64
	call    Call
	size    int
	cancel  context.CancelCauseFunc
	aborted bool
}

// An inboundCall is one that the script has yet to answer.
type inboundCall struct {
	ctx      context.Context
	answered chan answer
	since    time.Time // when its time began, if it has a limit
}

// mayFailWith reports whether the script can fail with this code: the sandbox uses it, or the Host returned it.
// That keeps a script from forging a code such as FORBIDDEN.
func (t *callTable) mayFailWith(code errs.Code) bool {
	switch code {
	case errs.CapabilityError, errs.BadRequest, errs.NotFound, errs.LimitExceeded, errs.Timeout:
		return true
	}
	return slices.Contains(t.relayed, code)
}

// relay notes that the Host returned an error with a code.
func (t *callTable) relay(code errs.Code) {
	if !t.mayFailWith(code) && code.Known() {
		t.relayed = append(t.relayed, code)
	}
}

func (t *callTable) answer(id uint64, a answer) {
	if in := t.inbound[id]; in != nil { // Otherwise its caller has stopped waiting.
		delete(t.inbound, id)
		in.answered <- a
	}
}

// close fails the calls that the script has not answered.
func (t *callTable) close() {
	for id := range t.inbound {
		t.answer(id, answer{err: errProviderEnded})
	}
	if t.overdue != nil {
		t.overdue.Stop()
	}
}

func (t *callTable) abandon() {
	for _, out := range t.outbound {
		if out.aborted {
			continue
		}
		root := "itx"
		if out.call.Live != "" {
			root = "a live value"
		}
		t.abandoned = append(t.abandoned, fmt.Sprintf("%.200s", strings.Join(slices.Concat([]string{root}, out.call.Path), ".")))
	}
}

var (
	errTooManyCalls = errs.LimitExceeded.Errorf("the script has too many calls in flight")
	errAborted      = errs.Unavailable.Errorf("the script aborted the call")
)

func (e *execution) receiveCall(f frame.Frame, repeated bool) {
	t := &e.calls
	if t.outbound[f.ID] != nil || len(t.outbound) >= e.limits.nestedCalls() {
		// The prelude keeps to the limit, unless the script has changed the built-ins that it uses.
		e.cancel(errTooManyCalls)
		return
	}
	out := &outboundCall{id: f.ID, call: Call{Context: f.Fields[0], Live: f.Fields[1], Number: int(f.ID), Repeated: repeated}, size: f.Size()} //nolint:gosec // It only names the call.
	for _, arg := range f.Fields[3:] {
		out.call.Args = append(out.call.Args, value.Value(arg))
	}
	if in := t.inbound[f.Ref]; in != nil {
		out.call.Cause = in.ctx
	}
	invalid := value.Value(f.Fields[2]).Decode(&out.call.Path)
	switch {
	case invalid != nil || (out.call.Context == "") == (out.call.Live == "") || !utf8.ValidString(out.call.Context+out.call.Live):
		invalid = errs.BadRequest.Errorf("the call's target is malformed")
	case t.outboundBytes+out.size > e.limits.Memory:
		invalid = errs.LimitExceeded.Errorf("the calls in flight have more than %s of arguments; await some before making more",
			runner.Bytes(e.limits.Memory))
	}
	if invalid != nil {
		out.call, out.size = Call{}, 0
	}

	ctx := e.ctx
	if e.tape != nil {
		ctx = e.tape.calls
	}
	ctx, out.cancel = context.WithCancelCause(ctx)
	if t.outbound == nil {
		t.outbound = map[uint64]*outboundCall{}
	}
	t.outbound[f.ID] = out
	t.outboundBytes += out.size
	go e.serveCall(ctx, out, invalid)
}

func (e *execution) receiveAbort(id uint64) {
	if out := e.calls.outbound[id]; out != nil {
		out.aborted = true
		out.cancel(errAborted)
	}
}

// serveCall replies to a call with err, or if that is nil with what the Host says. Even an aborted call
// gets its reply, which is what frees its slot in the VM.
func (e *execution) serveCall(ctx context.Context, out *outboundCall, err error) {
	stack.Grow()
	var result value.Value
	results, release := e.run.pool.results, func() {}
	if err == nil {
		release, err = results.KeepArguments(ctx, e.lease.share, out.size)
	}
	if err == nil {
		result, err = e.callHost(ctx, out.call)
		release()
	}
	if err == nil {
		release, err = results.KeepResult(ctx, e.lease.share, len(result))
		defer release()
	}
	reply := Input{Call: int(out.id), Result: result} //nolint:gosec // It only names the call.
	shown := errs.From(err)
	if shown != nil {
		reply.Result, reply.Error = "", string(shown.JSON())
	}

	e.mu.Lock()
	t := &e.calls
	delete(t.outbound, out.id)
	t.outboundBytes -= out.size
	if shown != nil {
		t.relay(shown.Code)
	}
	e.mu.Unlock()
	_ = e.feed(e.ctx, reply) // It fails only if the run has ended.
	out.cancel(nil)
}

func (e *execution) callHost(ctx context.Context, call Call) (result value.Value, err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("panic: %v\n%s", fault, debug.Stack())
		}
		if shown := errs.From(err); shown != nil && shown.Code == errs.Internal && error(shown) != err { //nolint:errorlint // It is logged only if the caller cannot see its text.
			e.run.pool.logger.Error("a script's call failed", "path", call.Path, "error", err)
		}
	}()
	if err := e.checkValues("the call's arguments", call.Args...); err != nil {
		return "", err
	}
	if result, err = e.run.host(ctx, call); err != nil {
		return "", err
	}
	return result, checkSize("the call's result", len(result), e.limits.Value)
}

// invoke sends the script a call, and waits for its answer.
func (e *execution) invoke(ctx context.Context, liveID string, path []string, args []value.Value) (answer, error) {
	list := value.Array(args...)
	if err := checkSize("the call's arguments", len(list), e.limits.Value); err != nil {
		return answer{}, err
	}
	in := &inboundCall{ctx: ctx, answered: make(chan answer, 1)}
	id, err := e.admitInbound(in)
	if err != nil {
		return answer{}, err
	}
	if e.feed(ctx, Input{Invoke: int(id), Live: liveID, Path: string(value.Of(path)), Args: string(list)}) == nil { //nolint:gosec // Ids are consecutive.
		select {
		case a := <-in.answered:
			return a, a.err
		case <-ctx.Done():
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.calls.inbound, id)
	switch {
	case len(in.answered) > 0: // A script may answer and end in one turn.
		a := <-in.answered
		return a, a.err
	case e.ctx.Err() != nil:
		return answer{}, errProviderEnded
	}
	return answer{}, causeOf(ctx)
}

var errProviderEnded = errs.Unavailable.Errorf("the script that provided this has ended")

// evictable reports whether the execution is stored code with no call in flight, which can be loaded again.
func (e *execution) evictable() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.run.worker != nil && len(e.calls.inbound)+len(e.calls.outbound) == 0
}

func (e *execution) admitInbound(in *inboundCall) (uint64, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	t, limit := &e.calls, e.limits.Calls
	if e.run.worker != nil {
		limit = e.limits.nestedCalls()
	}
	switch {
	case e.ctx.Err() != nil:
		return 0, errProviderEnded
	// This call may be nested in any of the script's own, so each of those raises the limit.
	case len(t.inbound) >= limit+len(t.outbound):
		return 0, errs.LimitExceeded.Errorf("the script that provides this has %d calls to answer, which is its limit", len(t.inbound))
	case t.inbound == nil:
		t.inbound = map[uint64]*inboundCall{}
	}
	t.lastInbound++
	t.inbound[t.lastInbound] = in
	if w := e.run.worker; w != nil && w.CallTime > 0 {
		if in.since = time.Now(); t.overdue == nil {
			t.overdue = time.AfterFunc(w.CallTime, e.failOverdue)
		}
	}
	return t.lastInbound, nil
}

// failOverdue fails the calls to stored code that have had their time. One timer serves them all.
func (e *execution) failOverdue() {
	e.mu.Lock()
	defer e.mu.Unlock()
	t, w, now := &e.calls, e.run.worker, time.Now()
	next := w.CallTime
	for id, in := range t.inbound {
		if left := w.CallTime - now.Sub(in.since); left > 0 {
			next = min(next, left)
		} else if err := w.Overdue(in.since); err != nil {
			t.answer(id, answer{err: err})
		} else {
			in.since = now
		}
	}
	if t.overdue = nil; len(t.inbound) > 0 {
		t.overdue = time.AfterFunc(next, e.failOverdue)
	}
}
