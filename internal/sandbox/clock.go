package sandbox

import (
	"sync"
	"time"
)

// A wallClock counts a run's wall time down, except while it is paused.
type wallClock struct {
	mu     sync.Mutex
	timer  *time.Timer // nil unless the clock has started and not stopped
	left   time.Duration
	since  time.Time // when left was last true
	pauses int
}

func (c *wallClock) start(limit time.Duration, expire func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.left, c.since, c.timer = limit, time.Now(), time.AfterFunc(limit, expire)
}

func (c *wallClock) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer != nil {
		c.timer.Stop()
		c.timer = nil
	}
}

// pause adds to the number of pauses.
func (c *wallClock) pause(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.pauses
	c.pauses += n
	switch {
	case c.timer == nil:
	case before == 0:
		c.timer.Stop()
		c.left -= time.Since(c.since)
	case c.pauses == 0:
		c.since = time.Now()
		c.timer.Reset(c.left)
	}
}
