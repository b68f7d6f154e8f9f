package tail

import (
	"cmp"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
)

// A Compactor shortens the events of one message: each omits the fields that equal those of the event before it.
// Use a new one for each message, and give it the events in order. It changes them in place.
type Compactor struct{ last streamsv1.Event }

// Compact clears each field that repeats that of the event before.
func (c *Compactor) Compact(events []*streamsv1.Event) {
	for _, e := range events {
		omit(&c.last.CreatedAt, &e.CreatedAt)
		omit(&c.last.Source, &e.Source)
		omit(&c.last.Path, &e.Path)
		omit(&c.last.Type, &e.Type)
	}
}

// Expand undoes Compact.
func (c *Compactor) Expand(events []*streamsv1.Event) {
	for _, e := range events {
		fill(&c.last.CreatedAt, &e.CreatedAt)
		fill(&c.last.Source, &e.Source)
		fill(&c.last.Path, &e.Path)
		fill(&c.last.Type, &e.Type)
	}
}

func omit[T comparable](last, field *T) {
	if *field == *last {
		*field = *new(T)
	} else {
		*last = *field
	}
}

func fill[T comparable](last, field *T) {
	*field = cmp.Or(*field, *last)
	*last = *field
}
