package storage

import (
	"slices"

	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/store"
)

// A Batch is a [store.Batch] that knows the keys. Its writes take effect in the order of the calls.
type Batch struct{ store.Batch }

// PutEvent stores a new event. The store refuses the batch with
// [store.ErrExists] if the event's idempotency key is taken.
func (b *Batch) PutEvent(stream *Ref, event *streamsv1.Event) {
	b.Insert(stream.eventKey(event.GetOffset()), encodeEvent(event), store.Known)
	if key := event.GetIdempotencyKey(); key != "" {
		b.Insert(stream.idempotencyKey(key), appendNumber(nil, event.GetOffset()), store.Required)
	}
}

// DeleteStream removes a stream with its events, idempotency keys and own records.
func (b *Batch) DeleteStream(stream *Ref) {
	b.Delete(indexKey(stream.Namespace, stream.Path))
	b.DeleteRange(store.Prefix(stream.prefix[:]))
	b.DeleteRange(store.Prefix(stream.ownKey("")))
}

// PutDue adds work to the due index.
func (b *Batch) PutDue(work *streamsv1.Due) { b.Put(dueKey(work), nil) }

// DeleteDue takes work off the due index.
func (b *Batch) DeleteDue(work *streamsv1.Due) { b.Delete(dueKey(work)) }

// AddRequest adds all of another service's commit but its events and subscription. Deletions come before writes.
func (b *Batch) AddRequest(request *streamsv1.CommitRequest) {
	namespace := request.GetNamespace()
	b.Essential = request.GetEssential()
	for _, prefix := range request.GetDeleteRecordPrefixes() {
		b.DeleteRange(RecordRange(namespace, prefix))
	}
	for _, key := range request.GetDeleteRecords() {
		b.Delete(recordKey(namespace, key))
	}
	for _, work := range request.GetDone() {
		b.DeleteDue(work)
	}
	for _, record := range request.GetRecords() {
		b.Put(recordKey(namespace, record.GetKey()), record.GetValue())
	}
	for _, work := range request.GetDue() {
		b.PutDue(work)
	}
	b.Fences = Fences(request.GetFences())
}

// Fences returns the fences of a request as the store takes them.
func Fences(of []*streamsv1.Fence) (fences []store.Fence) {
	for _, f := range of {
		fences = append(fences, store.Fence{Shard: store.Shard{Service: f.GetService(), Index: int(f.GetShard())}, Epoch: f.GetEpoch()})
	}
	return fences
}

// PutOwn sets a record that is deleted with its stream.
func (b *Batch) PutOwn(stream *Ref, name string, record proto.Message) {
	b.Put(stream.ownKey(name), processor.Record("", record).GetValue())
}

// Frees reports whether the batch deletes anything that counts against a quota, as due work does not.
func (b *Batch) Frees() bool {
	return slices.ContainsFunc(b.Writes, func(w store.Write) bool { return w.Value == nil && w.Key[0] != dueSection })
}
