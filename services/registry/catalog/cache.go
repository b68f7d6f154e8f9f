package catalog

import (
	"context"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/itx/itx/internal/cluster/resident"
)

// A Cache keeps the catalogs that were last used, by their hashes, within a number of bytes. The last is kept whatever its size.
type Cache struct {
	loading *resident.Cache[string, Catalog]

	mu     sync.Mutex
	recent *simplelru.LRU[string, *Catalog]
	room   int
}

// NewCache returns an empty cache.
func NewCache(bytes int) *Cache {
	c := &Cache{loading: resident.NewCache[string, Catalog](1), room: bytes}
	c.recent, _ = simplelru.NewLRU(math.MaxInt, func(_ string, gone *Catalog) { c.room += gone.size }) // It fails only for a size below one.
	return c
}

// Get returns the catalog with a hash, and loads it if it is not in memory.
func (c *Cache) Get(ctx context.Context, hash string, load func() (*Catalog, error)) (*Catalog, error) {
	c.mu.Lock()
	found, ok := c.recent.Get(hash)
	c.mu.Unlock()
	if ok {
		return found, nil
	}
	found, err := c.loading.Get(ctx, hash, load)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.recent.Contains(hash) {
		c.recent.Add(hash, found)
		c.room -= found.size
		for c.room < 0 && c.recent.Len() > 1 {
			c.recent.RemoveOldest()
		}
	}
	return found, nil
}
