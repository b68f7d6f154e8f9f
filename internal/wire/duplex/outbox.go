package duplex

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wait"
)

const (
	// frameBytes keeps a frame of small items under the 4 MiB that gRPC clients accept by default.
	frameBytes = 1 << 20
	// itemBytes is about what an item takes beside its arguments or its result.
	itemBytes = 128
	// outboxBytes is how much may be queued before new calls wait or fail.
	outboxBytes = 64 << 20
)

// A Batch is the content of one frame.
type Batch struct {
	Calls    []*registryv1.Call
	Results  []*registryv1.Result
	Cancels  []uint64
	Released []string
	Adapter  string
	bytes    int
}

// An outbox queues the items to send. Those that are added while one frame is being sent go together in the next.
type outbox struct {
	ready   chan struct{}
	bytes   atomic.Int64
	drained wait.Bell

	mu      sync.Mutex
	batches []*Batch
}

func (o *outbox) full() bool { return o.bytes.Load() > outboxBytes }

// add calls put with the frame that has room for an item of a size.
func (o *outbox) add(size int, put func(*Batch)) {
	size += itemBytes
	o.bytes.Add(int64(size))
	o.mu.Lock()
	if n := len(o.batches); n == 0 || o.batches[n-1].bytes+size > frameBytes {
		o.batches = append(o.batches, new(Batch))
	}
	b := o.batches[len(o.batches)-1]
	b.bytes += size
	put(b)
	o.mu.Unlock()
	select {
	case o.ready <- struct{}{}:
	default:
	}
}

// Release tells the client that a provision of its live value has ended.
func (p *Peer) Release(liveID string) {
	p.out.add(len(liveID), func(b *Batch) { b.Released = append(b.Released, liveID) })
}

// Pump gives each frame to send, until that fails or the session ends. It returns why the session ended.
func (p *Peer) Pump(send func(*Batch) error) error {
	for o := &p.out; ; {
		select {
		case <-o.ready:
		case <-p.ctx.Done():
			return context.Cause(p.ctx)
		}
		runtime.Gosched() // Let runnable callers add to this frame. With none, this returns at once.
		o.mu.Lock()
		batches := o.batches
		o.batches = nil
		o.mu.Unlock()
		for _, b := range batches {
			if err := send(b); err != nil {
				return err
			}
			o.bytes.Add(-int64(b.bytes))
		}
		o.drained.Ring()
	}
}

// AwaitRoom waits while the other end is behind in reading what this end sends.
func (p *Peer) AwaitRoom(ctx context.Context) error {
	for p.out.full() {
		drained := p.out.drained.Next()
		if !p.out.full() {
			break
		}
		select {
		case <-drained:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-p.ctx.Done():
			return context.Cause(p.ctx)
		}
	}
	return nil
}

// AwaitSent returns once all that is queued now has been sent, or the session has ended.
func (p *Peer) AwaitSent() {
	for range 2 { // The frames that are being sent, and then those that wait.
		drained := p.out.drained.Next()
		if p.out.bytes.Load() == 0 {
			return
		}
		select {
		case <-drained:
		case <-p.ctx.Done():
		}
	}
}

// Finish is called when the other end has sent its last frame. Calls to that end fail with cause. Finish
// returns once every call from it has been answered and the answer sent, or the session has ended.
func (p *Peer) Finish(cause error) {
	p.stopReceiving(cause)
	for p.ctx.Err() == nil {
		drained := p.out.drained.Next()
		p.mu.Lock()
		done := len(p.served) == 0 && p.out.bytes.Load() == 0
		p.mu.Unlock()
		if done {
			return
		}
		select {
		case <-drained:
		case <-p.ctx.Done():
		}
	}
}
