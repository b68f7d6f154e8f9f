package pebble

import (
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

// A burst of writes is at least burstBytes, and has ended once fewer than quietBytes are written in quietTime.
const (
	burstBytes, quietBytes = 16 << 20, 1 << 20
	quietTime              = 30 * time.Second
)

// A bursts watches what is written, and calls ended after each burst. It has no timer between bursts.
type bursts struct {
	ended   func()
	written atomic.Int64 // since the last burst ended

	mu      sync.Mutex // held during ended
	stopped bool
}

func (b *bursts) wrote(bytes int64) {
	if total := b.written.Add(bytes); total >= burstBytes && total-bytes < burstBytes {
		b.watch(total)
	}
}

func (b *bursts) watch(before int64) {
	time.AfterFunc(quietTime, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		switch now := b.written.Load(); {
		case b.stopped:
		case now-before >= quietBytes:
			b.watch(now)
		default:
			b.written.Store(0)
			b.ended()
		}
	})
}

// stop returns once ended is not running, and will not be called again.
func (b *bursts) stop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stopped = true
}

// rest gives the system the memory that a burst took. Pebble would keep its cache full, and neither allocator is
// quick to return what is free.
func (s *Store) rest() {
	s.cache.Reserve(cacheBytes)() // The reservation evicts all.
	trimMalloc()
	debug.FreeOSMemory()
}
