package model

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// The one tool that a model has.
const (
	ToolName        = "exec_typescript"
	ToolDescription = "Runs a script in a sandbox, and returns its result and its logs. The script is `async (itx) => …` in TypeScript or JavaScript."
	ToolSchema      = value.Value(`{"type":"object","properties":{"code":{"type":"string","description":"async (itx) => { …; return result; }"}},` +
		`"required":["code"],"additionalProperties":false}`)
)

// The limits of a reply, which is journaled as one event.
const (
	maxReplyBytes = 512 << 10
	maxCalls      = 128
)

// The reasons for which a reply ends.
const (
	Stop      = "stop"
	ToolCalls = "tool_calls"
	// Length is a reply that ran out of tokens.
	Length = "length"
	// Refusal is a reply that the model declined to give, and Filtered one that its provider withheld.
	Refusal  = "refusal"
	Filtered = "content_filter"
	Empty    = "empty"
)

// IsDeclined reports whether a reply that ended for a reason must not be used, in whole or in part.
func IsDeclined(reason string) bool { return reason == Refusal || reason == Filtered }

// ErrNoAnswer returns the error of a reply that ended for a reason which makes it no answer, or else nil.
func ErrNoAnswer(reason string) *errs.Error {
	said := map[string]string{
		Refusal: "the model refused to answer", Filtered: "the model's provider filtered its reply", Empty: "the model's reply was empty",
		Length: "the model's reply was cut off by its length limit",
	}[reason]
	if said == "" {
		return nil
	}
	return errs.CapabilityError.Errorf("%s", said).Because(errs.Reason("model-" + strings.ReplaceAll(reason, "_", "-")))
}

// A Reply is what a model has said so far.
type Reply struct {
	Usage *agentsv1.Usage
	// Reasoning is JSON that the provider must be given back with the message.
	Reasoning value.Value

	text    strings.Builder
	calls   []*call
	size    int
	ending  string
	onDelta func(code bool, text string)
	alive   func()
}

type call struct {
	index     int64
	id, name  string
	arguments strings.Builder
}

// Alive restarts the idle timeout.
func (r *Reply) Alive() { r.alive() }

// CheckSize returns an error once the reply is over its limits.
func (r *Reply) CheckSize() error {
	if r.size > maxReplyBytes || len(r.calls) > maxCalls {
		return &Failure{Err: errs.LimitExceeded.Errorf("the model's reply is over the limit of %d KiB or %d calls", maxReplyBytes>>10, maxCalls)}
	}
	return nil
}

// Count adds to the reply's size the bytes that a provider keeps for it, such as reasoning.
func (r *Reply) Count(bytes int) { r.size += bytes }

// End says that the reply ends for the reason [Length], [Refusal] or [Filtered]. The last two prevail, and "" changes nothing.
func (r *Reply) End(reason string) {
	if !IsDeclined(r.ending) {
		r.ending = cmp.Or(reason, r.ending)
	}
}

// FinishReason returns why the reply ended.
func (r *Reply) FinishReason() string {
	switch {
	case r.ending != "":
		return r.ending
	case len(r.calls) > 0:
		return ToolCalls
	case strings.TrimSpace(r.text.String()) == "":
		return Empty
	}
	return Stop
}

func (r *Reply) show(code bool, text string) {
	r.size += len(text)
	if r.onDelta != nil && text != "" {
		r.onDelta(code, text)
	}
}

// AddText adds to the reply's text.
func (r *Reply) AddText(text string) {
	r.text.WriteString(text)
	r.show(false, text)
}

// ShowCode passes on a piece of the arguments of a call that [Reply.SetCall] will get whole.
func (r *Reply) ShowCode(text string) { r.show(true, text) }

// AddCall is [Reply.SetCall] for a piece that has not been shown.
func (r *Reply) AddCall(index int64, id, name, arguments string) int {
	r.ShowCode(arguments)
	return r.SetCall(index, id, name, arguments)
}

// SetCall adds to the call at an index, and returns its position among the calls. A new id at an index starts
// another call, since some servers give every call the same index.
func (r *Reply) SetCall(index int64, id, name, arguments string) int {
	at := len(r.calls) - 1
	for at >= 0 && r.calls[at].index != index {
		at--
	}
	if at < 0 || id != "" && r.calls[at].id != "" && id != r.calls[at].id {
		at, r.calls = len(r.calls), append(r.calls, &call{index: index})
	}
	to := r.calls[at]
	to.id, to.name = cmp.Or(id, to.id), cmp.Or(name, to.name)
	to.arguments.WriteString(arguments)
	r.size += len(id) + len(name)
	return at
}

func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// Text returns what the model said.
func (r *Reply) Text() string { return valid(r.text.String()) }

// Calls returns the model's calls. A valid call of the tool has its script as Code, and any other has its raw Arguments.
// A declined reply has none.
func (r *Reply) Calls() (calls []*agentsv1.ToolCall) {
	if IsDeclined(r.ending) {
		return nil
	}
	for _, c := range r.calls {
		made, arguments := &agentsv1.ToolCall{Id: valid(c.id), Name: valid(c.name)}, c.arguments.String()
		if c.name == ToolName && gjson.Valid(arguments) {
			made.Code = valid(gjson.Get(arguments, "code").Str)
		}
		if made.GetCode() == "" {
			made.Arguments = valid(arguments)
		}
		calls = append(calls, made)
	}
	return calls
}

// Arguments returns a call's arguments as the JSON object that providers insist on.
func Arguments(c *agentsv1.ToolCall) value.Value {
	if c.GetCode() != "" {
		return `{"code":` + value.Of(c.GetCode()) + "}"
	}
	if given := value.Value(c.GetArguments()); given.IsObject() && given.Check() == nil && given.CheckDepth(100) == nil {
		return given
	}
	return "{}"
}
