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

// A Reply is what a model has said so far.
type Reply struct {
	Usage *agentsv1.Usage
	// Reasoning is JSON that the provider must be given back with the entry.
	Reasoning value.Value
	// Truncated says that the reply ran out of tokens.
	Truncated bool

	text     strings.Builder
	calls    []*call
	size     int
	onDelta  func(code bool, text string)
	progress func()
}

type call struct {
	index     int64
	id, name  string
	arguments strings.Builder
}

// Progress is called after each event of the stream. It restarts the idle timeout, and returns an error once the reply is over its limits.
func (r *Reply) Progress() error {
	r.progress()
	if r.size > maxReplyBytes || len(r.calls) > maxCalls {
		return &Failure{Err: errs.LimitExceeded.Errorf("the model's reply is over the limit of %d KiB or %d calls", maxReplyBytes>>10, maxCalls)}
	}
	return nil
}

// AddHidden adds to text that counts towards the reply's size and is not streamed to anyone, such as reasoning.
func (r *Reply) AddHidden(to *strings.Builder, text string) {
	r.size += len(text)
	to.WriteString(text)
}

func (r *Reply) show(to *strings.Builder, code bool, text string) {
	r.AddHidden(to, text)
	if r.onDelta != nil && text != "" {
		r.onDelta(code, text)
	}
}

// AddText adds to the reply's text.
func (r *Reply) AddText(text string) { r.show(&r.text, false, text) }

// AddCall adds to the call at an index. A new id there starts another call, since some servers give every call the same index.
func (r *Reply) AddCall(index int64, id, name, arguments string) {
	var to *call
	for _, c := range r.calls {
		if c.index == index {
			to = c
		}
	}
	if to == nil || id != "" && to.id != "" && id != to.id {
		to = &call{index: index}
		r.calls = append(r.calls, to)
	}
	to.id, to.name = cmp.Or(id, to.id), cmp.Or(name, to.name)
	r.size += len(id) + len(name)
	r.show(&to.arguments, true, arguments)
}

func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// Text returns what the model said.
func (r *Reply) Text() string { return valid(r.text.String()) }

// Calls returns the model's calls. A valid call of the tool has its script as Code, and any other has its raw Arguments.
func (r *Reply) Calls() (calls []*agentsv1.ToolCall) {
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
