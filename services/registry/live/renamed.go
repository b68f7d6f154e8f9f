package live

import (
	"context"

	"github.com/itx/itx/internal/wire/value"
)

// Adapt returns capability as it is. A session adapts what it provides before its call is dispatched.
func (*Table) Adapt(_ context.Context, capability value.Value) (value.Value, error) {
	return capability, nil
}
