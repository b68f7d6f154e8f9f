// Package condition evaluates users' CEL conditions over JSON.
package condition

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/itx/itx/internal/wire/errs"
)

// costLimit bounds one evaluation, in CEL's units, to some tens of milliseconds.
const costLimit = 1_000_000

// A Language is CEL with some variables, each of which may hold any JSON.
type Language struct {
	env       *cel.Env
	variables []string
}

// NewLanguage declares the variables.
func NewLanguage(variables ...string) (*Language, error) {
	options := []cel.EnvOption{cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true)}
	for _, name := range variables {
		options = append(options, cel.Variable(name, cel.DynType))
	}
	env, err := cel.NewEnv(options...)
	return &Language{env, variables}, err
}

// A Condition is a compiled expression. It is safe for concurrent use.
type Condition struct {
	program cel.Program
	fields  []Field
}

// Compile returns a BAD_REQUEST that points at the mistake if source is not a valid condition.
func (l *Language) Compile(source string) (*Condition, error) {
	return l.compile(source, "condition", "true or false", cel.BoolType)
}

// CompileAmount is [Language.Compile] for an expression that gives a number.
func (l *Language) CompileAmount(source string) (*Condition, error) {
	return l.compile(source, "expression", "a number", cel.IntType, cel.UintType, cel.DoubleType)
}

func (l *Language) compile(source, what, wanted string, kinds ...*cel.Type) (*Condition, error) {
	ast, issues := l.env.Compile(source)
	if issues.Err() != nil {
		return nil, errs.BadRequest.Errorf("the %s is not valid CEL: %s", what, strings.TrimPrefix(issues.Err().Error(), "ERROR: <input>:"))
	}
	if kind := ast.OutputType(); !slices.ContainsFunc(append(kinds, cel.DynType), kind.IsExactType) {
		return nil, errs.BadRequest.Errorf("the %s gives a %s; it must give %s", what, kind, wanted)
	}
	program, err := l.env.Program(ast, cel.CostLimit(costLimit), cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		return nil, errs.BadRequest.Errorf("the %s is not valid CEL: %v", what, err)
	}
	return &Condition{program, l.fieldsOf(ast.NativeRep().Expr())}, nil
}

// Test reports whether the condition is true of the variables. It returns an error if it is neither true nor false.
func (c *Condition) Test(variables Variables) (bool, error) {
	result, err := c.evaluate(variables)
	if holds, ok := result.(types.Bool); ok {
		return bool(holds), nil
	}
	return false, cmp.Or(err, failure(result, "true or false"))
}

// Amount returns the number that an expression gives, or an error unless that is finite and not negative.
func (c *Condition) Amount(variables Variables) (float64, error) {
	result, err := c.evaluate(variables)
	switch result.(type) {
	case types.Int, types.Uint, types.Double:
		if amount := float64(result.ConvertToType(types.DoubleType).(types.Double)); amount >= 0 && !math.IsInf(amount, 0) {
			return amount, nil
		}
	}
	return 0, cmp.Or(err, failure(result, "a number that is not negative"))
}

func failure(result ref.Val, wanted string) error {
	if failed, ok := result.(*types.Err); ok {
		return errs.BadRequest.Errorf("%.200s", failed.Error())
	}
	return errs.BadRequest.Errorf("it did not give %s", wanted)
}

func (c *Condition) evaluate(variables Variables) (ref.Val, error) {
	result, details, _ := c.program.Eval(map[string]any(variables)) // The result holds the error.
	if cost := details.ActualCost(); cost != nil && *cost > costLimit {
		return nil, errs.LimitExceeded.Errorf("the condition takes too long to evaluate; simplify it")
	}
	return result, nil
}
