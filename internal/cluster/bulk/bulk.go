// Package bulk keeps bytes of any size as records, in pieces that suit a store and a message.
package bulk

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
)

const (
	// pieceBytes is part of the stored format.
	pieceBytes = 512 << 10
	// readBytes is about how much one request reads.
	readBytes = 8 << 20
	scanPage  = 2000
)

// A Ref says where some bytes are. Its key has no newline.
type Ref struct {
	Key  string
	Size int64
}

// Keys returns the keys of the pieces.
func (r Ref) Keys() (keys []string) {
	for i := int64(0); i*pieceBytes < r.Size; i++ {
		keys = append(keys, r.Key+"\n"+strconv.FormatInt(i, 10))
	}
	return keys
}

// Split returns the records that hold data under a key.
func Split(key string, data []byte) (records []*streamsv1.Record) {
	for i, key := range (Ref{key, int64(len(data))}).Keys() {
		records = append(records, &streamsv1.Record{Key: key, Value: data[i*pieceBytes : min(len(data), (i+1)*pieceBytes)]})
	}
	return records
}

// A Reader reads the records of one namespace.
type Reader struct {
	Journal   streamsv1.JournalServiceClient
	Namespace string
}

// Get returns the values of those keys that exist, in one request.
func (r Reader) Get(ctx context.Context, keys ...string) (map[string][]byte, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	found, err := r.Journal.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{Namespace: r.Namespace, Keys: keys})
	values := make(map[string][]byte, len(found.GetRecords()))
	for _, record := range found.GetRecords() {
		values[record.GetKey()] = record.GetValue()
	}
	return values, err
}

// Scan yields the records under a prefix in order. They must be small.
func (r Reader) Scan(ctx context.Context, prefix string) iter.Seq2[*streamsv1.Record, error] {
	return r.scan(ctx, prefix, scanPage)
}

// Keys returns the keys under a prefix, with the prefix cut off. It leaves out the keys of pieces. No record under
// the prefix may be larger than a piece.
func (r Reader) Keys(ctx context.Context, prefix string) (keys []string, _ error) {
	for record, err := range r.scan(ctx, prefix, 2*readBytes/pieceBytes) {
		if err != nil {
			return nil, err
		}
		if key := record.GetKey()[len(prefix):]; !strings.Contains(key, "\n") {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func (r Reader) scan(ctx context.Context, prefix string, limit int32) iter.Seq2[*streamsv1.Record, error] {
	return func(yield func(*streamsv1.Record, error) bool) {
		for after := ""; ; {
			page, err := r.Journal.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{Namespace: r.Namespace, Prefix: prefix, After: after, Limit: limit})
			if err != nil {
				yield(nil, err)
				return
			}
			for _, record := range page.GetRecords() {
				after = record.GetKey()
				if !yield(record, nil) {
					return
				}
			}
			if len(page.GetRecords()) < int(limit) {
				return
			}
		}
	}
}

// Read calls visit with the bytes of each ref in turn, and has only a few of them in memory at once.
func (r Reader) Read(ctx context.Context, refs []Ref, visit func(i int, data []byte) error) error {
	for start, end := 0, 0; start < len(refs); start = end {
		var keys []string
		for size := int64(0); end < len(refs) && size < readBytes; end++ {
			keys, size = append(keys, refs[end].Keys()...), size+refs[end].Size
		}
		values, err := r.Get(ctx, keys...)
		if err != nil {
			return err
		}
		for i := start; i < end; i++ {
			var pieces [][]byte
			for _, key := range refs[i].Keys() {
				pieces = append(pieces, values[key])
			}
			data := slices.Concat(pieces...)
			if int64(len(data)) != refs[i].Size {
				return fmt.Errorf("the records of %q have %d bytes, and not %d", refs[i].Key, len(data), refs[i].Size)
			}
			if err := visit(i, data); err != nil {
				return err
			}
		}
	}
	return nil
}
