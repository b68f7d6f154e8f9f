// Package fair shares something scarce among projects, so that none can starve another.
package fair

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/itx/itx/internal/wire/errs"
)

// maxWaiting is how many of one key's requests may wait.
const maxWaiting = 1024

// Overloaded is the reason of a gate's refusal.
const Overloaded errs.Reason = "overloaded"

// A Gate gives out the units of a total. A key gets more only while it holds fewer than are free. So each
// key's share shrinks as more keys compete, and some units are always free for a new key. A key is usually
// a project. The confined roots in it share its units in the same way, and always leave some for its members.
type Gate struct {
	// What names the units in errors, such as "scripts running".
	What          string
	Total, PerKey int
	// MaxWait is how long a request may wait for its turn. Without it, none does.
	MaxWait time.Duration
	// MaxWaiting is how many of one share's requests may wait: 1,024 by default.
	MaxWaiting int

	mu      sync.Mutex
	used    int
	held    map[string]holdings
	waiting map[Share][]*waiter
}

type waiter struct {
	units   int
	granted chan struct{}
}

// Enter is [Gate.EnterShare] for a key that has no shares within it.
func (g *Gate) Enter(ctx context.Context, key string, units int) error {
	return g.EnterShare(ctx, Share{Project: key}, units)
}

// TryEnter is [Gate.TryEnterShare] for a key that has no shares within it.
func (g *Gate) TryEnter(key string, units int) bool {
	return g.TryEnterShare(Share{Project: key}, units)
}

// Leave gives back what Enter took.
func (g *Gate) Leave(key string, units int) { g.LeaveShare(Share{Project: key}, units) }

// EnterShare takes units for a share, or fails with LIMIT_EXCEEDED. A share's requests are served in order.
func (g *Gate) EnterShare(ctx context.Context, key Share, units int) error {
	g.mu.Lock()
	if len(g.waiting[key]) == 0 && g.take(key, units) {
		g.mu.Unlock()
		return nil
	}
	if g.MaxWait == 0 || len(g.waiting[key]) >= cmp.Or(g.MaxWaiting, maxWaiting) {
		g.mu.Unlock()
		return g.refusal(key)
	}
	if g.waiting == nil {
		g.waiting = map[Share][]*waiter{}
	}
	w := &waiter{units, make(chan struct{})}
	g.waiting[key] = append(g.waiting[key], w)
	g.mu.Unlock()

	ctx, cancel := context.WithTimeoutCause(ctx, g.MaxWait, g.refusal(key))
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

// TryEnterShare takes units for a share if that needs no waiting.
func (g *Gate) TryEnterShare(key Share, units int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.waiting[key]) == 0 && g.take(key, units)
}

// Charge counts units against a share whether or not it has room. Give them back with LeaveShare.
func (g *Gate) Charge(key Share, units int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.add(key, g.held[key.Project], units)
}

// LeaveShare gives back what EnterShare took.
func (g *Gate) LeaveShare(key Share, units int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.add(key, g.held[key.Project], -units)
	g.admit()
}

func (g *Gate) take(key Share, units int) bool {
	held, left := g.held[key.Project], g.Total-g.used
	if units > left || held.all >= left || held.all+units > g.PerKey {
		return false
	}
	// Each unit that the project takes is one more held and one fewer free, so it can have half of the difference.
	if room := min(g.PerKey-held.all, (left-held.all+1)/2); key.Root != "" && !held.admits(key.Root, units, room) {
		return false
	}
	g.add(key, held, units)
	return true
}

func (g *Gate) add(key Share, held holdings, units int) {
	if g.held == nil {
		g.held = map[string]holdings{}
	}
	held.add(key.Root, units)
	g.held[key.Project], g.used = held, g.used+units
	if held.all == 0 {
		delete(g.held, key.Project)
	}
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

func (g *Gate) refusal(key Share) error {
	who, most := "project", g.PerKey
	if key.Root != "" {
		who, most = "context", (most+1)/2
	}
	return errs.LimitExceeded.Errorf("the %s has its share of %s, which is at most %d; try again when some have ended", who, g.What, most).Because(Overloaded)
}
