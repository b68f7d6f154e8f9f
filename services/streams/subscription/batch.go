package subscription

import (
	"context"
	"strings"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/streams/storage"
)

// saveCursorEvery is how far a cursor may pass over events that were not selected before it is stored.
const saveCursorEvery = 4096

// A batch is the next events of a subscription, and the record that it had when they were read.
type batch struct {
	storage.Page
	record *streamsv1.SubscriptionRecord
}

// nextBatch reads the selected events after a subscription's cursor. If there are none, the cursor moves on.
// It fails with LIMIT_EXCEEDED if the condition costs too much on the event after the batch's cursor.
func (s *Set) nextBatch(ctx context.Context, sub *slot, limit int) (b batch, err error) {
	s.mu.Lock()
	b.record = sub.record
	query := storage.Query{After: sub.cursor, UpTo: s.stream.Head(), Selector: sub.selector, Limit: max(limit, 1)}
	s.mu.Unlock()
	if b.record == nil {
		return b, s.errNoSubscription(sub.key)
	}
	if query.Selector == nil {
		if query.Selector, err = s.selectorOf(b.record.GetSubscription()); err != nil {
			return b, err
		}
	}
	b.Page, err = s.stream.Read(ctx, query)
	// The events before one that the condition cannot judge are a batch of their own.
	if errs.Is(err, errs.LimitExceeded) && len(b.Events) > 0 {
		err = s.stream.Tenure.Check()
	}
	if err != nil {
		return b, err
	}
	s.mu.Lock()
	if sub.record.GetEpoch() == b.record.GetEpoch() {
		sub.selector = query.Selector
		if len(b.Events) == 0 {
			sub.cursor = max(sub.cursor, b.Cursor)
		}
	}
	s.mu.Unlock()
	if len(b.Events) == 0 && b.Cursor-b.record.GetSubscription().GetCursor() >= saveCursorEvery {
		err = s.settle(b, func(*change) {})
	}
	return b, err
}

// settle stores what became of a batch, unless its subscription was changed or moved after it was read.
func (s *Set) settle(b batch, apply func(*change)) error {
	_, err := s.update(b.record.GetSubscription().GetKey(), func(current *streamsv1.SubscriptionRecord) (c *change, _ error) {
		if current != nil && current.GetEpoch() == b.record.GetEpoch() {
			c = &change{record: current}
			apply(c)
		}
		return c, nil
	})
	return err
}

// maySelect reports whether a subscription selects an event, its condition aside. It gets no notice about itself.
func maySelect(config *streamsv1.Subscription, event *streamsv1.Event) bool {
	return storage.HasType(config.GetEventTypes(), event.GetType()) && !isNoticeOf(event, config.GetKey())
}

// isNoticeOf reports whether an event says what happened to its own stream's subscription with a key.
func isNoticeOf(event *streamsv1.Event, key string) bool {
	if !strings.HasPrefix(event.GetType(), noticePrefix) || event.GetSource().GetCopiedFrom() != nil {
		return false
	}
	payload, err := processor.Decode[streamsv1.ControlNotice](event)
	return err == nil && payload.GetKey() == key
}

func (s *Set) selectorOf(config *streamsv1.Subscription) (storage.Selector, error) {
	if config.GetCondition() == "" {
		return func(event *streamsv1.Event) (bool, error) { return maySelect(config, event), nil }, nil
	}
	compiled, err := s.loader.conditions.Compile(config.GetCondition())
	return func(event *streamsv1.Event) (bool, error) {
		if !maySelect(config, event) {
			return false, nil
		}
		return compiled.Holds(map[string]func() value.Value{
			"event":    func() value.Value { return value.Value(apijson.Marshal(event)) },
			"payload":  func() value.Value { return value.Value(event.GetPayload()) },
			"metadata": func() value.Value { return value.Value(event.GetMetadata()) },
		})
	}, err
}
