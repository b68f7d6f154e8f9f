package journal

import (
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/services/streams/storage"
)

// A Commit is one atomic change to one stream. If it has events and all repeat an idempotency key, nothing is written.
type Commit struct {
	// Batch has the writes beside the events, and the fences beside the stream's own. If it is Essential, the commit
	// is stored even when the project or the disk is full.
	storage.Batch
	Stream  *Stream
	Events  []*streamsv1.EventInput
	Sources []*streamsv1.Source // one for all events, one for each, or none for the platform
	// Check, if set, may refuse the commit as it is planned. It sees the memory that earlier groups left.
	Check func() error
	// Applied, if set, updates memory once the commit is synced: before its events are visible, and before any later
	// group of the stream is planned.
	Applied func()
	// Done gets the outcome. Like Check and Applied it runs in a lane, and must not block.
	Done func(events []*streamsv1.Event, err error)
	// MarksPending says that the commit gives the stream's [Deliveries] work, even if it has no events.
	MarksPending bool

	clearsPending bool // it takes the stream off the due index, unless its deliveries have work
	deletes       bool // it deletes the stream

	// What planning made of it.
	void   bool               // it changes nothing
	placed []*streamsv1.Event // one for each of Events
	fresh  []*streamsv1.Event // those that are not repeats
	bytes  int                // of its keys and values
	err    error
}

// Repeated reports whether a commit that succeeded had only repeats, and so wrote nothing.
func (c *Commit) Repeated() bool { return c.void }

// maxBookkeeping is the most that a commit with no events may store without room, such as a time of last use.
const maxBookkeeping = 1 << 10

// needsRoom reports whether a full project or disk refuses the commit.
func (c *Commit) needsRoom() bool {
	stored := 0
	for _, write := range c.Writes {
		stored += len(write.Value)
	}
	return !c.Essential && (len(c.Events) > 0 || stored > maxBookkeeping)
}

// SizeOf returns about the bytes that events take.
func SizeOf(events []*streamsv1.EventInput) (bytes int) {
	for _, event := range events {
		bytes += storage.SizeOf(event)
	}
	return bytes
}

func sizeOfWrites(writes []store.Write) (bytes int) {
	for _, write := range writes {
		bytes += len(write.Key) + len(write.Value)
	}
	return bytes
}
