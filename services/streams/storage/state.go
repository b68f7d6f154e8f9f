package storage

import (
	"cmp"
	"context"
	"iter"

	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/paging"
)

// A stream's entry in the index is its StreamState without the time at which it was made, and then that time.

// PutState lists a stream, or replaces what the index says of it.
func (b *Batch) PutState(stream *Ref, state *streamsv1.StreamState) {
	rest := proto.CloneOf(state)
	rest.CreatedAt = 0
	b.Put(indexKey(stream.Namespace, stream.Path), appendNumber(processor.Record("", rest).GetValue(), state.GetCreatedAt()))
}

func decodeState(stored []byte) (*streamsv1.StreamState, error) {
	state := new(streamsv1.StreamState)
	err := proto.Unmarshal(stored[:len(stored)-8], state)
	state.CreatedAt = lastNumber(stored)
	return state, err
}

// State returns what the index says of a stream, or nil if it has never been written.
func (r Reader) State(ctx context.Context, stream *Ref) (*streamsv1.StreamState, error) {
	values, err := r.Store.Get(ctx, [][]byte{indexKey(stream.Namespace, stream.Path)})
	if err != nil || values[0] == nil {
		return nil, err
	}
	return decodeState(values[0])
}

// A Listed is a stream in the index. It may be one that was deleted.
type Listed struct {
	Path  string
	State *streamsv1.StreamState
}

// Streams yields, by path, the streams whose paths start with prefix and come after another.
// It reads pageSize of them at a time, and the caller may use the store between any two.
func (r Reader) Streams(ctx context.Context, namespace, prefix, after string, pageSize int) iter.Seq2[Listed, error] {
	return func(yield func(Listed, error) bool) {
		for more := true; more; {
			var page []Listed
			var damage error
			keys := startingAfter(store.Prefix(indexKey(namespace, prefix)), indexKey(namespace, after))
			keys.Limit = pageSize
			err := r.Store.Scan(ctx, keys, func(key, stored []byte) bool {
				listed := Listed{Path: nameIn(namespace, key)}
				listed.State, damage = decodeState(stored)
				page, after = append(page, listed), listed.Path
				return damage == nil
			})
			if err := cmp.Or(err, damage); err != nil {
				yield(Listed{}, err)
				return
			}
			for _, listed := range page {
				if !yield(listed, nil) {
					return
				}
			}
			more = len(page) == pageSize
		}
	}
}

// Size returns the bytes, before compression, of the streams at and under a path and of their records. For "/" it
// includes the namespace's other records.
func (r Reader) Size(ctx context.Context, namespace, base string) (int64, error) {
	prefixes := [][]byte{recordKey(namespace, ""), indexKey(namespace, "")}
	if base != "/" {
		prefixes = [][]byte{recordKey(namespace, base+"/"), recordKey(namespace, streampath.Record(base, "")), indexKey(namespace, base+"/")}
	}
	total, err := r.sizeOf(ctx, prefixes...)
	if err != nil {
		return 0, err
	}
	for listed, err := range r.Streams(ctx, namespace, base, "", paging.Limit(0)) {
		var size int64
		if err == nil && streampath.Under(listed.Path, base) {
			stream := RefOf(namespace, listed.Path)
			size, err = r.sizeOf(ctx, stream.prefix[:])
		}
		if err != nil {
			return 0, err
		}
		total += size
	}
	return total, nil
}

// EachSize calls visit with the bytes of each of a namespace's streams, its own records included.
func (r Reader) EachSize(ctx context.Context, namespace string, visit func(path string, bytes int64)) error {
	for listed, err := range r.Streams(ctx, namespace, "", "", paging.Limit(0)) {
		if err != nil {
			return err
		}
		stream := RefOf(namespace, listed.Path)
		size, err := r.sizeOf(ctx, stream.prefix[:], stream.ownKey(""))
		if err != nil {
			return err
		}
		visit(listed.Path, size)
	}
	return nil
}

func (r Reader) sizeOf(ctx context.Context, prefixes ...[]byte) (total int64, _ error) {
	for _, prefix := range prefixes {
		size, err := r.Store.Size(ctx, prefix)
		if err != nil {
			return 0, err
		}
		total += size
	}
	return total, nil
}
