package subscription

import (
	"context"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/services/streams/storage"
)

// Stored returns the records of the subscriptions that callers have set on a stream, without loading it.
func Stored(ctx context.Context, reader storage.Reader, stream *storage.Ref) (all []*streamsv1.SubscriptionRecord, err error) {
	err = storage.EachOwn(ctx, reader, stream, recordPrefix, func(record *streamsv1.SubscriptionRecord) {
		if !isPlatform(record) {
			all = append(all, record)
		}
	})
	return all, err
}

// CountHalted returns how many of a stream's subscriptions have halted. It reads the store, so any replica can call it.
func CountHalted(ctx context.Context, reader storage.Reader, stream *storage.Ref) (n int32, err error) {
	err = storage.EachOwn(ctx, reader, stream, recordPrefix, func(record *streamsv1.SubscriptionRecord) {
		if record.GetSubscription().GetState() == halted {
			n++
		}
	})
	return n, err
}
