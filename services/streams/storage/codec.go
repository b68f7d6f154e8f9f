package storage

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
)

// A stored event is its time in Unix milliseconds as a varint, and then, each after its length as a
// varint, its type, payload, metadata, idempotency key and encoded Source. Its key has the rest.

func encodeEvent(e *streamsv1.Event) []byte {
	sourceSize := proto.Size(e.GetSource())
	b := make([]byte, 0, SizeOf(e)+sourceSize)
	b = protowire.AppendVarint(b, uint64(e.GetCreatedAt().AsTime().UnixMilli())) //nolint:gosec // After 1970.
	for _, text := range [...]string{e.GetType(), e.GetPayload(), e.GetMetadata(), e.GetIdempotencyKey()} {
		b = protowire.AppendString(b, text)
	}
	b = protowire.AppendVarint(b, uint64(sourceSize))             //nolint:gosec // A size.
	b, _ = proto.MarshalOptions{}.MarshalAppend(b, e.GetSource()) // It fails only for text that is not UTF-8.
	return b
}

type sized interface {
	GetType() string
	GetPayload() string
	GetMetadata() string
	GetIdempotencyKey() string
}

// SizeOf returns about the bytes that an event takes.
func SizeOf[E sized](e E) int {
	return len(e.GetType()) + len(e.GetPayload()) + len(e.GetMetadata()) + len(e.GetIdempotencyKey()) + 24
}

// An eventDecoder reads a run of one stream's events. They share what they have in common, which makes
// replay cost about one allocation for each.
type eventDecoder struct {
	stream     *Ref
	spare      []streamsv1.Event
	expected   int  // about how many events it will read
	allKeys    bool // it also gives the idempotency keys that readers do not see
	millis     uint64
	createdAt  *timestamppb.Timestamp
	sourceText string
	source     *streamsv1.Source
}

var errTruncated = errors.New("it is truncated")

func (d *eventDecoder) decode(offset int64, stored []byte) (*streamsv1.Event, error) {
	damaged := func(err error) error {
		return fmt.Errorf("the event at offset %d of %s:%s is damaged: %w", offset, d.stream.Namespace, d.stream.Path, err)
	}
	millis, at := protowire.ConsumeVarint(stored)
	text := string(stored)
	var parts [5]string
	for i := range parts {
		if at < 0 {
			return nil, damaged(errTruncated)
		}
		part, n := protowire.ConsumeBytes(stored[at:])
		if n < 0 {
			return nil, damaged(errTruncated)
		}
		at += n
		parts[i] = text[at-len(part) : at]
	}
	if d.createdAt == nil || millis != d.millis {
		d.millis, d.createdAt = millis, timestamppb.New(time.UnixMilli(int64(millis))) //nolint:gosec // encodeEvent wrote it.
	}
	if d.source == nil || parts[4] != d.sourceText {
		d.sourceText, d.source = parts[4], new(streamsv1.Source)
		if err := proto.Unmarshal([]byte(parts[4]), d.source); err != nil {
			return nil, damaged(err)
		}
	}
	if len(d.spare) == 0 {
		d.spare = make([]streamsv1.Event, min(max(d.expected, 1), 128))
	}
	e := &d.spare[0]
	d.spare = d.spare[1:]
	e.Offset, e.CreatedAt, e.Path, e.Source = offset, d.createdAt, d.stream.Path, d.source
	e.Type, e.Payload, e.Metadata, e.IdempotencyKey = parts[0], parts[1], parts[2], parts[3]
	if !d.allKeys {
		e.IdempotencyKey = VisibleKey(parts[3])
	}
	return e, nil
}
