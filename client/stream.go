package client

import (
	"cmp"
	"context"
	"iter"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/names/streampath"
)

type (
	// Source says who appended an event, and where it was copied from.
	Source = streamsv1.Source
	// StreamInfo is a stream as a list shows it.
	StreamInfo = streamsv1.StreamInfo
)

// An EventInput is an event to append.
type EventInput struct {
	Type string
	// Payload is encoded as JSON, and Metadata as a JSON object. [JSON] and json.RawMessage go byte for byte.
	Payload, Metadata any
	// IdempotencyKey makes a second append of the same event return the first. By default the client makes
	// one up, which covers its own retries. Give one to cover the restart of your program too.
	IdempotencyKey string
	// Offset, unless it is zero, is where the event must land. Otherwise the append fails with [Conflict].
	Offset int64
}

func (e EventInput) proto() (input *streamsv1.EventInput, err error) {
	input = &streamsv1.EventInput{Type: e.Type, IdempotencyKey: e.IdempotencyKey}
	if e.Offset != 0 {
		input.Offset = new(e.Offset)
	}
	if input.Payload, err = plainJSON(e.Payload); err == nil {
		input.Metadata, err = plainJSON(e.Metadata)
	}
	return input, err
}

// An Event is an event in a stream.
type Event struct {
	// Offset counts from 1. An event that is erased leaves a gap.
	Offset         int64     `json:"offset"`
	CreatedAt      time.Time `json:"createdAt"`
	Path           string    `json:"path"`
	Type           string    `json:"type"`
	Payload        JSON      `json:"payload,omitempty"`
	Metadata       JSON      `json:"metadata,omitempty"`
	IdempotencyKey string    `json:"idempotencyKey,omitempty"`
	Source         *Source   `json:"source"`
}

func eventOf(e *streamsv1.Event) Event {
	return Event{
		Offset: e.GetOffset(), CreatedAt: e.GetCreatedAt().AsTime(), Path: e.GetPath(), Type: e.GetType(),
		Payload: JSON(e.GetPayload()), Metadata: JSON(e.GetMetadata()), IdempotencyKey: e.GetIdempotencyKey(), Source: e.GetSource(),
	}
}

func eventsOf(events []*streamsv1.Event) []Event {
	converted := make([]Event, len(events))
	for i, e := range events {
		converted[i] = eventOf(e)
	}
	return converted
}

// A Stream is an append-only journal of events. It exists from its first append.
type Stream struct {
	client *Client
	from   Handle
	ref    string
	place  // unset if the ref is relative or malformed
}

type place struct{ namespace, path string }

// Stream returns the stream at "/x" from the project's root, at "x" under the context's base, or at
// "namespace:/x". It sends nothing.
func (h Handle) Stream(ref string) *Stream {
	s := &Stream{client: h.client, from: h, ref: ref}
	if !s.relative() {
		s.place, _ = s.resolve("") // Each use reports the error.
	}
	return s
}

func (s *Stream) relative() bool {
	return !strings.HasPrefix(s.ref, "/") && !strings.Contains(s.ref, ":/")
}

func (s *Stream) resolve(base string) (place, error) {
	namespace, path, err := streampath.Resolve(s.ref, base)
	return place{cmp.Or(namespace, s.from.ref), path}, err
}

func (s *Stream) locate(ctx context.Context) (place, error) {
	if s.path != "" {
		return s.place, nil
	}
	if !s.relative() {
		return s.resolve("")
	}
	base, known := s.client.bases.Load(s.from.ref)
	if !known {
		description, err := s.from.Describe(ctx)
		if err != nil {
			return place{}, err
		}
		base = description.GetBase()
		s.client.bases.Store(s.from.ref, base)
	}
	return s.resolve(base.(string))
}

// callStream sets a request's namespace and path to the stream's, and sends it with [once] or [repeat].
func callStream[Request proto.Message, Reply any](
	ctx context.Context, s *Stream, send func(context.Context, unary[Request, Reply], Request) (Reply, error),
	method unary[Request, Reply], request Request,
) (reply Reply, err error) {
	at, err := s.locate(ctx)
	if err != nil {
		return reply, err
	}
	m := request.ProtoReflect()
	m.Set(m.Descriptor().Fields().ByName("namespace"), protoreflect.ValueOfString(at.namespace))
	m.Set(m.Descriptor().Fields().ByName("path"), protoreflect.ValueOfString(at.path))
	return send(ctx, method, request)
}

// Streams iterates over the project's streams whose paths start with prefix, by path.
func (h Handle) Streams(ctx context.Context, prefix string) iter.Seq2[*StreamInfo, error] {
	return pages((*StreamInfo).GetPath, func(after string) ([]*StreamInfo, error) {
		reply, err := repeat(ctx, h.client.streams.List, &streamsv1.ListRequest{Namespace: h.ref, Prefix: prefix, After: after, Limit: pageSize})
		return reply.GetStreams(), err
	})
}

// Signal sends a message to the stream's current tails. It has no offset and is never stored.
func (s *Stream) Signal(ctx context.Context, kind string, payload any) error {
	at, err := s.locate(ctx)
	if err != nil {
		return err
	}
	text, err := plainJSON(payload)
	if err == nil {
		_, err = once(ctx, s.client.streams.Signal, &streamsv1.SignalRequest{Namespace: at.namespace, Path: at.path, Type: kind, Payload: text})
	}
	return err
}
