package fair

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProjectsAndTheirRootsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := NewTurns(1)
		require.NoError(t, turns.Take(t.Context(), Share{}))
		leaving, leave := context.WithCancel(t.Context())
		var order []string
		for _, share := range []Share{{"a", "loud"}, {"a", "loud"}, {"a", "loud"}, {"c", "gone"}, {"a", "quiet"}, {"b", "other"}} {
			ctx := t.Context()
			if share.Root == "gone" {
				ctx = leaving
			}
			go func() {
				if turns.Take(ctx, share) == nil {
					order = append(order, share.Root)
					turns.Give()
				}
			}()
			synctest.Wait()
		}
		leave()
		synctest.Wait()
		turns.Give()
		synctest.Wait()
		assert.Equal(t, []string{"loud", "other", "quiet", "loud", "loud"}, order)
		assert.Equal(t, 1, turns.free)
	})
}
