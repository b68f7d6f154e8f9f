package subscription

import (
	"context"
	"errors"
	"fmt"
	"strings"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/text/condition"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/streams/storage"
)

const (
	// saveCursorEvery is how far a cursor may pass over events that were not selected before it is stored.
	saveCursorEvery = 4096
	// maxSkips is how many events in a row a subscription skips. It halts at the next that it would.
	maxSkips = 5
)

// A batch is the next events of a subscription, and the record that it had when they were read.
type batch struct {
	storage.Page
	record *streamsv1.SubscriptionRecord
	// unjudged, if set, is why the condition failed on the next event after the cursor. The batch is then empty.
	unjudged *unjudged
}

// An unjudged is the error of a condition that gave no answer for an event.
type unjudged struct {
	event *streamsv1.Event
	cause error
}

func (u *unjudged) Error() string {
	return fmt.Sprintf("at offset %d, %s", u.event.GetOffset(), processor.ErrorText(u.cause))
}

// nextBatch reads the selected events after a subscription's cursor, within the other bounds of a query. If there are
// none, the cursor moves on.
func (s *Set) nextBatch(ctx context.Context, sub *slot, query storage.Query) (b batch, err error) {
	s.mu.Lock()
	b.record, query.After, query.Selector = sub.record, s.cursorOf(sub), sub.selector
	s.mu.Unlock()
	if b.record == nil {
		return b, s.errNoSubscription(sub.key)
	}
	if query.Selector == nil {
		if query.Selector, err = s.selectorOf(sub, b.record.GetSubscription()); err != nil {
			return b, err
		}
	}
	b.Page, err = s.stream.Read(ctx, query)
	if failed, ok := errors.AsType[*unjudged](err); ok {
		// The events before one that the condition cannot judge are a batch of their own.
		if err = s.stream.Tenure.Check(); len(b.Events) == 0 {
			b.unjudged = failed
		}
	}
	if err != nil {
		return b, err
	}
	s.mu.Lock()
	if sub.record.GetEpoch() == b.record.GetEpoch() {
		sub.selector = query.Selector
		if len(b.Events) == 0 {
			sub.cursor = max(sub.cursor, b.Cursor)
			s.attend(sub)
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

// skipUnjudged skips the event that a batch's condition failed on, and says so in the stream. A condition that costs
// too much halts its subscription instead.
func (s *Set) skipUnjudged(sub *slot, b batch) error {
	return s.settle(b, func(c *change) {
		config, offset := c.record.GetSubscription(), b.unjudged.event.GetOffset()
		if sub.judged.Swap(false) {
			config.SkippedInARow = 0
		}
		switch {
		case config.GetCursor() >= offset: // Another client that pulls was first.
		case errs.Is(b.unjudged.cause, errs.LimitExceeded):
			c.halt(0, b.unjudged.Error())
		default:
			c.skip(offset, 0, processor.ErrorText(b.unjudged.cause))
		}
	})
}

// maySelect reports whether a subscription selects an event, its condition aside. It gets no notice about itself.
func maySelect(config *streamsv1.Subscription, event *streamsv1.Event) bool {
	return naming.HasType(config.GetEventTypes(), event.GetType()) && !isNoticeOf(event, config.GetKey())
}

// isNoticeOf reports whether an event says what happened to its own stream's subscription with a key.
func isNoticeOf(event *streamsv1.Event, key string) bool {
	if !strings.HasPrefix(event.GetType(), noticePrefix) || event.GetSource().GetCopiedFrom() != nil {
		return false
	}
	payload, err := processor.Decode[streamsv1.ControlNotice](event)
	return err == nil && payload.GetKey() == key
}

func (s *Set) selectorOf(sub *slot, config *streamsv1.Subscription) (storage.Selector, error) {
	if config.GetCondition() == "" {
		return func(event *streamsv1.Event) (bool, error) { return maySelect(config, event), nil }, nil
	}
	compiled, err := s.loader.conditions.Compile(config.GetCondition())
	return func(event *streamsv1.Event) (bool, error) {
		if !maySelect(config, event) {
			return false, nil
		}
		selected, err := compiled.Selects(condition.Variables{
			"event":    condition.JSON(func() value.Value { return value.Value(apijson.Marshal(event)) }),
			"payload":  condition.JSON(func() value.Value { return value.Value(event.GetPayload()) }),
			"metadata": condition.JSON(func() value.Value { return value.Value(event.GetMetadata()) }),
		})
		switch {
		case strings.HasPrefix(event.GetType(), noticePrefix): // A notice of a skip must not cause another.
		case err != nil:
			return false, &unjudged{event, err}
		default:
			sub.judged.Store(true)
		}
		return selected, nil
	}, err
}
