package streams

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/paging"
)

// journal is the door of the other services.
type journal struct {
	streamsv1.UnsafeJournalServiceServer
	s *Service
}

// routeJournal sends what is about one stream to its holder. Any replica reads the rest from the store.
func routeJournal(_ context.Context, request proto.Message) (string, error) {
	about, ok := request.(streamRequest)
	if _, tree := request.(*streamsv1.DeleteTreeRequest); !ok || tree {
		return "", nil
	}
	return shardKey(about.GetNamespace(), about.GetPath()), nil
}

func (j journal) Commit(ctx context.Context, request *streamsv1.CommitRequest) (*streamsv1.CommitResponse, error) {
	st, err := j.s.open(ctx, request.GetNamespace(), request.GetPath())
	if err != nil {
		return nil, err
	}
	var batch store.Batch
	for _, prefix := range request.GetDeleteRecordPrefixes() {
		batch.DeleteRange(store.Prefix(recordKey(st.namespace, prefix)))
	}
	for _, key := range request.GetDeleteRecords() {
		batch.Delete(recordKey(st.namespace, key))
	}
	for _, work := range request.GetDone() {
		batch.Delete(dueKey(work))
	}
	for _, record := range request.GetRecords() {
		batch.Put(recordKey(st.namespace, record.GetKey()), record.GetValue())
	}
	for _, work := range request.GetDue() {
		batch.Put(dueKey(work), nil)
	}
	for _, f := range request.GetFences() {
		batch.Fences = append(batch.Fences, store.Fence{Shard: store.Shard{Service: f.GetService(), Index: int(f.GetShard())}, Epoch: f.GetEpoch()})
	}
	c := &commit{stream: st, inputs: request.GetEvents(), sources: request.GetSources(), writes: batch.Writes, fences: batch.Fences, marked: request.GetEssential()}
	if request.GetSubscription() != nil {
		defer j.s.subscribePlatform(c, request.GetSubscription())()
	}
	events, err := j.s.commit(c)
	return &streamsv1.CommitResponse{Events: events}, err
}

func (j journal) ReadEvents(ctx context.Context, request *streamsv1.ReadEventsRequest) (*streamsv1.ReadEventsResponse, error) {
	st, err := j.s.open(ctx, request.GetNamespace(), request.GetPath())
	if err != nil {
		return nil, err
	}
	head := st.headOffset()
	if head == 0 { // Services look for what they have deleted.
		j.s.forget(st)
	}
	p, err := j.s.read(ctx, st, request.GetAfterOffset(), head, tailPage, maxPageBytes, nil)
	return &streamsv1.ReadEventsResponse{Events: p.events, HeadOffset: head}, err
}

func (j journal) FindEvents(ctx context.Context, request *streamsv1.FindEventsRequest) (*streamsv1.FindEventsResponse, error) {
	st, err := j.s.open(ctx, request.GetNamespace(), request.GetPath())
	if err != nil {
		return nil, err
	}
	var keys []eventKey
	for _, key := range request.GetIdempotencyKeys() {
		keys = append(keys, eventKey{st, key})
	}
	found := map[eventKey]*streamsv1.Event{}
	if err := findKeyed(ctx, j.s.store, keys, found); err != nil {
		return nil, err
	}
	reply, head := &streamsv1.FindEventsResponse{}, st.headOffset()
	for _, key := range keys {
		if event := found[key]; event != nil && event.GetOffset() <= head {
			reply.Events = append(reply.Events, event)
		}
	}
	return reply, st.tenure.Check()
}

func (j journal) ReadRecords(ctx context.Context, request *streamsv1.ReadRecordsRequest) (*streamsv1.ReadRecordsResponse, error) {
	namespace, reply := request.GetNamespace(), &streamsv1.ReadRecordsResponse{}
	if len(request.GetKeys()) == 0 {
		r := startingAfter(store.Prefix(recordKey(namespace, request.GetPrefix())), recordKey(namespace, request.GetAfter()))
		r.Limit = paging.Limit(request.GetLimit())
		return reply, j.s.store.Scan(ctx, r, func(key, value []byte) bool {
			reply.Records = append(reply.Records, &streamsv1.Record{Key: nameIn(namespace, key), Value: append([]byte{}, value...)})
			return true
		})
	}
	var keys [][]byte
	for _, key := range request.GetKeys() {
		keys = append(keys, recordKey(namespace, key))
	}
	values, err := j.s.store.Get(ctx, keys)
	for i, value := range values {
		if value != nil {
			reply.Records = append(reply.Records, &streamsv1.Record{Key: request.GetKeys()[i], Value: value})
		}
	}
	return reply, err
}

func (j journal) ReadDue(ctx context.Context, request *streamsv1.ReadDueRequest) (*streamsv1.ReadDueResponse, error) {
	service, shard := request.GetService(), request.GetShard()
	r := store.Prefix(duePrefix(service, shard))
	if after := request.GetAfter(); after != nil {
		after = proto.CloneOf(after)
		after.Service, after.Shard = service, shard
		r = startingAfter(r, dueKey(after))
	}
	r.Limit = paging.Limit(request.GetLimit())
	reply := &streamsv1.ReadDueResponse{}
	return reply, j.s.store.Scan(ctx, r, func(key, _ []byte) bool {
		reply.Due = append(reply.Due, parseDue(service, shard, key))
		return true
	})
}

// ownRecords returns the messages in the records of a stream whose names start with prefix.
func ownRecords[T any, P interface {
	*T
	proto.Message
}](ctx context.Context, from store.Store, st *stream, prefix string) (records []P, err error) {
	scanErr := from.Scan(ctx, store.Prefix(recordKey(st.namespace, streampath.Record(st.path, prefix))), func(_, value []byte) bool {
		record := P(new(T))
		records, err = append(records, record), proto.Unmarshal(value, record)
		return err == nil
	})
	return records, cmp.Or(scanErr, err)
}
