package store_test

import (
	"log/slog"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/cluster/store/pebble"
)

func TestCheckFormat(t *testing.T) {
	s, err := pebble.Open(t.TempDir(), slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	stamp := func() string {
		values, err := s.Get(t.Context(), [][]byte{[]byte(store.FormatKey)})
		require.NoError(t, err)
		return string(values[0])
	}

	for range 2 {
		require.NoError(t, store.CheckFormat(t.Context(), s))
		assert.Equal(t, strconv.Itoa(store.Format), stamp())
	}

	newer := strconv.Itoa(store.Format + 1)
	var batch store.Batch
	batch.Put([]byte(store.FormatKey), []byte(newer))
	require.NoError(t, s.Commit(t.Context(), &batch))
	require.ErrorContains(t, store.CheckFormat(t.Context(), s), "the data has format "+newer)
	assert.Equal(t, newer, stamp())
}

func TestReadFormatAcceptsAnEarlierFormatAndLeavesIt(t *testing.T) {
	s, err := pebble.Open(t.TempDir(), slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	format, err := store.ReadFormat(t.Context(), s)
	require.NoError(t, err)
	assert.Empty(t, format)

	var batch store.Batch
	batch.Put([]byte(store.FormatKey), []byte("1"))
	require.NoError(t, s.Commit(t.Context(), &batch))
	for range 2 {
		format, err = store.ReadFormat(t.Context(), s)
		require.NoError(t, err)
		assert.Equal(t, "1", format)
	}
}
