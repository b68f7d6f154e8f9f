package storage

import (
	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/store"
)

// A Batch is a [store.Batch] that knows the keys. Its writes take effect in the order of the calls.
type Batch struct{ store.Batch }

// PutEvent stores a new event, and with a stream's first, the stream. The store refuses the batch with
// [store.ErrExists] if the event's idempotency key is taken.
func (b *Batch) PutEvent(stream *Ref, event *streamsv1.Event) {
	if event.GetOffset() == 1 {
		b.Put(indexKey(stream.Namespace, stream.Path), appendNumber(nil, event.GetCreatedAt().AsTime().UnixMilli()))
	}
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
		b.DeleteRange(store.Prefix(recordKey(namespace, prefix)))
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
	for _, f := range request.GetFences() {
		b.Fences = append(b.Fences, store.Fence{Shard: store.Shard{Service: f.GetService(), Index: int(f.GetShard())}, Epoch: f.GetEpoch()})
	}
}

// PutOwn sets a record that is deleted with its stream.
func (b *Batch) PutOwn(stream *Ref, name string, record proto.Message) {
	b.Put(stream.ownKey(name), processor.Record("", record).GetValue())
}

// Installed is the record of a subscription or a schedule.
type Installed interface {
	proto.Message
	GetInstaller() *itxv1.Envelope
}

// PutInstalled sets a stream's own record, unless that is a nil pointer. Beside it go holds, which keep the stream's
// context and the installer's from expiring.
func (b *Batch) PutInstalled(stream *Ref, name string, record Installed) {
	if installer := record.GetInstaller(); installer != nil {
		b.PutOwn(stream, name, record)
		b.Put(stream.holdKey(name, stream.Path), nil)
		b.Put(stream.holdKey(name, installer.GetOrigin().GetBase()), nil)
	}
}

// DeleteInstalled undoes [Batch.PutInstalled].
func (b *Batch) DeleteInstalled(stream *Ref, name string, record Installed) {
	if installer := record.GetInstaller(); installer != nil {
		b.Delete(stream.ownKey(name))
		b.Delete(stream.holdKey(name, stream.Path))
		b.Delete(stream.holdKey(name, installer.GetOrigin().GetBase()))
	}
}
