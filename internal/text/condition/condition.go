// Package condition evaluates users' CEL conditions over JSON.
package condition

import (
	"errors"
	"strconv"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// costLimit bounds one evaluation, in CEL's units, to some tens of milliseconds.
const costLimit = 1_000_000

// A Language is CEL with some variables, each of which may hold any JSON.
type Language struct{ env *cel.Env }

// NewLanguage declares the variables.
func NewLanguage(variables ...string) (*Language, error) {
	options := []cel.EnvOption{cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true)}
	for _, name := range variables {
		options = append(options, cel.Variable(name, cel.DynType))
	}
	env, err := cel.NewEnv(options...)
	return &Language{env}, err
}

// A Condition is a compiled expression. It is safe for concurrent use.
type Condition struct{ program cel.Program }

// Compile returns a BAD_REQUEST that points at the mistake if source is not a valid condition.
func (l *Language) Compile(source string) (*Condition, error) {
	ast, issues := l.env.Compile(source)
	if issues.Err() != nil {
		return nil, errs.BadRequest.Errorf("the condition is not valid CEL: %s", strings.TrimPrefix(issues.Err().Error(), "ERROR: <input>:"))
	}
	if kind := ast.OutputType(); !kind.IsExactType(cel.BoolType) && !kind.IsExactType(cel.DynType) {
		return nil, errs.BadRequest.Errorf("the condition gives a %s; it must give true or false", kind)
	}
	program, err := l.env.Program(ast, cel.CostLimit(costLimit), cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		return nil, errs.BadRequest.Errorf("the condition is not valid CEL: %v", err)
	}
	return &Condition{program}, nil
}

// Holds reports whether the condition is true of the variables, whose JSON is made and parsed only if it
// is used. A condition that fails to evaluate, as when it names a missing key, is not true. The only error
// is for one that costs too much.
func (c *Condition) Holds(variables map[string]func() value.Value) (bool, error) {
	result, err := c.evaluate(variables)
	return result == types.True, err
}

// MayHold reports whether the condition is anything but false: it is true, fails to evaluate or costs too much.
func (c *Condition) MayHold(variables map[string]func() value.Value) bool {
	result, _ := c.evaluate(variables) // There is then no result.
	return result != types.False
}

func (c *Condition) evaluate(variables map[string]func() value.Value) (ref.Val, error) {
	bindings := make(map[string]any, len(variables))
	for name, text := range variables {
		bindings[name] = func() any { return parse(text()) }
	}
	result, details, _ := c.program.Eval(bindings) // The result holds the error.
	if cost := details.ActualCost(); cost != nil && *cost > costLimit {
		return nil, errs.LimitExceeded.Errorf("the condition takes too long to evaluate; simplify it")
	}
	return result, nil
}

// wholeNumbers keeps integers exact.
var wholeNumbers = json.WithUnmarshalers(json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, into *any) error {
	if decoder.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	text, err := decoder.ReadValue()
	if whole, notWhole := strconv.ParseInt(string(text), 10, 64); notWhole == nil {
		*into = whole
	} else {
		*into, _ = strconv.ParseFloat(string(text), 64) // Past the range, it is infinite.
	}
	return err
}))

func parse(text value.Value) any {
	var parsed any
	if json.Unmarshal([]byte(text), &parsed, value.Lenient, wholeNumbers) != nil || parsed == nil {
		return types.NullValue
	}
	return parsed
}
