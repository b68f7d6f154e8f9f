package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/itx/itx/internal/cluster/store"
)

func testFences(t suite) {
	held := t.claim("a", shards("streams", 10, 2, 1), long)
	require.Len(t, held, 3)
	require.NoError(t, t.try(held, put("kept", "1"), put("other", "1")))
	require.NoError(t, t.try(slices.Concat(held, held)), "a fence may repeat, and a batch may have no writes")

	raised := t.claim("a", shards("streams", 2), long)
	ahead := store.Fence{Shard: held[0].Shard, Epoch: held[0].Epoch + 1}
	unclaimed := store.Fence{Shard: store.Shard{Service: "registry", Index: 1}, Epoch: held[2].Epoch}
	zero := store.Fence{Shard: store.Shard{Service: "streams", Index: 99}}
	for _, test := range []struct {
		name          string
		fences, stale []store.Fence
	}{
		{"one old epoch", held, held[1:2]},
		{"the old beside the new", []store.Fence{raised[0], held[1]}, held[1:2]},
		{"one too old and one too new", []store.Fence{ahead, held[1], held[2]}, []store.Fence{ahead, held[1]}},
		{"another service's shard", []store.Fence{held[2], unclaimed}, []store.Fence{unclaimed}},
		{"never claimed", []store.Fence{zero}, []store.Fence{zero}},
	} {
		var stale *store.StaleError
		require.ErrorAs(t, t.try(test.fences, delRange("a", "l"), del("other"), put("new", "2")), &stale, test.name)
		assert.ElementsMatch(t, test.stale, stale.Fences, test.name)
		require.ErrorAs(t, t.try(test.fences), &stale, test.name)
		assert.Equal(t, []string{"kept=1", "other=1"}, t.scan(everything()), test.name)
	}
	require.NoError(t, t.try([]store.Fence{held[0], raised[0], held[2]}, put("new", "3")))
	assert.Equal(t, []byte("3"), t.get("new")[0])
}

func testClaim(t suite) {
	assert.Empty(t, t.claim("a", nil, long))
	assert.Empty(t, t.holders("streams"))
	first := t.claim("a", shards("streams", 0, 1), long)
	require.Len(t, first, 2)
	assert.Positive(t, first[0].Epoch)

	second := t.claim("b", slices.Concat(shards("streams", 1, 255), shards("streams2", 1)), long)
	require.Len(t, second, 2)
	assert.Equal(t, map[int]string{0: "a", 1: "a", 255: "b"}, t.holders("streams"))
	assert.Equal(t, map[int]string{1: "b"}, t.holders("streams2"))
	require.NoError(t, t.try(first), "a claim that fails leaves the epoch")

	again := t.claim("a", shards("streams", 1, 255), long)
	require.Len(t, again, 1)
	assert.Equal(t, first[1].Shard, again[0].Shard)
	assert.Greater(t, again[0].Epoch, first[1].Epoch)
}

func testRenew(t suite) {
	assert.Empty(t, t.renew(nil, long))
	held := t.claim("a", shards("streams", 0, 1, 2), long)
	assert.ElementsMatch(t, held, t.renew(held, long))
	assert.Empty(t, t.renew([]store.Fence{{Shard: store.Shard{Service: "streams", Index: 7}}}, long))

	assert.Equal(t, held[1:2], t.renew(held[1:2], 0))
	assert.Equal(t, map[int]string{0: "a", 2: "a"}, t.holders("streams"))
	taken := t.claim("b", shards("streams", 0, 1, 2), long)
	require.Len(t, taken, 1)
	assert.Greater(t, taken[0].Epoch, held[1].Epoch)

	assert.ElementsMatch(t, []store.Fence{held[0], held[2]}, t.renew(held, 0))
	assert.Equal(t, map[int]string{1: "b"}, t.holders("streams"), "an old epoch frees nothing")
}

func testExpiry(t suite) {
	held := t.claim("a", shards("streams", 0, 1, 2), 300*time.Millisecond)
	require.Len(t, t.renew(held[:1], long), 1)
	t.await("the leases to expire", func() bool { return len(t.holders("streams")) == 1 })
	require.NoError(t, t.try(held, put("k", "v")), "only a claim makes a fence stale")
	require.Len(t, t.renew(held[1:2], long), 1, "an expired lease that nobody took can be renewed")

	taken := t.claim("b", shards("streams", 0, 1, 2), long)
	require.Len(t, taken, 1)
	assert.Greater(t, taken[0].Epoch, held[2].Epoch)
	assert.Equal(t, map[int]string{0: "a", 1: "a", 2: "b"}, t.holders("streams"))
}

func testAnnounce(t suite) {
	a, b, c := store.Replica{ID: "B", Address: "one:1"}, store.Replica{ID: "a", Address: "two:2"}, store.Replica{ID: "c", Address: "three:3"}
	assert.Equal(t, []store.Replica{b}, t.announce("streams", b, long))
	assert.Equal(t, []store.Replica{a, b}, t.announce("streams", a, long))
	assert.Equal(t, []store.Replica{a}, t.announce("registry", a, long))

	b.Draining, b.Address = true, "two:3"
	assert.Equal(t, []store.Replica{a, b}, t.announce("streams", b, long))
	assert.Equal(t, []store.Replica{b}, t.announce("streams", a, 0))
	assert.Equal(t, []store.Replica{a, c}, t.announce("registry", c, long))

	t.announce("streams", c, 300*time.Millisecond)
	t.await("a replica to expire", func() bool { return slices.Equal([]store.Replica{b}, t.announce("streams", b, long)) })
	assert.Equal(t, []store.Replica{b, c}, t.announce("streams", c, long))
}

func testConcurrentClaims(t suite) {
	const replicas, count = 6, 64
	epochs := map[store.Shard]int64{}
	for range 5 {
		var won [replicas][]store.Fence
		var claims errgroup.Group
		for r := range replicas {
			claims.Go(func() (err error) {
				wanted := shardsBelow(count - 8*r)
				if r%2 == 1 {
					slices.Reverse(wanted)
				}
				won[r], err = t.store.Claim(t.Context(), fmt.Sprint("r", r), wanted, long)
				return err
			})
		}
		require.NoError(t, claims.Wait())
		holders := map[int]string{}
		for r, fences := range won {
			for _, fence := range fences {
				assert.NotContains(t, holders, fence.Index, "two replicas took one shard")
				assert.Greater(t, fence.Epoch, epochs[fence.Shard])
				holders[fence.Index], epochs[fence.Shard] = fmt.Sprint("r", r), fence.Epoch
			}
		}
		assert.Len(t, holders, count)
		assert.Equal(t, holders, t.holders("streams"))
		t.renew(slices.Concat(won[:]...), 0)
		t.await("the leases to be free", func() bool { return len(t.holders("streams")) == 0 })
	}
}

func testRenewalsDuringCommits(t suite) {
	held := t.claim("a", shardsBelow(256), long)
	var work errgroup.Group
	for writer := range 4 {
		work.Go(func() error {
			for i := range 50 {
				if err := t.try(held[writer*32:][:64], put(fmt.Sprint(writer, "/", i), "v")); err != nil {
					return err
				}
			}
			return nil
		})
	}
	for range 20 {
		assert.Len(t, t.renew(held, long), len(held))
	}
	require.NoError(t, work.Wait())
	assert.Len(t, t.scan(everything()), 200)
}

// testClaimRacesCommits checks that what a new holder reads at once is all that the old one ever wrote.
func testClaimRacesCommits(t suite) {
	for round := range 30 {
		prefix := fmt.Sprintf("%02d/", round)
		// The leases are free at once, and their fences hold until the next claim.
		old := t.claim("old", shardsBelow(4), 0)
		require.Len(t, old, 4)

		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		var acknowledged atomic.Int64
		var writers errgroup.Group
		for writer := range 4 {
			writers.Go(func() error {
				for i := 0; ctx.Err() == nil; i++ {
					var stale *store.StaleError
					if err := t.try(old, put(fmt.Sprint(prefix, writer, "/", i), "v")); errors.As(err, &stale) {
						return nil
					} else if err != nil {
						return err
					}
					acknowledged.Add(1)
				}
				return errors.New("the old holder was never refused")
			})
		}
		for acknowledged.Load() <= int64(round%8) && ctx.Err() == nil {
			time.Sleep(50 * time.Microsecond)
		}

		// In odd rounds the holder itself raises its epoch, as after a commit whose outcome is unknown.
		taken := t.claim([]string{"new", "old"}[round%2], shards("streams", round%4), 0)
		atOnce := t.scan(store.Prefix([]byte(prefix)))
		err := writers.Wait()
		cancel()
		require.NoError(t, err)
		require.Len(t, taken, 1)
		require.Equal(t, atOnce, t.scan(store.Prefix([]byte(prefix))), "a write of an old epoch appeared after the claim")
		require.Len(t, atOnce, int(acknowledged.Load()))
	}
}
