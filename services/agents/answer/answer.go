// Package answer holds a model's reply to a JSON Schema.
package answer

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
)

const (
	// MaxCorrections is how often a model is asked again for a reply that does not fit.
	MaxCorrections = 2
	maxSchemaBytes = 32 << 10
	// maxSteps bounds the work of one check, since a small schema can ask for an exponential amount.
	maxSteps = 200_000
	location = "itx:schema"
)

var errTooCostly = errors.New("checking it against the schema takes too many steps")

// Instruction returns what a model is told of a schema.
func Instruction(schema string) string {
	return "[Your final answer must be only JSON that fits this JSON Schema: " + schema + "]"
}

// Correction returns what a model is told of a reply that [Read] refused.
func Correction(fault error) string {
	return fmt.Sprintf("[That answer was not accepted: %v. Answer again, with only JSON that fits the schema.]", fault)
}

// ErrMisfit returns the error of a request whose last reply [Read] refused.
func ErrMisfit(fault error) *errs.Error {
	return errs.CapabilityError.Errorf("the model's answer does not fit the schema: %v", fault).Because("schema-mismatch")
}

// Check returns a schema without its white space, or an error if it is not one. "" and null are no schema, and give "".
func Check(schema string) (string, error) {
	if schema == "" || value.Value(schema) == value.Null {
		return "", nil
	}
	compact := jsontext.Value(schema)
	err := compact.Compact()
	if len(compact) > maxSchemaBytes {
		return "", errs.LimitExceeded.Errorf("the schema has %d bytes, and the limit is %d (32 KiB)", len(compact), maxSchemaBytes)
	}
	if err == nil {
		_, err = compile(string(compact))
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		err = faultsOf(invalid.Err)
	}
	if err != nil {
		return "", errs.BadRequest.Errorf("schema is not a JSON Schema that can be used: %.500s", err)
	}
	return string(compact), nil
}

// compile returns a schema for one check.
func compile(text string) (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // The default would read the server's files.
	compiler.AssertFormat()
	if err := compiler.AddResource(location, document); err != nil {
		return nil, err
	}
	schema, err := compiler.Compile(location)
	if err != nil {
		return nil, err
	}
	return schema, (&stepCounter{seen: map[*jsonschema.Schema]bool{}}).watch(schema)
}

// Read returns the JSON in a reply, or an error that says why it does not fit a schema that has passed [Check].
// The JSON may be in a code fence.
func Read(schema, reply string) (_ value.Value, err error) {
	text := strings.TrimSpace(reply)
	if _, fenced, ok := strings.Cut(text, "```"); ok && !jsontext.Value(text).IsValid() {
		text = strings.TrimSpace(strings.TrimPrefix(fenced[:max(strings.LastIndex(fenced, "```"), 0)], "json"))
	}
	// This refuses a repeated key, of which the check would see one value and a reader perhaps the other.
	if !jsontext.Value(text).IsValid() || value.Value(text).CheckDepth(limits.CapnWebDepth) != nil {
		return "", errors.New("it is not valid JSON")
	}
	datum, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		return "", err
	}
	compiled, err := compile(schema)
	if err != nil {
		return "", err
	}
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("%v", panicked)
		}
	}()
	return value.Value(text), faultsOf(compiled.Validate(datum))
}

// faultsOf returns the first few faults of a failed validation, in one line.
func faultsOf(err error) error {
	failed, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	var faults []string
	var gather func(*jsonschema.ValidationError)
	gather = func(e *jsonschema.ValidationError) {
		if len(e.Causes) == 0 && len(faults) < 5 {
			faults = append(faults, fmt.Sprintf("%.300s", e.Error()))
		}
		for _, cause := range e.Causes {
			gather(cause)
		}
	}
	gather(failed)
	return errors.New(strings.Join(faults, "; "))
}
