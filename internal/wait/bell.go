package wait

import "sync"

// A Bell is a condition variable that can be used in a select. It allocates nothing while no goroutine waits.
// The zero value is ready.
type Bell struct {
	mu   sync.Mutex
	rung chan struct{}
}

// Next returns a channel that the next Ring closes. Call it before checking the condition, or a Ring may be missed.
func (b *Bell) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rung == nil {
		b.rung = make(chan struct{})
	}
	return b.rung
}

// Ring wakes every goroutine that is waiting.
func (b *Bell) Ring() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rung != nil {
		close(b.rung)
		b.rung = nil
	}
}
