package live

import (
	"context"

	"github.com/itx/itx/internal/cluster/budget"
	"github.com/itx/itx/internal/wire/value"
)

// keep counts a large result against the session's share until the client has been sent it. ctx is that of its call.
func (c *client) keep(ctx context.Context, result value.Value) error {
	if len(result) <= budget.Small {
		return nil
	}
	release, err := c.results.KeepResult(ctx, c.share, len(result))
	context.AfterFunc(ctx, func() {
		c.peer.AwaitSent()
		release()
	})
	return err
}
