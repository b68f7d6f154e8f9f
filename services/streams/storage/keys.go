// Package storage is the stored format of streams, records and due work. A [Batch] writes it and a [Reader] reads
// it. It keeps nothing in memory, and checks no lease or grant.
//
// These are the keys. A change to them needs a new store.Format and a migration.
//
//	e STREAM e OFFSET                           an Event, without its offset and path; nothing if it was the last, and is erased
//	e STREAM h HASH-OF-IDEMPOTENCY-KEY          of an erased event: a hash of its body, its time and its OFFSET
//	e STREAM k IDEMPOTENCY-KEY                  the event's OFFSET
//	s NAMESPACE 0 PATH                          a StreamState, and when the stream was made, in Unix milliseconds
//	r NAMESPACE 0 KEY                           a record
//	d SERVICE 0 SHARD AT KIND 0 NAMESPACE 0 …   due work; the key ends with its subject
//
// STREAM is 16 bytes of a hash, which spreads writes over a distributed store's ranges. Numbers are 8 bytes,
// big-endian, and SHARD is one.
package storage

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/names/streampath"
)

// A Ref names a stream. Make one with [RefOf].
type Ref struct {
	Namespace, Path string
	prefix          [17]byte // of the keys of its events
}

// RefOf returns the ref of the stream at a clean path.
func RefOf(namespace, path string) Ref {
	hash := sha256.Sum256([]byte(namespace + "\x00" + path))
	ref := Ref{namespace, path, [17]byte{'e'}}
	copy(ref.prefix[1:], hash[:])
	return ref
}

func (r *Ref) eventKey(offset int64) []byte {
	return appendNumber(append(append(make([]byte, 0, len(r.prefix)+9), r.prefix[:]...), 'e'), offset)
}

// eventRange returns the range of the events after one offset, up to and including another.
func (r *Ref) eventRange(after, upTo int64) store.Range {
	return store.Range{Start: r.eventKey(after + 1), End: append(r.eventKey(upTo), 0)}
}

func (r *Ref) idempotencyKey(key string) []byte {
	return append(append(append(make([]byte, 0, len(r.prefix)+1+len(key)), r.prefix[:]...), 'k'), key...)
}

// ownKey returns the key of a record that is deleted with the stream.
func (r *Ref) ownKey(name string) []byte {
	return recordKey(r.Namespace, streampath.Record(r.Path, name))
}

// section returns the prefix of one kind of the stream's keys.
func (r *Ref) section(kind byte) []byte { return append(slices.Clone(r.prefix[:]), kind) }

func (r *Ref) hashedKey(key string) []byte {
	hash := sha256.Sum256(r.idempotencyKey(key))
	return append(r.section('h'), hash[:16]...)
}

// CallKeyPrefix starts the idempotency keys that make a call of a durable run take effect once. Readers do not see them.
const CallKeyPrefix = processor.KeyPrefix + "call:"

// VisibleKey returns an idempotency key as readers see it.
func VisibleKey(key string) string {
	if strings.HasPrefix(key, CallKeyPrefix) {
		return ""
	}
	return key
}

func appendNumber(b []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(b, uint64(n)) //nolint:gosec // Offsets and times are not negative.
}

// lastNumber reads the number that b ends with.
func lastNumber(b []byte) int64 {
	return int64(binary.BigEndian.Uint64(b[len(b)-8:])) //nolint:gosec // appendNumber wrote it.
}

func indexKey(namespace, path string) []byte { return []byte("s" + namespace + "\x00" + path) }

func recordKey(namespace, key string) []byte { return []byte("r" + namespace + "\x00" + key) }

// nameIn returns the path of an index key, or the key of a record.
func nameIn(namespace string, key []byte) string { return string(key[len(namespace)+2:]) }

// startingAfter returns r without the keys up to and including key.
func startingAfter(r store.Range, key []byte) store.Range {
	if next := append(slices.Clip(key), 0); string(next) > string(r.Start) {
		r.Start = next
	}
	return r
}

const dueSection = 'd'

func duePrefix(service string, shard uint32) []byte {
	return append([]byte(string(dueSection)+service+"\x00"), byte(shard)) //nolint:gosec // There are 256 shards.
}

func dueKey(work *streamsv1.Due) []byte {
	key := appendNumber(duePrefix(work.GetService(), work.GetShard()), work.GetAt())
	return append(key, work.GetKind()+"\x00"+work.GetNamespace()+"\x00"+work.GetSubject()...)
}

func parseDue(service string, shard uint32, key []byte) *streamsv1.Due {
	rest := key[len(duePrefix(service, shard)):]
	work := &streamsv1.Due{Service: service, Shard: shard, At: lastNumber(rest[:8])}
	work.Kind, work.Subject, _ = strings.Cut(string(rest[8:]), "\x00")
	work.Namespace, work.Subject, _ = strings.Cut(work.GetSubject(), "\x00")
	return work
}
