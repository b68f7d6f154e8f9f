package sandbox

import (
	"context"
	"time"

	"github.com/itx/itx/internal/cluster/fair"
)

// processPart says that a quarter of [Limits.AllMemory] is for the processes themselves. Past that, only a tenant that has
// none gets one.
const processPart = 4

// What a process takes, and what counts against a share before a script asks for more, in bytes.
const (
	processBytes = 10 << 20
	scriptBytes  = 1 << 20
	// An instance has no snapshot, and is compressed while it is idle.
	instanceBytes = 384 << 10
)

// A memory shares [Limits.AllMemory] among projects, and the confined roots in each. Its methods take bytes.
type memory struct {
	all fair.Gate
	// places has the VMs as they start, which are in all too. It is smaller, so that the scripts that have
	// started have room to grow however many wait to start.
	places fair.Gate
}

func newMemory(limits Limits) *memory {
	all := kib(limits.AllMemory - limits.AllMemory/processPart)
	return &memory{
		all:    fair.Gate{What: "the KiB of memory for scripts", Total: all, PerKey: all / 2, MaxWait: limits.MemoryWait},
		places: fair.Gate{What: "the KiB of memory for starting scripts", Total: all * 2 / 3, PerKey: all / 3, MaxWait: limits.MemoryWait},
	}
}

func kib(bytes int) int { return (bytes + 1023) >> 10 }

// tryOccupy takes a place if that needs no waiting.
func (m *memory) tryOccupy(share fair.Share, bytes int) bool {
	if !m.places.TryEnterShare(share, kib(bytes)) {
		return false
	}
	m.all.Charge(share, kib(bytes))
	return true
}

// occupy waits for a place.
func (m *memory) occupy(ctx context.Context, share fair.Share, bytes int) error {
	if err := m.places.EnterShare(ctx, share, kib(bytes)); err != nil {
		return err
	}
	m.all.Charge(share, kib(bytes))
	return nil
}

// vacate gives back a place.
func (m *memory) vacate(share fair.Share, bytes int) {
	m.all.LeaveShare(share, kib(bytes))
	m.places.LeaveShare(share, kib(bytes))
}

// grow waits until a share may hold so many more KiB.
func (p *Pool) grow(ctx context.Context, share fair.Share, units int) error {
	if p.memory.all.TryEnterShare(share, units) {
		return nil
	}
	defer p.reclaiming(share)()
	return p.memory.all.EnterShare(ctx, share, units)
}

// unusedFor is how long an instance has had no work before its memory goes to a script that needs it.
const unusedFor = 2 * time.Second

// reclaiming reclaims memory for a share that waits: now, and again when what was in use just now may no longer be.
func (p *Pool) reclaiming(share fair.Share) (stop func() bool) {
	p.reclaim(share)
	return time.AfterFunc(unusedFor, func() { p.reclaim(share) }).Stop
}

// reclaim unloads the stored code of a share's project that is not in use.
func (p *Pool) reclaim(share fair.Share) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := time.Now().Add(-unusedFor)
	for _, c := range p.allChildren() {
		if c.tenant == nil || c.tenant.project != share.Project {
			continue
		}
		for _, s := range c.slots {
			if e := s.execution; e.lease.used.Load() < before.UnixNano() && e.evictable() {
				e.cancel(errIdle)
			}
		}
	}
}
