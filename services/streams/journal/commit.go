package journal

import (
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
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
	// Writer is the root of the confined grant whose commit it is, or nil.
	Writer *itxv1.Scope
	// Change, if set, changes the stream's state as the commit is planned, given the stream's head. It is not called
	// for a stream that does not exist, unless the commit has events or Lists the stream.
	Change func(state *streamsv1.StreamState, head int64)
	Lists  bool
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
	keepsHead     bool // that stream's offsets are not used again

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
	return !c.Essential && (len(c.Events) > 0 || c.Lists || stored > maxBookkeeping)
}

// Admit waits until it is known whether there is room for the commit, which must have its Stream and Done. It returns
// an error if the commit's writer has used its share of the project's quota. Otherwise the commit must be submitted.
func (c *Commit) Admit() error {
	account := c.Stream.account
	if account == nil || !c.needsRoom() {
		return nil
	}
	account.AwaitFreed()
	if c.Writer == nil {
		return nil
	}
	base := storage.ShareBase(c.Writer)
	if base == "/" || !streampath.Under(c.Stream.Path, base) {
		return nil
	}
	reserved, err := account.Reserve(base, int64(SizeOf(c.Events)+len(c.Events)*eventOverhead+sizeOfWrites(c.Writes)))
	if done := c.Done; err == nil {
		c.Done = func(events []*streamsv1.Event, err error) {
			reserved()
			done(events, err)
		}
	}
	return err
}

// eventOverhead is about what the keys and the source add to a stored event.
const eventOverhead = 128

// byMember reports whether the commit's events are known to be those of a member or an admin.
func (c *Commit) byMember() bool {
	return len(c.Sources) > 0 && (c.Sources[0].GetKind() == auth.Member || c.Sources[0].GetKind() == auth.Admin)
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
