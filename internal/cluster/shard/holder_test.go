package shard_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/cluster/store/pebble"
)

const ttl = shard.ClusterTTL

var quiet = slog.New(slog.DiscardHandler)

// keys has a key for each shard.
var keys = func() (keys [shard.Count]string) {
	for i := range 20 * shard.Count {
		keys[shard.Of(strconv.Itoa(i))] = strconv.Itoa(i)
	}
	return keys
}()

// A replica is a holder that can be cut off from the store.
type replica struct {
	*shard.Holder
	store.Leases
	id     string
	cutOff atomic.Bool
	taken  atomic.Int32
}

// Announce begins each round.
func (r *replica) Announce(ctx context.Context, service string, self store.Replica, ttl time.Duration) error {
	if r.cutOff.Load() {
		return errors.New("the store is away")
	}
	return r.Leases.Announce(ctx, service, self, ttl)
}

type cluster struct {
	*testing.T
	store    store.Store
	replicas []*replica
}

func inCluster(t *testing.T, test func(*cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		db, err := pebble.Open(t.TempDir(), quiet)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, db.Close()) })
		test(&cluster{T: t, store: db})
	})
}

func (c *cluster) join(id string) *replica {
	r := &replica{Leases: c.store, id: id}
	r.Holder = shard.NewHolder("streams", store.Replica{ID: id, Address: id}, r, ttl, quiet)
	r.OnTaken(func(*shard.Tenure) { r.taken.Add(1) })
	require.NoError(c, r.Start(c.Context()))
	c.Cleanup(func() { _ = r.Close(context.Background()) }) // It may be cut off.
	c.replicas = append(c.replicas, r)
	return r
}

// pass lets time pass, and requires that no shard has two holders meanwhile. It returns the holders then.
func (c *cluster) pass(d time.Duration) (holders [shard.Count]string) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		time.Sleep(50 * time.Millisecond)
		synctest.Wait()
		holders = [shard.Count]string{}
		for _, r := range c.replicas {
			for i, key := range keys {
				if _, err := r.Tenure(key); err == nil {
					if holders[i] != "" {
						c.Fatalf("%s and %s both hold shard %d", holders[i], r.id, i)
					}
					holders[i] = r.id
				}
			}
		}
	}
	return holders
}

func (c *cluster) anyTenure(r *replica) (string, *shard.Tenure) {
	for _, key := range keys {
		if tenure, err := r.Tenure(key); err == nil {
			return key, tenure
		}
	}
	c.Fatalf("%s holds nothing", r.id)
	return "", nil
}

func (c *cluster) commitUnder(tenure *shard.Tenure) error {
	return c.store.Commit(c.Context(), &store.Batch{Fences: []store.Fence{tenure.Fence}, Writes: []store.Write{{Key: []byte("k"), Value: []byte("v")}}})
}

func TestTheHashIsPartOfTheFormat(t *testing.T) {
	assert.Equal(t, []int{0x99, 0x5b}, []int{shard.Of(""), shard.Of("a")})
}

func TestALoneReplicaHoldsAllAndKeepsIt(t *testing.T) {
	inCluster(t, func(c *cluster) {
		a := c.join("a")
		assert.Equal(c, shard.Count, a.Held())
		_, tenure := c.anyTenure(a)
		c.pass(3 * ttl)
		require.NoError(c, errors.Join(tenure.Check(), c.commitUnder(tenure), a.Ready()))
		assert.EqualValues(c, shard.Count, a.taken.Load())

		require.NoError(c, a.Drain(c.Context()))
		assert.Equal(c, shard.Count, a.Held(), "there is no one to hand them to")
		require.NoError(c, a.Close(c.Context()))
		assert.Equal(c, shard.ErrMoved, context.Cause(tenure.Context()))
		assert.Equal(c, shard.Count, c.join("b").Held(), "a successor does not wait for the leases")
	})
}

func TestAJoinMovesOnlyTheNewReplicasShare(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.join("a")
		c.join("b")
		before := c.pass(ttl)
		c.join("c")
		for i, holder := range c.pass(ttl) {
			assert.Contains(c, []string{before[i], "c"}, holder)
			for _, r := range c.replicas {
				if peer := r.Locate(keys[i]); r.id == holder {
					assert.Nil(c, peer)
				} else {
					assert.Equal(c, holder, peer.Address)
				}
			}
		}
		for _, r := range c.replicas {
			assert.InDelta(c, shard.Count/3, r.Held(), 25)
		}
	})
}

func TestADrainHandsOverWithoutWaitingForLeases(t *testing.T) {
	inCluster(t, func(c *cluster) {
		a, b := c.join("a"), c.join("b")
		c.pass(ttl)
		key, _ := c.anyTenure(a)
		require.NoError(c, a.Drain(c.Context()))
		assert.Zero(c, a.Held())
		assert.Equal(c, "b", a.Locate(key).Address)
		b.Refresh()
		c.pass(50 * time.Millisecond)
		assert.Equal(c, shard.Count, b.Held())
	})
}

func TestAReplicaThatIsCutOffStopsBeforeItIsReplaced(t *testing.T) {
	inCluster(t, func(c *cluster) {
		a, b := c.join("a"), c.join("b")
		c.pass(ttl)
		key, stale := c.anyTenure(a)
		peer := b.Locate(key)
		a.cutOff.Store(true)
		c.pass(ttl + ttl/5)
		assert.Equal(c, []int{0, shard.Count}, []int{a.Held(), b.Held()})
		require.Error(c, a.Ready())
		assert.Equal(c, shard.ErrPeerLost, context.Cause(peer.Alive))
		require.ErrorAs(c, c.commitUnder(stale), new(*store.StaleError))

		a.cutOff.Store(false)
		c.pass(ttl)
		fresh, err := a.Tenure(key)
		require.NoError(c, err)
		assert.Greater(c, fresh.Epoch, stale.Epoch)
		assert.Equal(c, []error{shard.ErrMoved, shard.ErrMoved}, []error{stale.Check(), context.Cause(stale.Context())})
	})
}

func TestInvalidateTakesTheShardAgainUnderAHigherEpoch(t *testing.T) {
	inCluster(t, func(c *cluster) {
		a := c.join("a")
		key, invalidated := c.anyTenure(a)
		invalidated.Invalidate()
		assert.Equal(c, shard.Count-1, a.Held())
		c.pass(50 * time.Millisecond)
		fresh, err := a.Tenure(key)
		require.NoError(c, err)
		require.NoError(c, c.commitUnder(fresh))
		require.ErrorAs(c, c.commitUnder(invalidated), new(*store.StaleError))
		assert.EqualValues(c, shard.Count+1, a.taken.Load())
	})
}
