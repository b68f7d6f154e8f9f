// Package fair shares something scarce among projects, so that none can starve another.
package fair

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/itx/itx/internal/wire/errs"
)

// maxWaiting is how many of one key's requests may wait.
const maxWaiting = 1024

const overloaded errs.Reason = "overloaded"

// A Gate gives out the units of a total. A key gets more only while it holds fewer than are free. So each
// key's share shrinks as more keys compete, and some units are always free for a new key.
type Gate struct {
	// What names the units in errors, such as "scripts running".
	What          string
	Total, PerKey int
	// MaxWait is how long a request may wait for its turn. Without it, none does.
	MaxWait time.Duration

	mu      sync.Mutex
	used    int
	held    map[string]int
	waiting map[string][]*waiter
}

type waiter struct {
	units   int
	granted chan struct{}
}

// Enter takes units for a key, or fails with LIMIT_EXCEEDED. A key's requests are served in order.
func (g *Gate) Enter(ctx context.Context, key string, units int) error {
	g.mu.Lock()
	if len(g.waiting[key]) == 0 && g.take(key, units) {
		g.mu.Unlock()
		return nil
	}
	if g.MaxWait == 0 || len(g.waiting[key]) >= maxWaiting {
		g.mu.Unlock()
		return g.refusal()
	}
	if g.waiting == nil {
		g.waiting = map[string][]*waiter{}
	}
	w := &waiter{units, make(chan struct{})}
	g.waiting[key] = append(g.waiting[key], w)
	g.mu.Unlock()

	ctx, cancel := context.WithTimeoutCause(ctx, g.MaxWait, g.refusal())
	defer cancel()
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.waiting[key], w)
	if i < 0 {
		return nil // Its turn came meanwhile.
	}
	g.waiting[key] = slices.Delete(g.waiting[key], i, i+1)
	g.admit()
	return context.Cause(ctx)
}

// TryEnter takes units for a key if that needs no waiting.
func (g *Gate) TryEnter(key string, units int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.waiting[key]) == 0 && g.take(key, units)
}

// Leave gives back what Enter took.
func (g *Gate) Leave(key string, units int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.used -= units
	g.held[key] -= units
	if g.held[key] == 0 {
		delete(g.held, key)
	}
	g.admit()
}

func (g *Gate) take(key string, units int) bool {
	held, left := g.held[key], g.Total-g.used
	if units > left || held >= left || held+units > g.PerKey {
		return false
	}
	if g.held == nil {
		g.held = map[string]int{}
	}
	g.held[key], g.used = held+units, g.used+units
	return true
}

// admit serves the keys that wait, one request of each in turn.
func (g *Gate) admit() {
	for again := len(g.waiting) > 0; again; {
		again = false
		for key, queue := range g.waiting {
			if len(queue) > 0 && g.take(key, queue[0].units) {
				close(queue[0].granted)
				queue, again = queue[1:], true
			}
			g.waiting[key] = queue
			if len(queue) == 0 {
				delete(g.waiting, key)
			}
		}
	}
}

func (g *Gate) refusal() error {
	return errs.LimitExceeded.Errorf("the project has its share of %s, which is at most %d; try again when some have ended", g.What, g.PerKey).Because(overloaded)
}
