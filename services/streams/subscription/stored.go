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

// CheckCondition returns an error unless a subscription could have a condition.
func (l *Loader) CheckCondition(source string) (err error) {
	if source != "" {
		_, err = l.conditions.Compile(source)
	}
	return err
}
