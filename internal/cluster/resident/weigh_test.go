package resident_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/cluster/resident"
)

func TestLargeInstancesLeaveMemoryFirst(t *testing.T) {
	cache := resident.NewCache[int, [64]byte](100)
	for key, bytes := range []int{1 << 10, 30 << 20, 30 << 20, 30 << 20} {
		_, err := cache.Get(t.Context(), key, func() (*[64]byte, error) { return new([64]byte), nil })
		require.NoError(t, err)
		cache.Weigh(key, bytes)
	}
	runtime.GC()
	assert.Equal(t, []bool{true, false, true, true}, []bool{cache.Peek(0) != nil, cache.Peek(1) != nil, cache.Peek(2) != nil, cache.Peek(3) != nil})
}
