package journal

import (
	"context"
	"sync"
	"sync/atomic"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/services/streams/quota"
	"github.com/itx/itx/services/streams/storage"
)

// A Stream is what the holder of its shard knows of one, for one tenure. It leaves memory when it is idle.
// Its exported fields do not change.
type Stream struct {
	storage.Ref
	Tenure     *shard.Tenure
	Reader     storage.Reader
	Deliveries Deliveries
	// RecordsMu is held from reading one of the stream's records in the store until its replacement is committed.
	// Erase and Delete hold it too.
	RecordsMu sync.Mutex

	journal *Journal
	account *quota.Account
	draft   draft  // for the lane that has the stream
	group   uint64 // the serial of the group that has it, or zero; the queue's mutex guards it

	state    atomic.Pointer[streamsv1.StreamState] // only a lane writes it
	pending  atomic.Bool                           // the due index is known to list the stream; only a lane writes it
	clearing atomic.Bool                           // a timer is set to take it off that index

	mu       sync.Mutex
	head     atomic.Int64 // only a lane writes it, under mu
	watchers map[*Watcher]struct{}
}

// Head returns the offset of the last event that is synced, or zero.
func (st *Stream) Head() int64 { return st.head.Load() }

// Read returns a page of events. The query must not go past [Stream.Head].
func (st *Stream) Read(ctx context.Context, query storage.Query) (storage.Page, error) {
	page, err := st.Reader.Events(ctx, &st.Ref, query)
	if err != nil {
		return page, err
	}
	return page, st.Tenure.Check()
}

// Find returns the events that have the given idempotency keys, in the order of the keys.
func (st *Stream) Find(ctx context.Context, idempotencyKeys []string) (events []*streamsv1.Event, _ error) {
	var keys []storage.EventKey
	for _, key := range idempotencyKeys {
		keys = append(keys, storage.EventKey{Stream: &st.Ref, Key: key})
	}
	found := map[storage.EventKey]*streamsv1.Event{}
	if err := st.Reader.FindKeyed(ctx, keys, found); err != nil {
		return nil, err
	}
	head := st.Head()
	for _, key := range keys {
		if event := found[key]; event != nil && event.GetOffset() <= head {
			events = append(events, event)
		}
	}
	return events, st.Tenure.Check()
}

// Commit submits c and returns an event for each of its own. It never stops waiting early, which would hide the outcome.
func (st *Stream) Commit(c *Commit) ([]*streamsv1.Event, error) {
	var finished sync.WaitGroup
	finished.Add(1)
	c.Stream = st
	c.Done = func(events []*streamsv1.Event, err error) {
		c.placed, c.err = events, err
		finished.Done()
	}
	if err := c.Admit(); err != nil {
		return nil, err
	}
	st.journal.queue.add(c)
	finished.Wait()
	return c.placed, c.err
}

// publish shows a synced commit to memory, watchers and deliveries.
func (st *Stream) publish(c *Commit) {
	st.account.Charge(c.bytes)
	if st.account != nil && c.Frees() {
		st.account.Freed()
	}
	st.publishState()
	if st.pending.Load() != st.draft.pending {
		st.pending.Store(st.draft.pending)
	}
	if c.deletes {
		st.mu.Lock()
		if !c.keepsHead {
			st.head.Store(0)
		}
		for w := range st.watchers {
			w.deleted = true
			w.wake()
		}
		st.mu.Unlock()
	}
	if c.Applied != nil {
		c.Applied()
	}
	if len(c.fresh) > 0 {
		st.mu.Lock()
		st.head.Store(c.fresh[len(c.fresh)-1].GetOffset())
		for w := range st.watchers {
			w.addEvents(c.fresh)
		}
		st.mu.Unlock()
		st.Deliveries.Advance(c.fresh)
	}
	st.ClearPendingSoon()
}
