package sandbox

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/wire/errs"
)

// PageSize is the size of each page of a stateful object's database.
const PageSize = frame.PageSize

// A State is what a stateful object keeps beside its pages.
type State struct {
	Pages int
	// Alarm is in Unix milliseconds, or zero.
	Alarm int64
}

// Storage keeps a stateful object. Its methods are called one at a time.
type Storage interface {
	// Read returns count pages from the first, with zeros for one that was never written.
	Read(ctx context.Context, first, count int) ([]byte, error)
	// Stage adds pages to the next Commit. They have no effect without it.
	Stage(pages map[int]string) error
	// Commit stores pages and a state, all or nothing, and returns once that is synced.
	Commit(pages map[int]string, state State) error
}

// An outputGate holds back all that an object sends after a change, until the change is stored. Changes that arrive
// meanwhile share the next commit. The parent enforces this order, so it holds even if the child is compromised.
type outputGate struct {
	execution *execution
	storage   Storage
	working   sync.WaitGroup
	staged    int // pages since the last commit; only the goroutine that drains the queue uses it

	mu       sync.Mutex
	queue    []frame.Frame
	bytes    int
	holding  bool // a goroutine is draining the queue, or a commit has failed
	finished bool // no more commits may begin
}

// hold queues a frame if it is for storage or must wait for a commit, and reports whether it did. It never blocks.
func (g *outputGate) hold(f frame.Frame) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.holding && f.Kind != frame.Write && f.Kind != frame.Read && f.Kind != frame.Stage {
		return false
	}
	g.bytes += f.Size()
	if g.bytes > g.execution.limits.Memory {
		g.execution.cancel(errs.LimitExceeded.Errorf("the object changes its storage faster than that can be stored"))
	}
	if g.finished || g.execution.ctx.Err() != nil {
		return true
	}
	g.queue = append(g.queue, f)
	if !g.holding {
		g.holding = true
		g.working.Go(g.work)
	}
	return true
}

// next returns the frames that one commit covers. With none left, it opens the gate.
func (g *outputGate) next() []frame.Frame {
	g.mu.Lock()
	defer g.mu.Unlock()
	n, size := 0, 0
	for ; n < len(g.queue) && (n == 0 || size+g.queue[n].Size() <= g.execution.limits.Value); n++ {
		size += g.queue[n].Size()
	}
	frames := g.queue[:n:n]
	g.queue, g.bytes, g.holding = slices.Clone(g.queue[n:]), g.bytes-size, n > 0
	return frames
}

func (g *outputGate) work() {
	for frames := g.next(); len(frames) > 0; frames = g.next() {
		if err := g.release(frames); err != nil {
			g.execution.cancel(errs.From(err).Prefixf("the object was reset, and its last changes may not have been stored"))
			return // The gate stays closed.
		}
	}
}

func (g *outputGate) release(frames []frame.Frame) error {
	e := g.execution
	pages := map[int]string{}
	var state *State
	for _, f := range frames {
		if f.Kind == frame.Write {
			if err := f.SplitPages(pages); err != nil {
				return err
			}
			state = &State{Pages: int(f.ID), Alarm: int64(f.Ref)} //nolint:gosec // SplitPages has checked them.
		}
	}
	if state != nil {
		maps.DeleteFunc(pages, func(number int, _ string) bool { return number >= state.Pages })
		g.staged = 0
		if err := g.storage.Commit(pages, *state); err != nil {
			return err
		}
	}
	for _, f := range frames {
		var err error
		switch f.Kind {
		case frame.Write:
		case frame.Stage:
			err = g.stage(f)
		case frame.Read:
			var data []byte
			if data, err = g.storage.Read(e.ctx, int(min(f.ID, frame.MaxPages)), int(min(f.Ref, frame.MaxReadPages))); err == nil { //nolint:gosec // Bounded.
				err = e.child.Send(e.ctx, frame.Frame{Kind: frame.Pages, Run: e.id, Fields: []string{string(data)}})
			}
		default:
			err = e.handle(f)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// stage stores a part of a large change, and tells the child to send the next.
func (g *outputGate) stage(f frame.Frame) error {
	pages := map[int]string{}
	if err := f.SplitPages(pages); err != nil {
		return err
	}
	if g.staged += len(pages); g.staged > frame.MaxPages {
		return fmt.Errorf("%w: more pages than a database has", frame.ErrMalformed)
	}
	if err := g.storage.Stage(pages); err != nil {
		return err
	}
	e := g.execution
	return e.child.Send(e.ctx, frame.Frame{Kind: frame.Pages, Run: e.id, Fields: []string{""}})
}

// finish returns once no commit is under way, and none can begin. The execution must have ended.
func (g *outputGate) finish() {
	g.mu.Lock()
	g.finished = true
	g.mu.Unlock()
	g.working.Wait()
}
