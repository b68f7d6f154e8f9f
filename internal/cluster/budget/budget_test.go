package budget_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/cluster/budget"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/wire/errs"
)

func TestAFloodLeavesRoomForItsNeighbourItsOwnerAndOtherProjects(t *testing.T) {
	pool := budget.New(1 << 30).Deliveries
	taken := 0
	for pool.TryTake(fair.Share{Project: "a", Root: "flood"}, 1<<20) != nil {
		taken++
	}
	assert.InDelta(t, 16, taken, 1, "a quarter of the pool's 64 MiB")
	for _, share := range []fair.Share{{Project: "a", Root: "neighbour"}, {Project: "a"}, {Project: "b", Root: "other"}} {
		assert.NotNil(t, pool.TryTake(share, 1<<20), share)
	}
}

func TestWhatIsLargerThanAShareGoesAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, share := budget.New(budget.Min).Folds, fair.Share{Project: "a", Root: "r"}
		release, err := pool.Take(t.Context(), share, 1<<30)
		require.NoError(t, err)
		_, err = pool.Take(t.Context(), share, 1<<30)
		assert.True(t, errs.Is(err, errs.LimitExceeded), err)

		go release()
		_, err = pool.Take(t.Context(), share, 1<<30)
		assert.NoError(t, err)
	})
}
