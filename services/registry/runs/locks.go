package runs

import (
	"sync"

	"github.com/itx/itx/internal/wait"
)

// byRun has a value for each run that something is using it for. The zero value is ready.
type byRun[T any] struct {
	mu   sync.Mutex
	used map[string]*counted[T]
}

type counted[T any] struct {
	value T
	users int
}

// use returns a run's value, which is the same for all until the last has called release.
func (b *byRun[T]) use(id string) (_ *T, release func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := b.used[id]
	if c == nil {
		if b.used == nil {
			b.used = map[string]*counted[T]{}
		}
		c = new(counted[T])
		b.used[id] = c
	}
	c.users++
	return &c.value, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if c.users--; c.users == 0 {
			delete(b.used, id)
		}
	}
}

// locks has the mutex that is held while a run with no VM is made, changed or given one.
type locks struct{ byRun[sync.Mutex] }

func (l *locks) lock(id string) (unlock func()) {
	mu, release := l.use(id)
	mu.Lock()
	return func() {
		mu.Unlock()
		release()
	}
}

// watchers has the bell that rings when a run's state has changed.
type watchers struct{ byRun[wait.Bell] }

func (w *watchers) ring(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if c := w.used[id]; c != nil {
		c.value.Ring()
	}
}
