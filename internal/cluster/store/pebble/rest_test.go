package pebble

import (
	"bytes"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/cluster/store"
)

func TestABurstEndsOnceWritesAreFew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ended atomic.Int64
		b := &bursts{ended: func() { ended.Add(1) }}
		after := func(bytes int64) int64 {
			b.wrote(bytes)
			time.Sleep(quietTime)
			synctest.Wait()
			return ended.Load()
		}
		assert.Zero(t, after(burstBytes-1), "that is no burst")
		b.wrote(1)
		assert.Zero(t, after(quietBytes), "it goes on")
		assert.EqualValues(t, 1, after(quietBytes-1))
		assert.EqualValues(t, 1, after(quietBytes-1))
		assert.EqualValues(t, 2, after(burstBytes))
		b.stop()
		assert.EqualValues(t, 2, after(burstBytes))
	})
}

func TestRestingEmptiesTheCacheAndLosesNothing(t *testing.T) {
	s, err := Open(t.TempDir(), slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	defer func() { assert.NoError(t, s.Close()) }()
	var batch store.Batch
	for i := range 1000 {
		batch.Put(fmt.Append(nil, i), bytes.Repeat([]byte("v"), 500))
	}
	require.NoError(t, s.Commit(t.Context(), &batch))
	require.NoError(t, s.db.Flush())
	read := func() (n int) {
		require.NoError(t, s.Scan(t.Context(), store.Range{End: []byte("z")}, func(_, value []byte) bool { n += len(value); return true }))
		return n
	}
	require.Equal(t, 500_000, read())
	require.Greater(t, s.cache.Size(), int64(400_000))

	s.rest()
	assert.Zero(t, s.cache.Size())
	assert.Equal(t, 500_000, read())
}
