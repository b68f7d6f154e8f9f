package processor

import (
	"slices"
	"strings"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// The limits of what a caller appends.
const (
	MaxEventBytes  = 1 << 20 // payload and metadata
	MaxBatchEvents = 10_000
	MaxBatchBytes  = 16 << 20
)

// KeyPrefix starts the idempotency keys that only the platform uses.
const KeyPrefix = "itx:"

// CheckEvent returns an error unless a caller may append an event. It refuses the platform's types, except those
// that are allowed.
func CheckEvent(e *streamsv1.EventInput, allowed ...string) error {
	switch size := len(e.GetPayload()) + len(e.GetMetadata()); {
	case size > MaxEventBytes:
		return errs.LimitExceeded.Errorf("the event has %d bytes of payload and metadata, and the limit is %d (1 MiB); split it, or store a reference", size, MaxEventBytes)
	case isPlatformType(e.GetType()) && !slices.Contains(allowed, e.GetType()):
		return errs.Forbidden.Errorf("the type %q is the platform's own; choose one that does not start with %q", e.GetType(), TypePrefix)
	case strings.HasPrefix(e.GetIdempotencyKey(), KeyPrefix):
		return errs.Forbidden.Errorf("idempotency keys that start with %q are the platform's own; choose another", KeyPrefix)
	case e.GetMetadata() != "" && !value.Value(e.GetMetadata()).IsObject():
		return errs.BadRequest.Errorf("metadata must be a JSON object")
	}
	return nil
}

// CheckBatch returns an error if a caller's batch is over the limits.
func CheckBatch(events []*streamsv1.EventInput) error {
	size := 0
	for _, e := range events {
		size += len(e.GetType()) + len(e.GetPayload()) + len(e.GetMetadata()) + len(e.GetIdempotencyKey())
	}
	if len(events) > MaxBatchEvents || size > MaxBatchBytes {
		return errs.LimitExceeded.Errorf("the batch has %d events and %d bytes, and the limits are %d and %d (16 MiB); split it", len(events), size, MaxBatchEvents, MaxBatchBytes)
	}
	return nil
}
