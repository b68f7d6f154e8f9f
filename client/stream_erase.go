package client

import (
	"context"
	"time"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
)

// Trim erases the events before an offset, and returns how many they were. Their offsets are not used again.
func (s *Stream) Trim(ctx context.Context, beforeOffset int64) (erased int64, _ error) {
	reply, err := callStream(ctx, s, repeat, s.client.streams.Trim, &streamsv1.TrimRequest{BeforeOffset: &beforeOffset})
	return reply.GetErased(), err
}

// Delete erases the stream with its events, idempotency keys, subscriptions and schedules. Its offsets are not used again.
func (s *Stream) Delete(ctx context.Context) error {
	_, err := callStream(ctx, s, once, s.client.streams.Delete, &streamsv1.DeleteRequest{})
	return err
}

// SetRetention has each event erased once it has an age, and every subscription has delivered it. Zero keeps events for ever.
func (s *Stream) SetRetention(ctx context.Context, maxAge time.Duration) error {
	_, err := callStream(ctx, s, repeat, s.client.streams.SetRetention, &streamsv1.SetRetentionRequest{MaxAgeMs: new(millis(maxAge))})
	return err
}
