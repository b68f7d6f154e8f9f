package streams

import (
	"context"
	"math"
	"sync"

	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/cluster/store"
)

// A stream is what the holder of its shard knows of one. It leaves memory when it is idle.
type stream struct {
	namespace, path string
	id              streamID
	tenure          *shard.Tenure
	meter           *meter
	draft           draft  // for the lane that has the stream
	group           uint64 // the serial of the group that has it, or zero; the queue's mutex guards it
	scheduling      sync.Mutex

	mu       sync.Mutex
	head     int64 // only a lane writes it
	watchers map[*watcher]struct{}
	subs     map[string]*subscription
	pushers  int  // the subscriptions that a delivery loop serves
	running  int  // the delivery loops that are running
	owed     bool // the due index is known to list the stream; only a lane writes it
	resting  bool // a timer is set to take it off that index
}

func shardKey(namespace, path string) string { return namespace + path }

// open returns a stream of a shard that this replica holds.
func (s *Service) open(ctx context.Context, namespace, path string) (*stream, error) {
	key := shardKey(namespace, path)
	tenure, err := s.shards.Tenure(key)
	if err != nil {
		return nil, err
	}
	return s.streams.Get(ctx, shard.Key{Name: key, Epoch: tenure.Epoch}, func() (*stream, error) {
		st := &stream{namespace: namespace, path: path, id: idOf(namespace, path), tenure: tenure}
		if st.meter, err = s.meterOf(ctx, namespace); err != nil {
			return nil, err
		}
		if st.head, err = s.storedHead(ctx, st.id); err != nil || st.head == 0 {
			return st, err
		}
		return st, s.loadSubscriptions(ctx, st)
	})
}

// forget lets a stream leave memory as soon as nothing uses it.
func (s *Service) forget(st *stream) {
	s.streams.Release(shard.Key{Name: shardKey(st.namespace, st.path), Epoch: st.tenure.Epoch})
}

func (s *Service) storedHead(ctx context.Context, id streamID) (head int64, err error) {
	last := id.events(0, math.MaxInt64)
	last.Reverse, last.Limit = true, 1
	err = s.store.Scan(ctx, last, func(key, _ []byte) bool {
		head = lastNumber(key)
		return false
	})
	return head, err
}

func (st *stream) headOffset() int64 {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.head
}

// put returns the write that sets a record of the stream's namespace.
func (st *stream) put(key string, value []byte) store.Write {
	return store.Write{Key: recordKey(st.namespace, key), Value: append([]byte{}, value...)}
}

// remove returns the write that deletes a record of the stream's namespace.
func (st *stream) remove(key string) store.Write {
	return store.Write{Key: recordKey(st.namespace, key)}
}
