package storage

import (
	"cmp"
	"context"
	"math"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/names/naming"
)

const (
	// MaxPageBytes keeps a reply under the 4 MiB that gRPC clients accept by default.
	MaxPageBytes = 2 << 20
	// scanStep is how many events one scan of the store looks at for a selector.
	scanStep = 2048
)

// A Reader reads what is committed, which may be ahead of what a stream's holder has acknowledged.
type Reader struct{ Store store.Store }

// Head returns the offset of a stream's last event, erased or not, or zero.
func (r Reader) Head(ctx context.Context, stream *Ref) (head int64, err error) {
	last := stream.eventRange(0, math.MaxInt64)
	last.Reverse, last.Limit = true, 1
	err = r.Store.Scan(ctx, last, func(key, _ []byte) bool {
		head = lastNumber(key)
		return false
	})
	return head, err
}

// A Selector chooses events. A nil one chooses all.
type Selector func(*streamsv1.Event) (bool, error)

// ByType returns the selector of the events that [naming.HasType] accepts.
func ByType(patterns []string) Selector {
	if len(patterns) == 0 {
		return nil
	}
	return func(e *streamsv1.Event) (bool, error) { return naming.HasType(patterns, e.GetType()), nil }
}

// A Query asks for the selected events after one offset, up to and including another.
type Query struct {
	After, UpTo int64
	Selector    Selector
	Limit       int // the most events
	MaxBytes    int // zero means MaxPageBytes; a page's first event may be larger
}

// A Page is the first events that answer a [Query].
type Page struct {
	Events []*streamsv1.Event
	Cursor int64 // the offset to go on after
	Bytes  int   // about what the events take
}

// Events returns a page. With an error, the page has what came before the failure.
func (r Reader) Events(ctx context.Context, stream *Ref, q Query) (Page, error) {
	page, maxBytes, step := Page{Cursor: q.After}, cmp.Or(q.MaxBytes, MaxPageBytes), int64(q.Limit)
	if q.Selector != nil {
		step = scanStep
	}
	decoder := eventDecoder{stream: stream, expected: int(min(q.UpTo-q.After, int64(q.Limit)))}
	for full := false; !full && page.Cursor < q.UpTo; {
		keys, seen := stream.eventRange(page.Cursor, q.UpTo), 0
		keys.Limit = int(min(q.UpTo-page.Cursor, step))
		var failed error
		err := r.Store.Scan(ctx, keys, func(key, stored []byte) bool {
			seen++
			if len(stored) == 0 { // It was erased.
				page.Cursor = lastNumber(key)
				return true
			}
			event, err := decoder.decode(lastNumber(key), stored)
			selected := err == nil
			if selected && q.Selector != nil {
				selected, err = q.Selector(event)
			}
			size := len(stored) + len(stream.Path) + 24
			failed, full = err, selected && len(page.Events) > 0 && page.Bytes+size > maxBytes
			if failed != nil || full {
				return false
			}
			page.Cursor = event.GetOffset()
			if selected {
				page.Events, page.Bytes = append(page.Events, event), page.Bytes+size
			}
			full = len(page.Events) == q.Limit
			return !full
		})
		if err := cmp.Or(err, failed, ctx.Err()); err != nil {
			return page, err
		}
		if !full && seen < keys.Limit {
			page.Cursor = q.UpTo
		}
	}
	return page, nil
}

// An EventKey is an idempotency key in one stream.
type EventKey struct {
	Stream *Ref
	Key    string
}

// FindKeyed adds to found the events that have the given keys.
func (r Reader) FindKeyed(ctx context.Context, keys []EventKey, found map[EventKey]*streamsv1.Event) error {
	if len(keys) == 0 {
		return nil
	}
	lookups := make([][]byte, len(keys))
	for i, k := range keys {
		lookups[i] = k.Stream.idempotencyKey(k.Key)
	}
	offsets, err := r.Store.Get(ctx, lookups)
	if err != nil {
		return err
	}
	var hits []EventKey
	lookups = lookups[:0]
	for i, offset := range offsets {
		if offset != nil {
			hits, lookups = append(hits, keys[i]), append(lookups, keys[i].Stream.eventKey(lastNumber(offset)))
		}
	}
	if hits == nil {
		return nil
	}
	stored, err := r.Store.Get(ctx, lookups)
	for i := 0; err == nil && i < len(hits); i++ {
		if len(stored[i]) > 0 { // Otherwise it was erased between the two reads.
			decoder := eventDecoder{stream: hits[i].Stream}
			found[hits[i]], err = decoder.decode(lastNumber(lookups[i]), stored[i])
		}
	}
	return err
}
