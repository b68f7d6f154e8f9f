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
	Code    errs.Code                 `json:"code"`
	Message string                    `json:"message"`
	Details map[string]jsontext.Value `json:"details,omitempty"`
	// Stack is the engine's trace, with places in the code that ran.
	Stack string `json:"stack,omitzero"`
	// Unparsed says that the engine could not parse the code, so none of it ran.
	Unparsed bool `json:"unparsed,omitzero"`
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

// Err returns f without its stack.
func (f Failure) Err() *errs.Error {
	return &errs.Error{Code: f.Code, Message: f.Message, Details: f.Details}
}
