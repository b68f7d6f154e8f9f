package frame

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// ScriptName is what the engine's stack traces call the code of a Start frame.
const ScriptName = "<script>"

// A Failure is the field of a Throw frame.
type Failure struct {
	Code    errs.Code `json:"code"`
	Message string    `json:"message"`
	Details Details   `json:"details,omitzero"`
	// Stack is the engine's trace, with places in the code that ran.
	Stack string `json:"stack,omitzero"`
	// Unparsed says that the engine could not parse the code, so none of it ran.
	Unparsed bool `json:"unparsed,omitzero"`
}

// Details are an error's details. Line and Stack say where it was first thrown, and are set if it came from
// other code in a sandbox. They are passed on as they came.
type Details struct {
	Line  jsontext.Value            `json:"line,omitzero"`
	Stack jsontext.Value            `json:"stack,omitzero"`
	Other map[string]jsontext.Value `json:",embed"` //nolint:staticcheck // It does not know this option of the json module.
}

// Thrown returns the frame that answers the call id with err.
func Thrown(run, id uint64, err *errs.Error) Frame {
	return Frame{Kind: Throw, Run: run, ID: id, Fields: []string{string(err.JSON())}}
}

// Failure reads the field of a Throw frame.
func (f Frame) Failure() (Failure, error) {
	var failure Failure
	err := json.Unmarshal([]byte(f.Fields[0]), &failure, value.Lenient)
	return failure, err
}

// Err returns f without the engine's trace.
func (f Failure) Err() *errs.Error {
	err := &errs.Error{Code: f.Code, Message: f.Message, Details: f.Details.Other}
	if f.Details.Line != nil {
		err = err.With("line", f.Details.Line)
	}
	if f.Details.Stack != nil {
		err = err.With("stack", f.Details.Stack)
	}
	return err
}
