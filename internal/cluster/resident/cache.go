// Package resident keeps things in memory within a bound.
package resident

import (
	"context"
	"runtime"
	"sync"
	"weak"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// A Cache has at most one instance for each key, so that the instance can be the authority on what it
// holds. It keeps the most recently used ones alive, and finds any other for as long as something else refers to it.
type Cache[K comparable, V any] struct {
	mu      sync.Mutex
	recent  *simplelru.LRU[K, *V]
	alive   map[K]weak.Pointer[V]
	loading map[K]chan struct{}
	heavy   map[K]int // the bytes of the instances that are worth counting
}

// A cache counts the instances of heavyBytes or more, and keeps at most maxHeavyBytes of those alive.
const (
	heavyBytes    = 64 << 10
	maxHeavyBytes = 64 << 20
)

// NewCache returns a cache that keeps size idle instances.
func NewCache[K comparable, V any](size int) *Cache[K, V] {
	return &Cache[K, V]{recent: newLRU[K, *V](size), alive: map[K]weak.Pointer[V]{}, loading: map[K]chan struct{}{}, heavy: map[K]int{}}
}

func newLRU[K comparable, V any](size int) *simplelru.LRU[K, V] {
	recent, _ := simplelru.NewLRU[K, V](max(size, 1), nil) // It fails only for a size below one.
	return recent
}

// Weigh says about how many bytes the instance for a key holds. If the large instances hold too many together, the cache
// stops keeping alive those that were used longest ago.
func (c *Cache[K, V]) Weigh(key K, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if bytes < heavyBytes {
		delete(c.heavy, key)
		return
	}
	c.heavy[key] = bytes
	c.shed(key)
}

// shed makes room for a large instance that is in use. The caller holds the mutex.
func (c *Cache[K, V]) shed(inUse K) {
	total := 0
	for key, bytes := range c.heavy {
		if key == inUse || c.recent.Contains(key) {
			total += bytes
		}
	}
	if total <= maxHeavyBytes {
		return
	}
	for _, key := range c.recent.Keys() {
		if total > maxHeavyBytes && c.heavy[key] > 0 && key != inUse {
			total -= c.heavy[key]
			c.recent.Remove(key)
		}
	}
}

// Peek returns the instance for a key if it is in memory, or nil.
func (c *Cache[K, V]) Peek(key K) *V {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.find(key)
}

// Release stops keeping the instance for a key alive, as one that is unlikely to be asked for again.
func (c *Cache[K, V]) Release(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recent.Remove(key)
}

// Drop makes the next Get of a key load another instance. Whoever still holds this one must no longer be able to
// act through it.
func (c *Cache[K, V]) Drop(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recent.Remove(key)
	delete(c.alive, key)
}

func (c *Cache[K, V]) find(key K) *V {
	v, ok := c.recent.Get(key)
	if !ok {
		if v = c.alive[key].Value(); v != nil {
			c.recent.Add(key, v)
			if c.heavy[key] > 0 {
				c.shed(key)
			}
		}
	}
	return v
}

// Get returns the instance for a key, and loads it if there is none. One load of a key runs at a time,
// and one that fails is not remembered.
func (c *Cache[K, V]) Get(ctx context.Context, key K, load func() (*V, error)) (*V, error) {
	for {
		c.mu.Lock()
		if v := c.find(key); v != nil {
			c.mu.Unlock()
			return v, nil
		}
		loaded, busy := c.loading[key]
		if !busy {
			c.loading[key] = make(chan struct{})
			c.mu.Unlock()
			return c.load(key, load)
		}
		c.mu.Unlock()
		select {
		case <-loaded:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (c *Cache[K, V]) load(key K, load func() (*V, error)) (v *V, err error) {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		close(c.loading[key])
		delete(c.loading, key)
		if v != nil && err == nil {
			c.recent.Add(key, v)
			c.alive[key] = weak.Make(v)
			runtime.AddCleanup(v, c.forget, key)
		} else {
			delete(c.alive, key)
			delete(c.heavy, key)
		}
	}()
	return load()
}

func (c *Cache[K, V]) forget(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.alive[key].Value() == nil && c.loading[key] == nil {
		delete(c.heavy, key)
		delete(c.alive, key)
	}
}
