package pebble_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/cluster/store/pebble"
	"github.com/itx/itx/internal/cluster/store/storetest"
)

func open(t *testing.T, dir string) *pebble.Store {
	t.Helper()
	s, err := pebble.Open(dir, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return s
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, t.TempDir()) })
}

func TestReopen(t *testing.T) {
	dir, shard := t.TempDir(), []store.Shard{{Service: "streams"}}
	s := open(t, dir)
	fences, err := s.Claim(t.Context(), "first", shard, time.Hour)
	require.NoError(t, err)
	batch := store.Batch{Fences: fences}
	batch.Put([]byte("a"), []byte("1"))
	batch.Put([]byte("b"), nil)
	batch.Put([]byte("c"), []byte("3"))
	batch.DeleteRange(store.Prefix([]byte("c")))
	batch.DeleteRange(store.Range{Start: []byte("z"), End: []byte("a")})
	require.NoError(t, s.Commit(t.Context(), &batch))

	_, err = pebble.Open(dir, slog.New(slog.DiscardHandler))
	require.ErrorContains(t, err, dir, "the folder is locked")
	require.NoError(t, s.Close())

	s = open(t, dir)
	values, err := s.Get(t.Context(), [][]byte{[]byte("c"), []byte("b"), []byte("a")})
	require.NoError(t, err)
	assert.Equal(t, [][]byte{nil, {}, []byte("1")}, values)
	fences, err = s.Claim(t.Context(), "second", shard, time.Hour)
	require.NoError(t, err)
	assert.Len(t, fences, 1, "a new process does not wait for the last one's leases")
	require.NoError(t, s.Close())
}
