// Package journal is the only writer of the store. It keeps in memory the streams of the shards that a replica holds,
// commits changes to them in groups that share a sync, and tells their watchers. It checks no grant.
//
// A [Commit] waits in the queue, is planned into a batch by a lane, and is published once that is synced.
package journal

import (
	"context"
	"log/slog"
	"sync"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/services/streams/quota"
	"github.com/itx/itx/services/streams/storage"
)

// idleStreams is how many streams stay in memory with nothing using them.
const idleStreams = 50_000

// Config is what a [Journal] needs.
type Config struct {
	Store  store.Store
	Shards *shard.Holder
	Quota  *quota.Tracker
	// Lanes is the number of groups that may be committing at once.
	Lanes int
	// LoadDeliveries is called as a stream comes into memory. It must not commit.
	LoadDeliveries func(context.Context, *Stream) (Deliveries, error)
	// Notify is told of the due work that a change to a stream's state has committed.
	Notify func(...*streamsv1.Due)
	Log    *slog.Logger
}

// A Journal is one replica's streams.
type Journal struct {
	config  Config
	streams *resident.Cache[shard.Key, Stream]
	queue   *queue
	lanes   sync.WaitGroup
}

// New returns a journal, which the caller must close.
func New(config Config) *Journal {
	j := &Journal{config: config, streams: resident.NewCache[shard.Key, Stream](idleStreams), queue: newQueue()}
	for range max(config.Lanes, 1) {
		j.lanes.Go(j.runLane)
	}
	return j
}

// Close waits for the commits that are queued. Later ones fail with [shard.ErrMoved].
func (j *Journal) Close() {
	j.queue.close()
	j.lanes.Wait()
}

// ShardKey returns the key whose shard has a stream.
func ShardKey(namespace, path string) string { return namespace + path }

// Open returns the stream at a clean path, which may have no events yet, or [shard.ErrMoved].
func (j *Journal) Open(ctx context.Context, namespace, path string) (*Stream, error) {
	key := ShardKey(namespace, path)
	tenure, err := j.config.Shards.Tenure(key)
	if err != nil {
		return nil, err
	}
	return j.streams.Get(ctx, shard.Key{Name: key, Epoch: tenure.Epoch}, func() (*Stream, error) {
		st := &Stream{Ref: storage.RefOf(namespace, path), Tenure: tenure, Reader: storage.Reader{Store: j.config.Store}, journal: j}
		state, err := st.Reader.State(ctx, &st.Ref)
		var head int64
		if state != nil && err == nil {
			head, err = st.Reader.Head(ctx, &st.Ref)
		}
		if err != nil {
			return nil, err
		}
		st.state.Store(state)
		st.head.Store(head)
		if st.account, err = j.config.Quota.Account(ctx, namespace); err != nil {
			return nil, err
		}
		if st.Deliveries, err = j.config.LoadDeliveries(ctx, st); err != nil {
			return nil, err
		}
		st.Deliveries.Advance(nil)
		return st, nil
	})
}

// Release lets a stream leave memory as soon as nothing uses it.
func (j *Journal) Release(st *Stream) { j.streams.Release(st.cacheKey()) }

// Weigh says about how many bytes the stream's deliveries keep in memory.
func (st *Stream) Weigh(bytes int) { st.journal.streams.Weigh(st.cacheKey(), bytes) }

func (st *Stream) cacheKey() shard.Key {
	return shard.Key{Name: ShardKey(st.Namespace, st.Path), Epoch: st.Tenure.Epoch}
}

// Submit queues commits together, and does not wait. Each must have passed [Commit.Admit].
func (j *Journal) Submit(commits ...*Commit) { j.queue.add(commits...) }
