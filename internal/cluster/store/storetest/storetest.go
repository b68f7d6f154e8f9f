// Package storetest is the contract of [store.Store], as tests that every store runs.
package storetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/cluster/store"
)

// long is a ttl that no test outlasts.
const long = time.Hour

// Run runs the contract, its tests in parallel. open returns an empty store for each test, and Run closes it.
func Run(t *testing.T, open func(*testing.T) store.Store) {
	for _, test := range []struct {
		name string
		run  func(suite)
	}{
		{"Get", testGet},
		{"NewKeys", testNewKeys},
		{"EmptyValues", testEmptyValues},
		{"BinaryKeys", testBinaryKeys},
		{"Ranges", testRanges},
		{"LongScans", testLongScans},
		{"LargeValues", testLargeValues},
		{"OrderOfWrites", testOrderOfWrites},
		{"RandomBatches", testRandomBatches},
		{"ScanIsOfOneMoment", testScanIsOfOneMoment},
		{"Atomicity", testAtomicity},
		{"Fences", testFences},
		{"Claim", testClaim},
		{"Renew", testRenew},
		{"Expiry", testExpiry},
		{"Announce", testAnnounce},
		{"ConcurrentClaims", testConcurrentClaims},
		{"RenewalsDuringCommits", testRenewalsDuringCommits},
		{"ClaimRacesCommits", testClaimRacesCommits},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			s := open(t)
			t.Cleanup(func() { assert.NoError(t, s.Close()) })
			test.run(suite{t, s})
		})
	}
}

// A suite is one test and its store. Its helpers are for the test's own goroutine.
type suite struct {
	*testing.T
	store store.Store
}

func put(key, value string) store.Write {
	return store.Write{Key: []byte(key), Value: append([]byte{}, value...)}
}

func del(key string) store.Write { return store.Write{Key: []byte(key)} }

func delRange(start, end string) store.Write {
	return store.Write{Key: []byte(start), End: []byte(end)}
}

func span(start, end string) store.Range { return store.Range{Start: []byte(start), End: []byte(end)} }

func everything() store.Range { return store.Range{End: []byte("\xff\xff\xff\xff")} }

func shards(service string, indexes ...int) (list []store.Shard) {
	for _, index := range indexes {
		list = append(list, store.Shard{Service: service, Index: index})
	}
	return list
}

func shardsBelow(n int) (list []store.Shard) {
	for index := range n {
		list = append(list, shards("streams", index)...)
	}
	return list
}

func (t suite) try(fences []store.Fence, writes ...store.Write) error {
	return t.store.Commit(t.Context(), &store.Batch{Fences: fences, Writes: writes})
}

func (t suite) commit(writes ...store.Write) {
	t.Helper()
	require.NoError(t, t.try(nil, writes...))
}

func (t suite) get(keys ...string) [][]byte {
	t.Helper()
	raw := make([][]byte, len(keys))
	for i, key := range keys {
		raw[i] = []byte(key)
	}
	values, err := t.store.Get(t.Context(), raw)
	require.NoError(t, err)
	require.Len(t, values, len(keys))
	return values
}

// scan returns each key of a range as "key=value".
func (t suite) scan(r store.Range) (pairs []string) {
	t.Helper()
	require.NoError(t, t.store.Scan(t.Context(), r, func(key, value []byte) bool {
		pairs = append(pairs, string(key)+"="+string(value))
		return true
	}))
	return pairs
}

func (t suite) claim(replica string, shards []store.Shard, ttl time.Duration) []store.Fence {
	t.Helper()
	fences, err := t.store.Claim(t.Context(), replica, shards, ttl)
	require.NoError(t, err)
	return fences
}

func (t suite) renew(fences []store.Fence, ttl time.Duration) []store.Fence {
	t.Helper()
	renewed, err := t.store.Renew(t.Context(), fences, ttl)
	require.NoError(t, err)
	return renewed
}

func (t suite) holders(service string) map[int]string {
	t.Helper()
	holders, err := t.store.Holders(t.Context(), service)
	require.NoError(t, err)
	return holders
}

func (t suite) announce(service string, self store.Replica, ttl time.Duration) []store.Replica {
	t.Helper()
	require.NoError(t, t.store.Announce(t.Context(), service, self, ttl))
	alive, err := t.store.Replicas(t.Context(), service)
	require.NoError(t, err)
	return alive
}

// await polls, because time is the store's own and cannot be faked.
func (t suite) await(what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "timed out waiting for %s", what)
	}
}
