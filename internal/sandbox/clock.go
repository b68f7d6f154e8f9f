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

func (c *wallClock) start(expire func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.since, c.timer = time.Now(), time.AfterFunc(c.left, expire)
}

func (c *wallClock) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer != nil {
		if c.pauses == 0 {
			c.left -= time.Since(c.since)
		}
		c.timer.Stop()
		c.timer = nil
	}
}

// remaining returns the time that is left, or was when the clock stopped.
func (c *wallClock) remaining() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer == nil || c.pauses > 0 {
		return c.left
	}
	return c.left - time.Since(c.since)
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
