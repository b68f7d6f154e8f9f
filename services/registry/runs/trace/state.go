// Package trace is what can be known from the entries of a run's trace: where the run stands, what a new VM must be
// given, what a reader is shown, and whether some code does the same again. It stores nothing.
package trace

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/value"
)

// MaxBytes is the size past which a trace takes no more values, and its run cannot be resumed.
const MaxBytes = 64 << 20

// TooLarge is why a run whose trace has passed [MaxBytes] cannot be resumed.
const TooLarge = "its trace has passed 64 MiB"

// A State is a fold of a trace. It keeps only what is still open, so it stays small. The zero value is ready.
type State struct {
	// Calls has the calls that have no outcome, by number.
	Calls map[int32]*Call
	// Bodies has the streamed bodies that the script was given and has not finished with, by live id.
	Bodies map[string]*Body
	// Bytes is about the size of the trace.
	Bytes int

	cut string
	// pins has the reasons that the run cannot be resumed now, by the call or the value whose end lifts each.
	pins map[string]string
}

// A Call is one that has no outcome.
type Call struct {
	*registryv1.TraceCall
	// Wait is what it last said that it waits for.
	Wait *registryv1.RunWait
	// Spent says that it cannot be made again whatever its target is: it carries something live, or it was held after
	// it had sent a request that may have had an effect.
	Spent bool
	// Held is the approval that it last waited for. WentOn says that it may have had an effect since.
	Held   string
	WentOn bool

	wrote bool
}

// A Body is a streamed body that is open.
type Body struct {
	// Ahead has what the next reads give.
	Ahead []*registryv1.TraceBody
	// AheadBytes is the size of all that has been read ahead.
	AheadBytes int
	// Whole says that Ahead reaches the body's end.
	Whole bool
	// Users counts the calls in flight that read it or carry it.
	Users int
}

const (
	lentFunction = "it has lent a function"
	heldStub     = "it holds a stub, a tail or a WebSocket of another's"
)

// Unresumable says why a new VM could not take over from here, or returns "".
func (s *State) Unresumable() (why string) {
	for _, pin := range s.pins {
		why = max(why, pin)
	}
	return cmp.Or(s.cut, why)
}

// Cut reports whether the run can never again be resumed.
func (s *State) Cut() bool { return s.cut != "" }

// StateOf folds entries.
func StateOf(entries []*registryv1.TraceEntry) *State {
	s := new(State)
	for _, entry := range entries {
		s.Add(entry)
	}
	return s
}

// OnBody reports whether a call in flight is one that reads or cancels a body.
func (s *State) OnBody(number int32) bool {
	call := s.Calls[number]
	return call != nil && s.Bodies[call.GetLive()] != nil
}

// Add folds an entry.
func (s *State) Add(entry *registryv1.TraceEntry) {
	s.Bytes += SizeOf(entry)
	switch e := entry.GetEntry().(type) {
	case *registryv1.TraceEntry_Call:
		s.called(e.Call)
	case *registryv1.TraceEntry_Outcome:
		s.ended(e.Outcome)
	case *registryv1.TraceEntry_Note:
		if call := s.Calls[e.Note.GetNumber()]; call != nil {
			call.note(e.Note)
		}
	case *registryv1.TraceEntry_Body:
		if body := s.Bodies[e.Body.GetLive()]; body != nil {
			body.Ahead, body.Whole = append(body.Ahead, e.Body), endsBody(e.Body.GetResult())
			body.AheadBytes += len(e.Body.GetResult())
		}
	case *registryv1.TraceEntry_Invoke:
		s.received(value.Value(e.Invoke.GetArgs()))
	case *registryv1.TraceEntry_Cut:
		s.cut = cmp.Or(s.cut, e.Cut.GetWhy())
	}
}

func (c *Call) note(note *registryv1.TraceNote) {
	for _, request := range note.GetRequests() {
		c.wrote = c.wrote || !SafeMethod(request.GetMethod())
	}
	if note.GetApproval() != "" {
		c.Spent, c.Held, c.WentOn = c.Spent || c.wrote, note.GetApproval(), false
	}
	if c.Held != "" && proto.Equal(note, &registryv1.TraceNote{Number: note.GetNumber()}) { // A note that has nothing else says so.
		c.WentOn = true
	}
	if note.GetWait() != nil {
		c.Wait = note.GetWait()
	}
}

// SafeMethod reports whether a request with a method may be sent again.
func SafeMethod(method string) bool { return method == http.MethodGet || method == http.MethodHead }

func endsBody(chunk string) bool { return chunk == "" || chunk == string(value.Null) }

func (s *State) called(made *registryv1.TraceCall) {
	if s.Calls == nil {
		s.Calls = map[int32]*Call{}
	}
	call := &Call{TraceCall: made}
	s.Calls[made.GetNumber()] = call
	s.eachBody(made, func(_ string, body *Body) { body.Users++ })
	for _, arg := range made.GetArgs() {
		functions, bodies := livesIn(value.Value(arg))
		call.Spent = call.Spent || len(functions)+len(bodies) > 0
		if len(functions) > 0 {
			s.pin(callKey(made.GetNumber()), lentFunction)
		}
	}
}

// eachBody visits the open bodies that a call reads or carries.
func (s *State) eachBody(call *registryv1.TraceCall, visit func(id string, body *Body)) {
	for id, body := range s.Bodies {
		if id == call.GetLive() || slices.ContainsFunc(call.GetArgs(), func(arg string) bool { return strings.Contains(arg, id) }) {
			visit(id, body)
		}
	}
}

func (s *State) ended(outcome *registryv1.TraceOutcome) {
	call := s.Calls[outcome.GetNumber()]
	if call == nil {
		return
	}
	delete(s.Calls, call.GetNumber())
	s.eachBody(call.TraceCall, func(id string, body *Body) {
		body.Users--
		if id != call.GetLive() || endsBody(outcome.GetResult()) {
			delete(s.Bodies, id)
		} else if len(body.Ahead) > 0 {
			body.Ahead = body.Ahead[1:]
		}
	})
	result := value.Value(outcome.GetResult())
	s.received(result)
	if len(s.pins) > 0 {
		s.unpin(call.TraceCall, result, outcome.GetError() != "")
	}
}

func (s *State) received(v value.Value) {
	stubs, bodies := livesIn(v)
	for _, id := range stubs {
		s.pin(id, heldStub)
	}
	for _, id := range bodies {
		if s.Bodies == nil {
			s.Bodies = map[string]*Body{}
		}
		s.Bodies[id] = new(Body)
	}
}

// unpin lifts what a call's end lifts. A function stays lent unless the call failed, or gave something whose disposal
// ends the loan, as a tail and a provision do.
func (s *State) unpin(call *registryv1.TraceCall, result value.Value, failed bool) {
	if key := callKey(call.GetNumber()); s.pins[key] != "" {
		if live, err := result.Live(); err == nil && live.Disposable {
			delete(s.pins, key)
		} else if handle, err := result.Handle(); err == nil && handle.Disposable {
			delete(s.pins, key)
			s.pin(handleKey(handle.Context, handle.Path), lentFunction)
		} else if failed {
			delete(s.pins, key)
		}
	}
	path := PathOf(call)
	if last := len(path) - 1; last >= 0 && !failed && (path[last] == "dispose" || path[last] == "revoke") {
		if call.GetLive() == "" {
			delete(s.pins, handleKey(call.GetContext(), path[:last]))
		} else if last == 0 && path[last] == "dispose" {
			delete(s.pins, call.GetLive())
		}
	}
}

func (s *State) pin(key, why string) {
	if s.pins == nil {
		s.pins = map[string]string{}
	}
	s.pins[key] = why
}

func callKey(number int32) string { return "call " + strconv.Itoa(int(number)) }

func handleKey(context string, path []string) string {
	return context + "\n" + strings.Join(path, "\n")
}

// PathOf returns a call's path, or nil if that is malformed.
func PathOf(call *registryv1.TraceCall) (path []string) {
	if value.Value(call.GetPath()).Decode(&path) != nil {
		return nil
	}
	return path
}

// livesIn returns the ids of the live values in v. If v is malformed, no call carries it.
func livesIn(v value.Value) (functions, bodies []string) {
	if !v.MayHaveLive() || v.Check() != nil {
		return nil, nil
	}
	rest, _ := v.RewriteBodies(func(body value.Live) (value.Value, error) {
		bodies = append(bodies, body.ID)
		return value.Null, nil
	})
	_, _ = rest.RewriteLive(func(function value.Live) (value.Value, error) {
		functions = append(functions, function.ID)
		return value.Null, nil
	})
	return functions, bodies
}
