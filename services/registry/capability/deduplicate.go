package capability

import "github.com/itx/itx/internal/wire/value"

// A Deduplicator is an entrypoint that can send each call under an idempotency key made from the envelope's call key.
type Deduplicator interface {
	// Deduplicates reports whether a mount with these props does, so that a call may be made again for a day.
	Deduplicates(props value.Value) bool
}
