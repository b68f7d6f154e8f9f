package client

import (
	"cmp"
	"context"
	"iter"
	"math"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/tail"
)

// A Selector picks events. The zero value picks all, from the first.
type Selector struct {
	// After is the offset to start after.
	After int64
	// Types selects by exact type, or by a prefix that ends in "*".
	Types []string
}

// A Page is a part of a stream.
type Page struct {
	Events []Event
	// Head is the offset of the stream's last event.
	Head int64
}

// Read returns up to limit selected events, or 1,000 if it is zero. A page also ends at 2 MiB.
func (s *Stream) Read(ctx context.Context, from Selector, limit int) (Page, error) {
	at, err := s.locate(ctx)
	if err != nil {
		return Page{}, err
	}
	reply, err := repeat(ctx, s.client.streams.Read, &streamsv1.ReadRequest{
		Namespace: at.namespace, Path: at.path, AfterOffset: from.After, EventTypes: from.Types, Limit: count(limit),
	})
	return Page{eventsOf(reply.GetEvents()), reply.GetHeadOffset()}, err
}

func count(n int) int32 { return int32(max(min(n, math.MaxInt32), math.MinInt32)) } //nolint:gosec // Clamped.

// Events iterates over the selected events that the stream has when the loop begins.
func (s *Stream) Events(ctx context.Context, from Selector) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		head := int64(-1)
		for message, err := range s.follow(ctx, TailOptions{After: from.After, Types: from.Types}, false) {
			if err != nil {
				yield(Event{}, err)
				return
			}
			if head < 0 {
				head = message.GetHeadOffset()
			}
			for _, e := range message.GetEvents() {
				if e.GetOffset() > head || !yield(eventOf(e), nil) {
					return
				}
			}
			if message.GetCursor() >= head {
				return
			}
		}
	}
}

// A Signal is a message for a stream's current tails.
type Signal struct {
	Type    string
	Payload JSON
	Source  *Source
}

// TailOptions say what a tail gives. The zero value gives every event, from the first.
type TailOptions struct {
	// After is the offset to start after.
	After int64
	// FromNow starts after the stream's current head instead.
	FromNow bool
	// Types selects by exact type, or by a prefix that ends in "*".
	Types []string
	// OnSignal gets the stream's signals, in the loop's goroutine.
	OnSignal func(Signal)
}

// Tail iterates over the selected events in order, and then over each new one, with none missed or repeated.
// It waits for a server that is away for as long as it takes. It ends with an error when ctx ends, the
// client closes or the server refuses it.
func (s *Stream) Tail(ctx context.Context, o TailOptions) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for message, err := range s.follow(ctx, o, true) {
			if err != nil {
				yield(Event{}, err)
				return
			}
			for _, e := range message.GetEvents() {
				if !yield(eventOf(e), nil) {
					return
				}
			}
			for _, signal := range message.GetSignals() {
				if o.OnSignal != nil {
					o.OnSignal(Signal{signal.GetType(), JSON(signal.GetPayload()), signal.GetSource()})
				}
			}
		}
	}
}

// follow iterates over the messages of a tail. If the server is away it gives up after [wait.RetryTime],
// unless forever is set.
func (s *Stream) follow(ctx context.Context, o TailOptions, forever bool) iter.Seq2[*streamsv1.TailResponse, error] {
	return func(yield func(*streamsv1.TailResponse, error) bool) {
		ctx, stop := wait.Either(ctx, s.client.ctx)
		defer stop()
		at, err := s.locate(ctx)
		var messages streamsv1.StreamsService_TailClient
		if err == nil {
			messages, err = s.client.streams.Tail(ctx, &streamsv1.TailRequest{
				Namespace: at.namespace, Path: at.path, AfterOffset: o.After, FromNow: o.FromNow, EventTypes: o.Types, Compact: true,
			})
		}
		for err == nil {
			var message *streamsv1.TailResponse
			if message, err = messages.Recv(); err == nil {
				new(tail.Compactor).Expand(message.GetEvents())
				if !yield(message, nil) {
					return
				}
			}
			if forever && ctx.Err() == nil && errs.Is(err, Unavailable) {
				err = nil // The next Recv opens the tail again where it was.
			}
		}
		yield(nil, withCode(ctx, cmp.Or(context.Cause(s.client.ctx), err)))
	}
}

// WaitFor returns the first selected event, and waits for one until ctx ends.
func (s *Stream) WaitFor(ctx context.Context, from Selector) (event Event, err error) {
	for event, err = range s.Tail(ctx, TailOptions{After: from.After, Types: from.Types}) {
		break
	}
	return event, err
}
