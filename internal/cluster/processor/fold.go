// Package processor keeps state as the fold of a stream: a pure reducer, and effects apart from it.
package processor

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// A Processor says how a stream folds to a state.
type Processor[S proto.Message] struct {
	// Name tells its snapshots from those of other processors.
	Name string
	// Version must change whenever Reduce does. The stream is then folded again from its start, or from
	// its checkpoint if events were erased. So Reduce must go on from the state that any earlier version made.
	Version int32
	// Reduce changes state by one event, which it reads with [Payload], and does nothing else. It may
	// replace the messages within state but not change them, so that readers can keep them. It is not
	// given the copies that subscriptions make, unless their source is the platform.
	Reduce func(state S, event *streamsv1.Event)
	// Effect, if set, is called after each event that is committed through a fold has been reduced.
	// Loading a fold never calls it. An effect that must outlast a crash is due work, not this.
	Effect func(event *streamsv1.Event)
}

// A Fold is the state of one stream. It is authoritative for as long as its tenure lasts, provided that
// every event that changes it is committed through it.
//
// A fold never passes a damaged event. One that meets it while loading is not returned. One that meets it later
// ends its tenure, so that no reader acts on its state, and then fails to load.
type Fold[S proto.Message] struct {
	processor       Processor[S]
	journal         Journal
	tenure          *shard.Tenure
	namespace, path string
	deciding        sync.Mutex
	saving          sync.Mutex // held while a snapshot or a checkpoint is written
	snapshotting    atomic.Bool
	advanced        wait.Bell

	mu       sync.RWMutex
	state    S
	offset   int64
	early    map[int64]*streamsv1.Event // committed, and waiting for those before them
	unsaved  int                        // bytes of events since the last snapshot
	lastSize int                        // of the last snapshot
	size     int                        // lastSize and the bytes of the events since
	resized  func(bytes int)
	loaded   bool  // Load has returned the fold
	damage   error // set by a damaged event; the state is void from then on
}

const maxEarly = 1024

// Load folds a stream, from its snapshot if that is of the processor's version.
func Load[S proto.Message](ctx context.Context, p Processor[S], journal Journal, tenure *shard.Tenure, namespace, path string) (*Fold[S], error) {
	f := &Fold[S]{processor: p, journal: journal, tenure: tenure, namespace: namespace, path: path}
	f.state = f.state.ProtoReflect().New().Interface().(S)
	if err := f.load(ctx); err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.loaded = true
	f.snapshotIfDue()
	return f, nil
}

// load sets the state from what is saved, and the events after that.
func (f *Fold[S]) load(ctx context.Context) error {
	f.mu.Lock()
	f.offset, f.early = 0, nil
	err := f.restore(ctx)
	saved := f.offset
	f.mu.Unlock()
	if err != nil {
		return err
	}
	head, done, err := f.foldPage(ctx)
	if !done && err == nil { // Most folds need one small page. A longer one waits for memory.
		var release func()
		if release, err = f.journal.Memory.Take(ctx, fair.Share{Project: f.namespace}, pageBytes); err != nil {
			return err
		}
		defer release()
		head, err = f.catchUp(ctx)
	}
	if err != nil || head >= saved {
		return err
	}
	// What was saved outlived its stream.
	f.mu.Lock()
	proto.Reset(f.state)
	f.offset = 0
	f.mu.Unlock()
	_, err = f.catchUp(ctx)
	return err
}

// Refold loads the stream again, in case it was deleted since the fold was loaded. No call of
// [Fold.Note] may be in flight. If Refold fails, the state is incomplete, so the tenure ends.
func (f *Fold[S]) Refold(ctx context.Context) error {
	f.deciding.Lock()
	defer f.deciding.Unlock()
	err := f.load(context.WithoutCancel(ctx))
	if err != nil {
		f.tenure.Invalidate()
	}
	return err
}

// Tenure returns the tenure that the fold belongs to.
func (f *Fold[S]) Tenure() *shard.Tenure { return f.tenure }

// View calls read with the state, which does not change meanwhile, and returns its offset.
// read must not block.
func (f *Fold[S]) View(read func(state S)) int64 {
	f.mu.RLock()
	defer f.mu.RUnlock()
	read(f.state)
	return f.offset
}

// Decide commits what decide makes of the state, and returns once the state has consumed it. Decisions
// are made one at a time. decide must not block, and returns nil to commit nothing.
func (f *Fold[S]) Decide(ctx context.Context, decide func(state S) (*streamsv1.CommitRequest, error)) error {
	f.deciding.Lock()
	defer f.deciding.Unlock()
	var commit *streamsv1.CommitRequest
	var err error
	f.View(func(state S) { commit, err = decide(state) })
	if moved := f.tenure.Check(); moved != nil {
		return moved
	}
	if err != nil || commit == nil {
		return err
	}
	if err := cmp.Or(checkWellFormed(commit.GetEvents()), f.checkSize(commit)); err != nil {
		return err
	}
	return f.commit(ctx, commit, 0)
}

// checkWellFormed keeps out of a stream an event that no fold could pass. [Event] makes one if a field that holds
// JSON text was given something else.
func checkWellFormed(events []*streamsv1.EventInput) error {
	for _, event := range events {
		if isPlatformType(event.GetType()) && event.GetPayload() != "" {
			if err := value.Value(event.GetPayload()).Check(); err != nil {
				return errs.From(err).Prefixf("the payload of %s", event.GetType())
			}
		}
	}
	return nil
}

// Note commits events that no decision depends on. Many notes may be in flight at once.
func (f *Fold[S]) Note(ctx context.Context, commit *streamsv1.CommitRequest) error {
	return f.commit(ctx, commit, maxEarly)
}

// commit returns with at most mayWait events still waiting to be reduced.
func (f *Fold[S]) commit(ctx context.Context, commit *streamsv1.CommitRequest, mayWait int) error {
	commit.Namespace, commit.Path = f.namespace, f.path
	events, err := f.journal.Write(ctx, f.tenure, commit)
	if err != nil {
		return err
	}
	waiting, err := f.consume(events, 0)
	if err == nil && waiting > mayWait {
		_, err = f.catchUp(context.WithoutCancel(ctx))
	}
	if err != nil {
		f.tenure.Invalidate() // The events stand, and the next holder folds them.
		if damage := f.damaged(); damage != nil {
			return damage
		}
	}
	if f.processor.Effect != nil {
		for _, event := range events {
			f.processor.Effect(event)
		}
	}
	return nil
}

// catchUp folds what the stream has beyond the state, and returns the stream's head.
func (f *Fold[S]) catchUp(ctx context.Context) (int64, error) {
	for {
		if head, done, err := f.foldPage(ctx); done || err != nil {
			return head, err
		}
	}
}

// foldPage folds the next page of events, and reports whether that was the last.
func (f *Fold[S]) foldPage(ctx context.Context) (head int64, done bool, _ error) {
	page, err := f.journal.ReadEvents(ctx, &streamsv1.ReadEventsRequest{Namespace: f.namespace, Path: f.path, AfterOffset: f.View(func(S) {})})
	if err != nil {
		return 0, false, err
	}
	complete := page.GetHeadOffset()
	if n := len(page.GetEvents()); n > 0 {
		complete = page.GetEvents()[n-1].GetOffset()
	}
	_, err = f.consume(page.GetEvents(), complete)
	return page.GetHeadOffset(), complete >= page.GetHeadOffset(), err
}

// consume reduces events in the order of their offsets, and returns how many must wait for earlier ones. Up to the
// offset complete, any that is missing among them was erased.
func (f *Fold[S]) consume(events []*streamsv1.Event, complete int64) (waiting int, _ error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.damage != nil {
		return 0, f.damage
	}
	for _, event := range events {
		switch offset := event.GetOffset(); {
		case offset <= f.offset:
		case offset <= max(f.offset+1, complete):
			if err := f.step(event); err != nil {
				return 0, err
			}
		case f.early == nil:
			f.early = map[int64]*streamsv1.Event{offset: event}
		default:
			f.early[offset] = event
		}
	}
	if complete > 0 {
		f.offset = max(f.offset, complete)
		maps.DeleteFunc(f.early, func(offset int64, _ *streamsv1.Event) bool { return offset <= f.offset })
	}
	for f.early[f.offset+1] != nil {
		if err := f.step(f.early[f.offset+1]); err != nil {
			return 0, err
		}
	}
	if f.loaded {
		f.snapshotIfDue()
	}
	f.advanced.Ring()
	return len(f.early), nil
}

// step reduces the next event. The caller holds the mutex.
func (f *Fold[S]) step(event *streamsv1.Event) error {
	delete(f.early, event.GetOffset())
	if source := event.GetSource(); source.GetCopiedFrom() == nil || source.GetKind() == PlatformKind {
		if err := f.processor.reduce(f.state, event); err != nil {
			return f.markDamaged(event, err)
		}
	}
	f.offset = event.GetOffset()
	bytes := len(event.GetType()) + len(event.GetPayload())
	f.unsaved, f.size = f.unsaved+bytes, f.size+bytes
	return nil
}

// markDamaged voids the state, which the reducer may have left half changed. The caller holds the mutex, so the
// tenure ends before any reader sees that state.
func (f *Fold[S]) markDamaged(event *streamsv1.Event, cause error) error {
	f.log().Error("a stream has a damaged event, and cannot be folded", "offset", event.GetOffset(), "error", cause)
	f.damage = errs.Internal.Errorf("the event at offset %d of %s:%s is damaged, so the stream's state cannot be loaded; restore the data from a backup",
		event.GetOffset(), f.namespace, f.path)
	if f.loaded {
		f.tenure.Invalidate()
	}
	return f.damage
}

func (f *Fold[S]) damaged() error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.damage
}

func (f *Fold[S]) log() *slog.Logger {
	return f.tenure.Log().With("processor", f.processor.Name, "namespace", f.namespace, "stream", f.path)
}
