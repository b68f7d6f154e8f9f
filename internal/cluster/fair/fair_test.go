package fair_test

import (
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/wire/errs"
)

func TestGreedyKeysLeaveRoomForTheNext(t *testing.T) {
	gate := &fair.Gate{Total: 1024, PerKey: 256}
	var shares []int
	for i := range 8 {
		share := 0
		for gate.Enter(t.Context(), fmt.Sprint(i), 1) == nil {
			share++
		}
		shares = append(shares, share)
	}
	assert.Equal(t, []int{256, 256, 256, 128, 64, 32, 16, 8}, shares)
	assert.NoError(t, gate.Enter(t.Context(), "quiet", 1))
}

func TestARequestWaitsInOrderAndNotForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := &fair.Gate{What: "seats", Total: 10, PerKey: 2, MaxWait: time.Second}
		require.NoError(t, gate.Enter(t.Context(), "a", 2))
		outcomes := make([]error, 2)
		for i := range outcomes {
			go func() { outcomes[i] = gate.Enter(t.Context(), "a", 2) }()
			synctest.Wait()
		}
		require.NoError(t, gate.Enter(t.Context(), "b", 1), "another key does not wait")
		gate.Leave("a", 2)
		time.Sleep(time.Second)
		synctest.Wait()
		require.NoError(t, outcomes[0])
		require.ErrorContains(t, outcomes[1], "seats")
		assert.True(t, errs.Is(outcomes[1], errs.LimitExceeded))

		gate.Leave("a", 2)
		assert.NoError(t, gate.Enter(t.Context(), "a", 2), "the refused request holds nothing")
	})
}

func TestConfinedRootsTogetherLeaveSomeForMembers(t *testing.T) {
	gate := &fair.Gate{Total: 4096, PerKey: 1024}
	var taken []int
	for root := range 2000 {
		n := 0
		for gate.TryEnterShare(fair.Share{Project: "p", Root: strconv.Itoa(root)}, 1) {
			n++
		}
		taken = append(taken, n)
	}
	assert.Equal(t, []int{512, 256, 128, 0}, taken[:4])
	assert.True(t, gate.TryEnter("p", 128))
}
