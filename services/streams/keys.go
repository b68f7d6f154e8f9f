package streams

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/store"
)

// The layout of the store. A change to it needs a new store.Format and a migration.
//
//	e STREAM e OFFSET                           an Event, without its offset and path
//	e STREAM k IDEMPOTENCY-KEY                  the event's OFFSET
//	s NAMESPACE 0 PATH                          when the stream was made, in Unix milliseconds
//	r NAMESPACE 0 KEY                           a record
//	d SERVICE 0 SHARD AT KIND 0 NAMESPACE 0 …   due work; the key ends with its subject
//
// STREAM is 16 bytes of a hash, which spreads writes over a distributed store's ranges. Numbers are 8 bytes,
// big-endian, and SHARD is one.

// A streamID is the prefix of the keys of a stream's events.
type streamID [17]byte

func idOf(namespace, path string) streamID {
	hash := sha256.Sum256([]byte(namespace + "\x00" + path))
	id := streamID{'e'}
	copy(id[1:], hash[:])
	return id
}

func (id streamID) event(offset int64) []byte {
	return appendNumber(append(append(make([]byte, 0, len(id)+9), id[:]...), 'e'), offset)
}

// events returns the range of the events after one offset, up to and including another.
func (id streamID) events(after, upTo int64) store.Range {
	return store.Range{Start: id.event(after + 1), End: append(id.event(upTo), 0)}
}

func (id streamID) idempotency(key string) []byte {
	return append(append(append(make([]byte, 0, len(id)+1+len(key)), id[:]...), 'k'), key...)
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

func duePrefix(service string, shard uint32) []byte {
	return append([]byte("d"+service+"\x00"), byte(shard)) //nolint:gosec // There are 256 shards.
}

func dueKey(due *streamsv1.Due) []byte {
	key := appendNumber(duePrefix(due.GetService(), due.GetShard()), due.GetAt())
	return append(key, due.GetKind()+"\x00"+due.GetNamespace()+"\x00"+due.GetSubject()...)
}

func parseDue(service string, shard uint32, key []byte) *streamsv1.Due {
	rest := key[len(duePrefix(service, shard)):]
	due := &streamsv1.Due{Service: service, Shard: shard, At: lastNumber(rest[:8])}
	due.Kind, due.Subject, _ = strings.Cut(string(rest[8:]), "\x00")
	due.Namespace, due.Subject, _ = strings.Cut(due.GetSubject(), "\x00")
	return due
}
