package storage

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/timestamppb"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/store"
)

// One commit erases at most this many events, after reading at most this many bytes of them.
const (
	eraseEvents = 512
	eraseBytes  = 4 << 20
)

// An Erasure says which events are to go: those that Selects accepts after one offset, up to and including another.
type Erasure struct {
	After, UpTo int64
	// Before, unless it is zero, ends the erasure at the first event that was appended at that time or later.
	Before time.Time
	// Selects may be nil, for all.
	Selects func(*streamsv1.Event) bool
	// ForgetKeys lets the events' idempotency keys be used again.
	ForgetKeys bool
}

// An ErasureStep is what one batch does of an [Erasure].
type ErasureStep struct {
	Erased int64
	// Cursor is the offset to go on after, and Done says that there is no need to.
	Cursor     int64
	Done       bool
	HashedKeys bool
}

// PlanErasure adds to a batch the next step of an erasure. head is no later than the stream's when the batch commits.
func (r Reader) PlanErasure(ctx context.Context, b *Batch, stream *Ref, e Erasure, head int64) (ErasureStep, error) {
	step, decoder := ErasureStep{Cursor: e.After, Done: true}, eventDecoder{stream: stream, expected: eraseEvents, allKeys: true}
	keys, seen, bytes := stream.eventRange(e.After, e.UpTo), 0, 0
	keys.Limit = eraseEvents
	var gone []int64
	var damage error
	kept := false
	err := r.Store.Scan(ctx, keys, func(key, stored []byte) bool {
		offset := lastNumber(key)
		if len(stored) > 0 {
			var event *streamsv1.Event
			event, damage = decoder.decode(offset, stored)
			if damage != nil || !e.Before.IsZero() && !event.GetCreatedAt().AsTime().Before(e.Before) {
				return false
			}
			if e.Selects == nil || e.Selects(event) {
				step.Erased++
				step.HashedKeys = b.eraseKey(stream, event, e.ForgetKeys) || step.HashedKeys
				gone = append(gone, offset)
			} else {
				kept = true
			}
		} else if offset < head {
			gone = append(gone, offset)
		}
		seen, bytes, step.Cursor = seen+1, bytes+len(stored), offset
		step.Done = seen < eraseEvents && bytes < eraseBytes
		return step.Done
	})
	if len(gone) > 1 && !kept { // Later reads pass one deleted range faster than many deleted keys.
		b.DeleteRange(stream.eventRange(gone[0]-1, gone[len(gone)-1]))
	} else {
		for _, offset := range gone {
			b.Delete(stream.eventKey(offset))
		}
	}
	if slices.Contains(gone, head) {
		b.KeepHead(stream, head)
	}
	return step, cmp.Or(err, damage)
}

// KeepHead leaves an empty value where a stream's last event was, so that its offset is not used again.
func (b *Batch) KeepHead(stream *Ref, head int64) { b.Put(stream.eventKey(head), nil) }

// eraseKey removes an event's idempotency key, and reports whether it leaves a hash in its place.
func (b *Batch) eraseKey(stream *Ref, event *streamsv1.Event, forget bool) bool {
	key := event.GetIdempotencyKey()
	if key == "" {
		return false
	}
	b.Delete(stream.idempotencyKey(key))
	if !forget {
		hashed := appendNumber(bodyHash(key, event), event.GetCreatedAt().AsTime().UnixMilli())
		b.Put(stream.hashedKey(key), appendNumber(hashed, event.GetOffset()))
	}
	return !forget
}

const bodyHashBytes = 8

// bodyHash covers the key, which is not stored, so that a payload cannot be guessed from the hash alone.
func bodyHash[E sized](key string, e E) []byte {
	hash := sha256.New()
	for _, text := range [...]string{key, e.GetType(), e.GetPayload(), e.GetMetadata()} {
		hash.Write(protowire.AppendString(nil, text))
	}
	return hash.Sum(nil)[:bodyHashBytes]
}

// An Erased is what is left of an event that had an idempotency key.
type Erased []byte

// Event returns the erased event as an input that repeats its key would have it. Only if same was that its body.
func (e Erased) Event(stream *Ref, input *streamsv1.EventInput) (event *streamsv1.Event, same bool) {
	return &streamsv1.Event{
		Offset: lastNumber(e), CreatedAt: timestamppb.New(time.UnixMilli(lastNumber(e[:len(e)-8]))), Path: stream.Path,
		Type: input.GetType(), Payload: input.GetPayload(), Metadata: input.GetMetadata(), IdempotencyKey: VisibleKey(input.GetIdempotencyKey()),
	}, bytes.Equal(e[:bodyHashBytes], bodyHash(input.GetIdempotencyKey(), input))
}

// FindErased returns what is left of the erased events that had the given keys.
func (r Reader) FindErased(ctx context.Context, keys []EventKey) (map[EventKey]Erased, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	lookups, found := make([][]byte, len(keys)), map[EventKey]Erased{}
	for i, k := range keys {
		lookups[i] = k.Stream.hashedKey(k.Key)
	}
	values, err := r.Store.Get(ctx, lookups)
	for i, value := range values {
		if value != nil {
			found[keys[i]] = value
		}
	}
	return found, err
}

// Contents returns the ranges of a stream's idempotency keys, of its events before an offset, and of its own records.
// If they are deleted in that order, no key is ever left without its event.
func (r *Ref) Contents(head int64) []store.Range {
	return []store.Range{store.Prefix(r.idempotencyKey("")), store.Prefix(r.section('h')), r.eventRange(0, max(head-1, 0)), store.Prefix(r.ownKey(""))}
}

// RecordRange returns the range of a namespace's records whose keys start with prefix.
func RecordRange(namespace, prefix string) store.Range {
	return store.Prefix(recordKey(namespace, prefix))
}
