package resident

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// A Memo remembers answers whose authority is elsewhere, for a short time.
type Memo[K comparable, V any] struct {
	ttl     time.Duration
	mu      sync.Mutex
	answers *simplelru.LRU[K, answer[V]]
	forgets uint64 // counts calls of Forget, so that an answer that was asked for before one is not kept
}

type answer[V any] struct {
	value   V
	expires time.Time
}

// NewMemo returns a memo of size answers, each good for ttl from when it was asked for.
func NewMemo[K comparable, V any](size int, ttl time.Duration) *Memo[K, V] {
	return &Memo[K, V]{ttl: ttl, answers: newLRU[K, answer[V]](size)}
}

// Get returns the answer for a key, and asks for it if none is fresh. An error is not remembered.
func (m *Memo[K, V]) Get(key K, ask func() (V, error)) (V, error) {
	now := time.Now()
	m.mu.Lock()
	known, ok := m.answers.Get(key)
	forgets := m.forgets
	m.mu.Unlock()
	if ok && now.Before(known.expires) {
		return known.value, nil
	}
	value, err := ask()
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil && forgets == m.forgets {
		m.answers.Add(key, answer[V]{value, now.Add(m.ttl)})
	}
	return value, err
}

// Forget drops the answer for a key, and any that is being asked for.
func (m *Memo[K, V]) Forget(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.answers.Remove(key)
	m.forgets++
}
