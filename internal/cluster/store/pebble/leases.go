package pebble

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/itx/itx/internal/cluster/store"
)

// leases live in memory: Pebble locks its folder, so no writer outlives the process that opened it.
type leases struct {
	mu       sync.RWMutex // Commits hold it for reading, so that a claim waits for them.
	shards   map[store.Shard]lease
	replicas map[replicaKey]presence
}

type lease struct {
	holder  string
	epoch   int64
	expires time.Time
}

type replicaKey struct{ service, id string }

type presence struct {
	store.Replica
	expires time.Time
}

func newLeases() leases {
	return leases{shards: map[store.Shard]lease{}, replicas: map[replicaKey]presence{}}
}

func (l *leases) fenced(fences []store.Fence, commit func() error) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	var stale []store.Fence
	for _, fence := range fences {
		if held, ok := l.shards[fence.Shard]; !ok || held.epoch != fence.Epoch {
			stale = append(stale, fence)
		}
	}
	if stale != nil {
		return &store.StaleError{Fences: stale}
	}
	return commit()
}

// Claim implements [store.Leases].
func (l *leases) Claim(_ context.Context, replica string, shards []store.Shard, ttl time.Duration) ([]store.Fence, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	var claimed []store.Fence
	for _, shard := range shards {
		if held := l.shards[shard]; held.holder == replica || !held.expires.After(now) {
			l.shards[shard] = lease{holder: replica, epoch: held.epoch + 1, expires: now.Add(ttl)}
			claimed = append(claimed, store.Fence{Shard: shard, Epoch: held.epoch + 1})
		}
	}
	return claimed, nil
}

// Renew implements [store.Leases].
func (l *leases) Renew(_ context.Context, fences []store.Fence, ttl time.Duration) ([]store.Fence, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var renewed []store.Fence
	for _, fence := range fences {
		if held, ok := l.shards[fence.Shard]; ok && held.epoch == fence.Epoch {
			held.expires = time.Now().Add(ttl)
			l.shards[fence.Shard] = held
			renewed = append(renewed, fence)
		}
	}
	return renewed, nil
}

// Holders implements [store.Leases].
func (l *leases) Holders(_ context.Context, service string) (map[int]string, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	holders := map[int]string{}
	for shard, held := range l.shards {
		if shard.Service == service && time.Now().Before(held.expires) {
			holders[shard.Index] = held.holder
		}
	}
	return holders, nil
}

// Announce implements [store.Leases].
func (l *leases) Announce(_ context.Context, service string, self store.Replica, ttl time.Duration) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.replicas[replicaKey{service, self.ID}] = presence{self, time.Now().Add(ttl)}
	return nil
}

// Replicas implements [store.Leases].
func (l *leases) Replicas(_ context.Context, service string) (alive []store.Replica, _ error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for key, p := range l.replicas {
		if key.service == service && p.expires.After(time.Now()) {
			alive = append(alive, p.Replica)
		}
	}
	slices.SortFunc(alive, func(a, b store.Replica) int { return cmp.Compare(a.ID, b.ID) })
	return alive, nil
}
