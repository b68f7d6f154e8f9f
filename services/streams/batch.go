package streams

import (
	"context"
	"strings"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// saveCursorEvery is how far a cursor may pass over events that were not selected before it is stored.
const saveCursorEvery = 4096

// A batch is the next events of a subscription, and the record that it had when they were read.
type batch struct {
	page
	record *streamsv1.SubscriptionRecord
}

// nextBatch reads the selected events after a subscription's cursor. If there are none, the cursor moves on.
func (s *Service) nextBatch(ctx context.Context, st *stream, sub *subscription, limit int) (b batch, err error) {
	st.mu.Lock()
	record, cursor, selects, head := sub.record, sub.cursor, sub.selects, st.head
	st.mu.Unlock()
	if b.record = record; record == nil {
		return b, noSubscription(st, sub.key)
	}
	if selects == nil {
		if selects, err = s.selectorOf(record); err != nil {
			return b, err
		}
	}
	b.page, err = s.read(ctx, st, cursor, head, max(limit, 1), maxPageBytes, selects)
	// The events before one that the condition cannot judge are a batch of their own.
	if errs.Is(err, errs.LimitExceeded) && len(b.events) > 0 {
		err = st.tenure.Check()
	}
	if err != nil {
		return b, err
	}
	st.mu.Lock()
	current := sub.record.GetEpoch() == record.GetEpoch()
	if current {
		if sub.selects = selects; len(b.events) == 0 {
			sub.cursor = max(sub.cursor, b.cursor)
		}
	}
	st.mu.Unlock()
	if len(b.events) == 0 && b.cursor-record.GetSubscription().GetCursor() >= saveCursorEvery {
		_, err = s.update(st, sub.key, func(current *streamsv1.SubscriptionRecord) (c *change, _ error) {
			if current != nil {
				c = &change{record: current}
			}
			return c, nil
		})
	}
	return b, err
}

// advance returns the change that moves a record's cursor forward to an offset.
func advance(record *streamsv1.SubscriptionRecord, cursor int64) *change {
	record.Subscription.Cursor = max(record.GetSubscription().GetCursor(), cursor)
	return &change{record: record}
}

// maySelect reports whether a subscription selects an event, its condition aside.
func (sub *subscription) maySelect(event *streamsv1.Event) bool {
	config := sub.record.GetSubscription()
	return hasType(config.GetEventTypes(), event.GetType()) && !isAbout(event, config.GetKey())
}

// isAbout reports whether an event says what happened to the subscription with a key, which never gets it.
func isAbout(event *streamsv1.Event, key string) bool {
	return strings.HasPrefix(event.GetType(), controlPrefix+"subscription-") && event.GetSource().GetCopiedFrom() == nil &&
		processor.Payload[streamsv1.ControlNotice](event).GetKey() == key
}

func (s *Service) selectorOf(record *streamsv1.SubscriptionRecord) (selector, error) {
	maySelect := (&subscription{record: record}).maySelect
	source := record.GetSubscription().GetCondition()
	if source == "" {
		return func(event *streamsv1.Event) (bool, error) { return maySelect(event), nil }, nil
	}
	condition, err := s.conditions.Compile(source)
	return func(event *streamsv1.Event) (bool, error) {
		if !maySelect(event) {
			return false, nil
		}
		return condition.Holds(map[string]func() value.Value{
			"event":    func() value.Value { return value.Value(apijson.Marshal(event)) },
			"payload":  func() value.Value { return value.Value(event.GetPayload()) },
			"metadata": func() value.Value { return value.Value(event.GetMetadata()) },
		})
	}, err
}
