package trace

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
)

// maxShown bounds the arguments of a call that a reader is shown, and its result.
const maxShown = 8 << 20

// Calls returns the calls of a trace as a reader sees them. What was read of a streamed body is in the result that had
// the body. Unless indirect is set, the requests that mounts and stored code made are left out.
func Calls(entries []*registryv1.TraceEntry, indirect bool) (calls []*registryv1.TracedCall) {
	var state State
	open, read := map[int32]*registryv1.TracedCall{}, map[string][]byte{}
	for _, entry := range entries {
		switch e := entry.GetEntry().(type) {
		case *registryv1.TraceEntry_Call:
			if state.Bodies[e.Call.GetLive()] == nil {
				calls = append(calls, shown(e.Call))
				open[e.Call.GetNumber()] = calls[len(calls)-1]
			}
		case *registryv1.TraceEntry_Note:
			if call := open[e.Note.GetNumber()]; call != nil {
				showNote(call, e.Note, indirect)
			}
		case *registryv1.TraceEntry_Outcome:
			if number := e.Outcome.GetNumber(); open[number] != nil {
				showOutcome(open[number], e.Outcome)
				delete(open, number)
			} else if state.OnBody(number) {
				chunk, _ := value.Value(e.Outcome.GetResult()).Bytes() // The last read has none.
				body := state.Calls[number].GetLive()
				read[body] = append(read[body], chunk...)
			}
		}
		state.Add(entry)
	}
	for _, call := range calls {
		call.Args, call.Result = safe(call, call.GetArgs(), read), safe(call, call.GetResult(), read)
	}
	return calls
}

func shown(made *registryv1.TraceCall) *registryv1.TracedCall {
	call := &registryv1.TracedCall{Number: made.GetNumber(), At: timestamppb.New(time.UnixMicro(made.GetAt())), Context: made.GetContext(), Path: PathOf(made)}
	call.Args = "[" + strings.Join(made.GetArgs(), ",") + "]"
	return call
}

func showNote(call *registryv1.TracedCall, note *registryv1.TraceNote, indirect bool) {
	if len(note.GetPath()) > 0 {
		call.Path = note.GetPath()
	}
	call.Args = cmp.Or(note.GetArgs(), call.GetArgs())
	call.Guards = appendNew(call.GetGuards(), note.GetGuards()...)
	if note.GetApproval() != "" {
		call.Approvals = appendNew(call.GetApprovals(), note.GetApproval())
	}
	for _, request := range note.GetRequests() {
		if indirect || !request.GetIndirect() {
			call.Requests = append(call.Requests, request)
		}
	}
}

// appendNew leaves out what the list has, since a call that is made again meets the same guards and approvals.
func appendNew(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func showOutcome(call *registryv1.TracedCall, outcome *registryv1.TraceOutcome) {
	call.DurationMs = new(max(time.UnixMicro(outcome.GetAt()).Sub(call.GetAt().AsTime()).Milliseconds(), 0))
	call.Outcome, call.Result, call.Error, call.Omitted = "succeeded", outcome.GetResult(), outcome.GetError(), len(outcome.GetSealed()) > 0
	if call.GetError() != "" {
		call.Outcome = "failed"
	}
}

// safe returns a value as it can be shown. Knowing a live value's id is the right to call it, so that is hidden.
func safe(call *registryv1.TracedCall, text string, read map[string][]byte) string {
	v := value.Value(text)
	if v == "" {
		return ""
	}
	err := cmp.Or(v.Check(), v.CheckDepth(limits.JSONDepth))
	if err == nil {
		v, err = v.RewriteBodies(func(body value.Live) (value.Value, error) { return value.OfBody(read[body.ID]), nil })
	}
	if err == nil {
		v, err = v.RewriteLive(func(value.Live) (value.Value, error) { return value.Of("[function or stub]"), nil })
	}
	if err != nil || len(v) > maxShown {
		call.Omitted = true
		return ""
	}
	return string(v)
}
