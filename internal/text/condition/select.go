package condition

import (
	"slices"
	"strings"

	"cel.dev/cel-go/common/types"

	"github.com/itx/itx/internal/wire/errs"
)

// Selects reports whether the condition is true of the variables. One that names a key or an item which they lack is
// not. Any other failure to evaluate, such as comparing a string with a number, is an error.
func (c *Condition) Selects(variables Variables) (bool, error) {
	result, err := c.evaluate(variables)
	if err != nil || result == types.True || result == types.False {
		return result == types.True, err
	}
	failure, failed := result.(*types.Err)
	if !failed {
		return false, errs.BadRequest.Errorf("the condition gave a %s, and not true or false", result.Type().TypeName())
	}
	// CEL exports no type for these errors.
	lacks := func(start string) bool { return strings.HasPrefix(failure.String(), start) }
	if slices.ContainsFunc([]string{"no such key", "index out of bounds", "unsupported index type"}, lacks) {
		return false, nil
	}
	return false, errs.BadRequest.Errorf("the condition failed to evaluate: %.200s", failure.String())
}
