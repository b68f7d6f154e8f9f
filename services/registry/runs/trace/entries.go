package trace

import (
	"net/url"
	"time"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// OfBegin returns a trace's first entry.
func OfBegin(begin *registryv1.TraceBegin) *registryv1.TraceEntry {
	return &registryv1.TraceEntry{Entry: &registryv1.TraceEntry_Begin{Begin: begin}}
}

// OfCall returns the entry of a call that a script made at a time.
func OfCall(call sandbox.RawCall, at int64) *registryv1.TraceEntry {
	return &registryv1.TraceEntry{Entry: &registryv1.TraceEntry_Call{Call: &registryv1.TraceCall{
		Number: int32(call.Number), At: at, Context: call.Context, Live: call.Live, Path: call.Path, Args: call.Args, //nolint:gosec // CPU time bounds it.
	}}}
}

// OfInput returns the entry of an input.
func OfInput(in sandbox.Input) *registryv1.TraceEntry {
	entry := new(registryv1.TraceEntry)
	switch {
	case in.Call > 0:
		entry.Entry = &registryv1.TraceEntry_Outcome{Outcome: &registryv1.TraceOutcome{Number: int32(in.Call), At: in.At, Result: string(in.Result), Error: in.Error}} //nolint:gosec // CPU time bounds it.
	case in.Invoke > 0:
		entry.Entry = &registryv1.TraceEntry_Invoke{Invoke: &registryv1.TraceInvoke{Id: int32(in.Invoke), At: in.At, Live: in.Live, Path: in.Path, Args: in.Args}} //nolint:gosec // CPU time bounds it.
	default:
		entry.Entry = &registryv1.TraceEntry_Tick{Tick: &registryv1.TraceTick{At: in.At}}
	}
	return entry
}

// OfNote returns the entry of a note.
func OfNote(note *registryv1.TraceNote) *registryv1.TraceEntry {
	return &registryv1.TraceEntry{Entry: &registryv1.TraceEntry_Note{Note: note}}
}

// OfCut returns the entry from which on a run cannot be resumed.
func OfCut(why string) *registryv1.TraceEntry {
	return &registryv1.TraceEntry{Entry: &registryv1.TraceEntry_Cut{Cut: &registryv1.TraceCut{Why: why}}}
}

// SizeOf returns about the bytes that an entry takes in the store.
func SizeOf(entry *registryv1.TraceEntry) int { return proto.Size(entry) + 4 }

// WithoutValues returns what an entry says of paths, hosts and outcomes, or nil if that is nothing. s is the state
// before the entry.
func (s *State) WithoutValues(entry *registryv1.TraceEntry) *registryv1.TraceEntry {
	switch e := entry.GetEntry().(type) {
	case *registryv1.TraceEntry_Call:
		if s.Bodies[e.Call.GetLive()] == nil {
			return OfCall(sandbox.RawCall{Number: int(e.Call.GetNumber()), Context: naming.Clip(e.Call.GetContext(), maxName), Path: shortPath(e.Call)}, e.Call.GetAt())
		}
	case *registryv1.TraceEntry_Outcome:
		if !s.OnBody(e.Outcome.GetNumber()) {
			return OfInput(sandbox.Input{Call: int(e.Outcome.GetNumber()), At: e.Outcome.GetAt(), Error: CodeOnly(e.Outcome.GetError())})
		}
	case *registryv1.TraceEntry_Note:
		note := &registryv1.TraceNote{Number: e.Note.GetNumber(), Path: e.Note.GetPath(), Guards: e.Note.GetGuards(), Approval: e.Note.GetApproval()}
		for _, request := range e.Note.GetRequests() {
			request = proto.CloneOf(request)
			request.Url = originOf(request.GetUrl())
			note.Requests = append(note.Requests, request)
		}
		return OfNote(note)
	case *registryv1.TraceEntry_Cut:
		return entry
	}
	return nil
}

// maxName bounds a path or a context in an entry that has no values, since a script can put anything there.
const maxName = 4 << 10

func shortPath(call *registryv1.TraceCall) string {
	if len(call.GetPath()) > maxName {
		return ""
	}
	return call.GetPath()
}

// CodeOnly returns the JSON of an error without its message and its details, which may quote a value.
func CodeOnly(failure string) string {
	if failure == "" {
		return ""
	}
	whole := errs.Parse(failure)
	short := whole.Code.Errorf("the message is not kept")
	if reason := errs.ReasonOf(whole); reason != "" && whole.Code != errs.CapabilityError {
		short = short.Because(errs.Reason(naming.Clip(string(reason), 64)))
	}
	return string(short.JSON())
}

func originOf(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return parsed.Scheme + "://" + parsed.Host
}

// A Script is what a trace gives a new VM.
type Script struct {
	Begin *registryv1.TraceBegin
	// Began is when its first VM started, in Unix microseconds. It is zero if none has.
	Began int64
	Past  sandbox.Past
}

// ScriptOf returns the script of entries whose outcomes are not sealed.
func ScriptOf(entries []*registryv1.TraceEntry) (*Script, error) {
	s := new(Script)
	past := &s.Past
	for _, entry := range entries {
		switch e := entry.GetEntry().(type) {
		case *registryv1.TraceEntry_Begin:
			s.Begin = e.Begin
		case *registryv1.TraceEntry_Call:
			if int(e.Call.GetNumber()) != len(past.Calls)+1 {
				return nil, errs.BadRequest.Errorf("the trace is damaged: it lacks call %d", len(past.Calls)+1)
			}
			past.Calls = append(past.Calls, sandbox.RawCall{
				Number: int(e.Call.GetNumber()), Context: e.Call.GetContext(), Live: e.Call.GetLive(), Path: e.Call.GetPath(), Args: e.Call.GetArgs(),
			})
		case *registryv1.TraceEntry_Outcome:
			if number := int(e.Outcome.GetNumber()); number < 1 || number > len(past.Calls) {
				return nil, errs.BadRequest.Errorf("the trace is damaged: it has an outcome before call %d", number)
			}
			past.Inputs = append(past.Inputs, sandbox.Input{
				At: e.Outcome.GetAt(), Call: int(e.Outcome.GetNumber()), Result: value.Value(e.Outcome.GetResult()), Error: e.Outcome.GetError(),
			})
		case *registryv1.TraceEntry_Invoke:
			past.Inputs = append(past.Inputs, sandbox.Input{
				At: e.Invoke.GetAt(), Invoke: int(e.Invoke.GetId()), Live: e.Invoke.GetLive(), Path: e.Invoke.GetPath(), Args: e.Invoke.GetArgs(),
			})
		case *registryv1.TraceEntry_Tick:
			if s.Began == 0 {
				s.Began = e.Tick.GetAt()
			} else {
				past.Inputs = append(past.Inputs, sandbox.Input{At: e.Tick.GetAt()})
			}
		case *registryv1.TraceEntry_Computed:
			past.Computed = append(past.Computed, e.Computed.GetResult())
		}
	}
	if s.Begin == nil {
		return nil, errs.BadRequest.Errorf("the trace has no script")
	}
	return s, nil
}

// ForSandbox returns the script as the sandbox takes it. The caller says whose it is.
func (s *Script) ForSandbox(id, context string, durable *sandbox.Durable) sandbox.Script {
	return sandbox.Script{
		Session: id, Context: context, Code: s.Begin.GetCode(), Filename: s.Begin.GetFilename(), Vars: value.Value(s.Begin.GetVars()),
		Timeout: time.Duration(s.Begin.GetTimeoutMs()) * time.Millisecond, Durable: durable,
	}
}
