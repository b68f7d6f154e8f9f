package fair

import (
	"context"
	"slices"
	"sync"
)

// Turns lends a few places for a short time each, such as processors. When all are taken, projects take turns, and so
// do the shares within a project. However many requests one share has waiting, another's is at most a round away.
type Turns struct {
	mu       sync.Mutex
	free     int
	projects []*projectLine // those that wait, in the order of their turns
}

type projectLine struct {
	name  string
	roots []*rootLine
}

type rootLine struct {
	name    string
	waiting []chan struct{}
}

// NewTurns returns so many places.
func NewTurns(places int) *Turns { return &Turns{free: places} }

// Take waits for a place, until ctx ends. Unless it fails, call Give.
func (t *Turns) Take(ctx context.Context, share Share) error {
	t.mu.Lock()
	if t.free > 0 {
		t.free--
		t.mu.Unlock()
		return nil
	}
	turn, line := make(chan struct{}), t.lineOf(share)
	line.waiting = append(line.waiting, turn)
	t.mu.Unlock()

	select {
	case <-turn:
		return nil
	case <-ctx.Done():
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.Index(line.waiting, turn)
	if i < 0 {
		return nil // Its turn came meanwhile.
	}
	line.waiting = slices.Delete(line.waiting, i, i+1)
	return context.Cause(ctx)
}

func (t *Turns) lineOf(share Share) *rootLine {
	i := slices.IndexFunc(t.projects, func(p *projectLine) bool { return p.name == share.Project })
	if i < 0 {
		i, t.projects = len(t.projects), append(t.projects, &projectLine{name: share.Project})
	}
	p := t.projects[i]
	if i = slices.IndexFunc(p.roots, func(r *rootLine) bool { return r.name == share.Root }); i < 0 {
		i, p.roots = len(p.roots), append(p.roots, &rootLine{name: share.Root})
	}
	return p.roots[i]
}

// Give returns a place.
func (t *Turns) Give() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.projects) > 0 {
		p := t.projects[0]
		r := p.roots[0]
		t.projects, p.roots = t.projects[1:], p.roots[1:]
		if len(r.waiting) > 1 {
			p.roots = append(p.roots, r)
		}
		if len(p.roots) > 0 {
			t.projects = append(t.projects, p)
		}
		if len(r.waiting) > 0 { // Otherwise all have given up.
			close(r.waiting[0])
			r.waiting = r.waiting[1:]
			return
		}
	}
	t.free++
}
