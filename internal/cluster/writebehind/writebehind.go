// Package writebehind keeps counts in memory and adds them to a store later, so that counting never waits
// for the store. A crash or a failed save loses the counts that were in memory.
package writebehind

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// maxSaves is how many keys are saved at once.
const maxSaves = 32

// Config is what a [Counter] needs.
type Config[K comparable, V any] struct {
	// Delay is the longest that a count waits before a flush starts.
	Delay time.Duration
	// Timeout bounds a whole flush. Zero sets no bound.
	Timeout time.Duration
	// Save adds one key's counts to the store. Different keys are saved concurrently, so they must not
	// share a stored record. It is not retried.
	Save func(ctx context.Context, key K, counts V) error
	// Failed gets the first error of a flush, unless the counter's context has ended.
	Failed func(error)
}

// A Counter holds the unsaved counts, of type V, of each key. It is safe for concurrent use.
type Counter[K comparable, V any] struct {
	ctx    context.Context
	config Config[K, V]

	// flushing is locked for writing while counts are on their way from memory to the store.
	flushing sync.RWMutex

	mu      sync.Mutex
	unsaved map[K]V
	timer   *time.Timer // nil when nothing is unsaved
}

// New returns a counter whose delayed flushes run under ctx. Call [Counter.Flush] at shutdown.
func New[K comparable, V any](ctx context.Context, config Config[K, V]) *Counter[K, V] {
	return &Counter[K, V]{ctx: ctx, config: config}
}

// Update replaces a key's unsaved counts with what change returns. change gets the zero V if there are none.
// It runs under the counter's lock, so it must be quick.
func (c *Counter[K, V]) Update(key K, change func(V) V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer == nil {
		c.unsaved = map[K]V{}
		c.timer = time.AfterFunc(c.config.Delay, func() { c.Flush(c.ctx) })
	}
	c.unsaved[key] = change(c.unsaved[key])
}

// Read calls stored, which reads the store, and if that succeeds, unsaved. No flush runs in between, so the
// two together see each count exactly once. unsaved runs under the counter's lock and must not keep the map.
func (c *Counter[K, V]) Read(stored func() error, unsaved func(map[K]V)) error {
	c.flushing.RLock()
	defer c.flushing.RUnlock()
	if err := stored(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	unsaved(c.unsaved)
	return nil
}

// Flush saves all unsaved counts now, and returns when every save has ended.
func (c *Counter[K, V]) Flush(ctx context.Context) {
	c.flushing.Lock()
	defer c.flushing.Unlock()
	if c.config.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.config.Timeout)
		defer cancel()
	}
	var group errgroup.Group
	group.SetLimit(maxSaves)
	for key, counts := range c.take() {
		group.Go(func() error { return c.config.Save(ctx, key, counts) })
	}
	err := group.Wait()
	if err != nil && c.ctx.Err() == nil {
		c.config.Failed(err)
	}
}

func (c *Counter[K, V]) take() map[K]V {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer != nil {
		c.timer.Stop()
	}
	unsaved := c.unsaved
	c.unsaved, c.timer = nil, nil
	return unsaved
}
