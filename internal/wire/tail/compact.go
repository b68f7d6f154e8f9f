package tail

import (
	"cmp"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
)

// A Run is the events of one message, each of which leaves out what it shares with the one before. Its methods change
// the events that they are given, in their order.
type Run struct{ last streamsv1.Event }

// Compact clears what an event repeats.
func (r *Run) Compact(events []*streamsv1.Event) {
	for _, e := range events {
		omit(&r.last.CreatedAt, &e.CreatedAt)
		omit(&r.last.Source, &e.Source)
		omit(&r.last.Path, &e.Path)
		omit(&r.last.Type, &e.Type)
	}
}

// Expand undoes Compact.
func (r *Run) Expand(events []*streamsv1.Event) {
	for _, e := range events {
		fill(&r.last.CreatedAt, &e.CreatedAt)
		fill(&r.last.Source, &e.Source)
		fill(&r.last.Path, &e.Path)
		fill(&r.last.Type, &e.Type)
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
