package mcpserver

import (
	"context"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/itx/itx/internal/wire/schema"
	"github.com/itx/itx/internal/wire/value"
)

// arguments are those of all the tools. Each one's schema says which it takes.
type arguments struct {
	Code, ExecutionID, Query, Name string
	Vars                           value.Value
	TimeoutMs, WaitMs, Limit       int64
}

// readArguments checks a tool's arguments against a schema that describes nothing below their members.
func readArguments(table schema.Table, id schema.ID, text value.Value) (arguments, error) {
	if text == "" || text == value.Null {
		text = "{}"
	}
	given, err := schema.ParseTop(text)
	if err == nil {
		err = table.Check(id, given)
	}
	if err != nil {
		return arguments{}, err
	}
	member := func(name string) string {
		if d := given.Get(name); d != nil {
			return d.Text
		}
		return ""
	}
	// Some clients write every number with a fraction, as in 8.0.
	integer := func(name string) int64 {
		n, _ := strconv.ParseFloat(member(name), 64) // One that is absent is zero.
		return int64(n)
	}
	return arguments{
		Code: member("code"), ExecutionID: member("executionId"), Query: member("query"), Name: member("name"), Vars: value.Value(member("vars")),
		TimeoutMs: integer("timeoutMs"), WaitMs: integer("waitMs"), Limit: integer("limit"),
	}, nil
}

type detached struct{}

// Detach takes a tool's arguments out of a message, which is then to be served under the context that it returns.
// The SDK parses a message many times over, and needs none of them. Any other message is left as it is.
func Detach(ctx context.Context, message []byte) (context.Context, []byte) {
	var request struct {
		Method string `json:"method"`
		Params struct {
			Arguments span `json:"arguments"`
		} `json:"params"`
	}
	at := &request.Params.Arguments
	if json.Unmarshal(message, &request, value.Lenient) != nil || request.Method != "tools/call" || at.end == 0 {
		return ctx, message
	}
	return context.WithValue(ctx, detached{}, value.Value(message[at.start:at.end])), slices.Concat(message[:at.start], []byte("{}"), message[at.end:])
}

// A span is where a value stands in some JSON.
type span struct{ start, end int64 }

func (s *span) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	text, err := decoder.ReadValue()
	s.end = decoder.InputOffset()
	s.start = s.end - int64(len(text))
	return err
}
