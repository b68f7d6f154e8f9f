package wait

import "sync"

// A Bell wakes all who wait for a change. It costs nothing while no one does. The zero value is ready.
type Bell struct {
	mu   sync.Mutex
	rung chan struct{}
}

// Next returns a channel that the next Ring closes. Take it before looking at what may change.
func (b *Bell) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rung == nil {
		b.rung = make(chan struct{})
	}
	return b.rung
}

// Ring wakes those who wait.
func (b *Bell) Ring() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rung != nil {
		close(b.rung)
		b.rung = nil
	}
}
