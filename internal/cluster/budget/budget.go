// Package budget divides one process's memory among its sandboxes and the things that tenants can make it hold.
package budget

import (
	"context"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/itx/itx/internal/cluster/fair"
)

// Min is the smallest budget, in bytes. It has room for one script and its largest result.
const Min = 512 << 20

// maxWait is how long something waits for memory before it fails with LIMIT_EXCEEDED.
const maxWait = 30 * time.Second

// A Budget is the memory of a process and its sandboxes. The pools count what is in use, and are a small part of Heap,
// since a value is copied a few times on its way and the collector needs room too.
type Budget struct {
	// Total is the whole budget in bytes. Sandboxes is the part for the child processes, and Heap is for the Go heap.
	Total, Sandboxes, Heap int64
	// Results are the arguments and results of calls and scripts that are in flight.
	Results *Results
	// Deliveries are the events that subscriptions and schedules are sending.
	Deliveries *Pool
	// Folds are the events and snapshots that are being read, folded or written.
	Folds *Pool
}

// New returns a budget of total bytes.
func New(total int64) *Budget {
	return &Budget{
		Total: total, Sandboxes: total * 2 / 5, Heap: total / 2,
		Results:    NewResults(total / 8),
		Deliveries: newPool("the KiB of events that are being delivered", total/16),
		Folds:      newPool("the KiB of state that is being loaded or saved", total/16),
	}
}

// Default returns the budget, in bytes, of a process that was given none. The limit of a cgroup kills all that is in it,
// and a process may pass its budget by a quarter, so it is four fifths of that limit. Without one, it is half of the machine.
func Default() int64 {
	machine, _ := memlimit.FromSystem() // It is zero if it is not known.
	total := machine / 2
	if limit, err := memlimit.FromCgroup(); err == nil && (machine == 0 || limit < machine) {
		total = limit / 5 * 4
	}
	return max(int64(total), Min) //nolint:gosec // No machine has that much.
}

// A Pool is a part of the budget that projects, and the confined roots in each, share fairly. A nil Pool has no limit.
type Pool struct{ gate fair.Gate }

func newPool(what string, bytes int64) *Pool {
	total := int(bytes >> 10)
	return &Pool{fair.Gate{What: what, Total: total, PerKey: total / 2, MaxWait: maxWait}}
}

// Take waits until a share has room for so many bytes, or fails with LIMIT_EXCEEDED. Call release once, when they are
// no longer held. Do not wait here while holding bytes of the same pool that only the caller can release.
func (p *Pool) Take(ctx context.Context, share fair.Share, bytes int) (release func(), err error) {
	if p == nil {
		return func() {}, nil
	}
	units := p.units(bytes)
	if err := p.gate.EnterShare(ctx, share, units); err != nil {
		return nil, err
	}
	return func() { p.gate.LeaveShare(share, units) }, nil
}

// TryTake is Take that does not wait. It returns nil if there is no room.
func (p *Pool) TryTake(share fair.Share, bytes int) (release func()) {
	if p == nil {
		return func() {}
	}
	units := p.units(bytes)
	if !p.gate.TryEnterShare(share, units) {
		return nil
	}
	return func() { p.gate.LeaveShare(share, units) }
}

// units rounds up to KiB. What is larger than half of a project's share counts as that half, so that it can go at all.
func (p *Pool) units(bytes int) int { return min(bytes>>10+1, p.gate.PerKey/2) }
