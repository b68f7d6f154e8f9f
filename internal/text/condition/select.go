package condition

import (
	"strings"

	"cel.dev/cel-go/common/types"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// Selects reports whether the condition is true of the variables. One that names a key or an item which they lack is
// not. Any other failure to evaluate, such as comparing a string with a number, is an error.
func (c *Condition) Selects(variables map[string]func() value.Value) (bool, error) {
	result, err := c.evaluate(variables)
	if err != nil || result == types.True || result == types.False {
		return result == types.True, err
	}
	failure, failed := result.(*types.Err)
	if !failed {
		return false, errs.BadRequest.Errorf("the condition gave a %s, and not true or false", result.Type().TypeName())
	}
	// CEL exports no type for these errors.
	if text := failure.String(); strings.HasPrefix(text, "no such key") || strings.HasPrefix(text, "index out of bounds") {
		return false, nil
	}
	return false, errs.BadRequest.Errorf("the condition failed to evaluate: %.200s", failure.String())
}
