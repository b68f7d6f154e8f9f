package storage

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/wire/paging"
)

// Records returns those of a request's keys that exist, or if it has none, a page of the records under its prefix.
func (r Reader) Records(ctx context.Context, request *streamsv1.ReadRecordsRequest) (records []*streamsv1.Record, err error) {
	namespace := request.GetNamespace()
	if len(request.GetKeys()) == 0 {
		keys := startingAfter(store.Prefix(recordKey(namespace, request.GetPrefix())), recordKey(namespace, request.GetAfter()))
		keys.Limit = paging.Limit(request.GetLimit())
		err = r.Store.Scan(ctx, keys, func(key, value []byte) bool {
			records = append(records, &streamsv1.Record{Key: nameIn(namespace, key), Value: append([]byte{}, value...)})
			return true
		})
		return records, err
	}
	var keys [][]byte
	for _, key := range request.GetKeys() {
		keys = append(keys, recordKey(namespace, key))
	}
	values, err := r.Store.Get(ctx, keys)
	for i, value := range values {
		if value != nil {
			records = append(records, &streamsv1.Record{Key: request.GetKeys()[i], Value: value})
		}
	}
	return records, err
}

// Due returns a page of one shard's due work, earliest first.
func (r Reader) Due(ctx context.Context, request *streamsv1.ReadDueRequest) (works []*streamsv1.Due, err error) {
	service, shard := request.GetService(), request.GetShard()
	keys := store.Prefix(duePrefix(service, shard))
	if after := proto.CloneOf(request.GetAfter()); after != nil {
		after.Service, after.Shard = service, shard
		keys = startingAfter(keys, dueKey(after))
	}
	keys.Limit = paging.Limit(request.GetLimit())
	err = r.Store.Scan(ctx, keys, func(key, _ []byte) bool {
		works = append(works, parseDue(service, shard, key))
		return true
	})
	return works, err
}

type pointerTo[T any] interface {
	*T
	proto.Message
}

// OwnRecord returns the message that [Batch.PutOwn] stored under a name, or nil.
func OwnRecord[T any, P pointerTo[T]](ctx context.Context, r Reader, stream *Ref, name string) (P, error) {
	values, err := r.Store.Get(ctx, [][]byte{stream.ownKey(name)})
	if err != nil || values[0] == nil {
		return nil, err
	}
	record := P(new(T))
	return record, proto.Unmarshal(values[0], record)
}

// EachOwn visits the messages that [Batch.PutOwn] stored under the names that start with prefix. visit must not use
// the store.
func EachOwn[T any, P pointerTo[T]](ctx context.Context, r Reader, stream *Ref, prefix string, visit func(P)) error {
	return eachRecord(ctx, r, store.Prefix(stream.ownKey(prefix)), visit)
}

func eachRecord[T any, P pointerTo[T]](ctx context.Context, r Reader, keys store.Range, visit func(P)) error {
	var damage error
	err := r.Store.Scan(ctx, keys, func(_, value []byte) bool {
		record := P(new(T))
		if damage = proto.Unmarshal(value, record); damage == nil {
			visit(record)
		}
		return damage == nil
	})
	return cmp.Or(err, damage)
}
