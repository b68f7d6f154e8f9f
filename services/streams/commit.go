package streams

import (
	"sync"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/store"
)

// A commit is one atomic change to one stream. All writes to the store are commits.
type commit struct {
	stream  *stream
	inputs  []*streamsv1.EventInput
	sources []*streamsv1.Source // one for all inputs, one for each, or none for the platform
	writes  []store.Write
	fences  []store.Fence // beside the stream's own
	intent  intent
	upkeep  bool // with no events, it only replaces a record of the service's own
	marked  bool // its sender says that it is essential
	// check, if set, may refuse the commit as it is planned. It sees the memory that earlier groups left.
	check func() error
	// applied, if set, updates the stream's memory once the commit is synced. It runs under the stream's
	// mutex, before any later commit is planned.
	applied func()
	// done gets the outcome. It runs in the lane, and must not block.
	done func(events []*streamsv1.Event, err error)

	// What planning made of it.
	events []*streamsv1.Event // one for each input
	fresh  []*streamsv1.Event // those that are not repeats
	bytes  int                // of its keys and values
	void   bool               // it changes nothing
	err    error
}

// An intent is what a commit does beside its events and writes.
type intent int

const (
	appends intent = iota
	owes           // lists the stream as having deliveries to make
	rests          // takes it off that list, unless it has any
	erases         // deletes it
)

func (c *commit) size() (bytes int) {
	for _, input := range c.inputs {
		bytes += sizeOf(input)
	}
	return bytes + sizeOfWrites(c.writes)
}

func sizeOfWrites(writes []store.Write) (bytes int) {
	for _, write := range writes {
		bytes += len(write.Key) + len(write.Value)
	}
	return bytes
}

// commit submits a commit and waits for it. It does not give up early, so the outcome is known.
func (s *Service) commit(c *commit) ([]*streamsv1.Event, error) {
	var finished sync.WaitGroup
	finished.Add(1)
	c.done = func(events []*streamsv1.Event, err error) {
		c.events, c.err = events, err
		finished.Done()
	}
	s.queue.add(c)
	finished.Wait()
	return c.events, c.err
}
