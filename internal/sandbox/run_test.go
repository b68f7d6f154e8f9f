package sandbox

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/wire/value"
)

// TestCallsThatWereNotAwaitedAreCancelledAfterTheGrace plays the child's part, so that it can use a fake clock.
func TestCallsThatWereNotAwaitedAreCancelledAfterTheGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const grace = 3 * time.Second
		pool := NewPool(Config{Limits: Limits{Grace: grace}})
		c := &child{pool: pool, slots: map[uint64]*slot{}, process: &process{Conn: frame.NewConn(brokenChild{}, 0)}}
		defer c.Close()
		pool.tenants[tenant{}] = []*child{c}
		go func() {
			synctest.Wait()
			assert.NoError(t, c.receive(frame.Frame{Kind: frame.Call, Run: 1, ID: 1, Fields: []string{"ctx", "", `["a","wait"]`}}))
			assert.NoError(t, c.receive(frame.Frame{Kind: frame.Return, Run: 1, Fields: []string{"1"}}))
		}()

		began, cancelled := time.Now(), make(chan time.Time, 1)
		// The result stands, though the grace outlasts the script's timeout.
		outcome, err := pool.NewRun(Script{Code: "() => 1", Timeout: grace / 2}, func(ctx context.Context, _ Call) (value.Value, error) {
			<-ctx.Done()
			cancelled <- time.Now()
			return "", ctx.Err()
		}).Wait(t.Context())
		require.NoError(t, err)
		assert.Equal(t, Outcome{Result: "1", Logs: []Log{{
			Level: "warn", Message: "the script ended without awaiting 1 of its calls, which were cancelled after 3s: itx.a.wait",
		}}}, outcome)
		assert.Equal(t, grace, (<-cancelled).Sub(began))
	})
}
