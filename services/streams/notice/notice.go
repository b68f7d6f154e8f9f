// Package notice defines the events that say what happened to a stream's subscriptions and schedules.
//
// The state itself is a record, written in the same commit, so a copy of a notice in another stream means nothing.
package notice

import (
	"strings"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/errs"
)

const subscriptionPrefix = processor.TypePrefix + "stream/subscription-"

// The types of the events. Each has a [streamsv1.ControlNotice].
const (
	SubscriptionConfigured = subscriptionPrefix + "configured"
	SubscriptionRemoved    = subscriptionPrefix + "removed"
	SubscriptionHalted     = subscriptionPrefix + "halted"
	SubscriptionResumed    = subscriptionPrefix + "resumed"
	SubscriptionSeeked     = subscriptionPrefix + "seeked"
	SubscriptionSkipped    = subscriptionPrefix + "event-skipped"
	ScheduleSet            = processor.TypePrefix + "stream/schedule-set"
	ScheduleCancelled      = processor.TypePrefix + "stream/schedule-cancelled"
)

// IsAboutSubscription reports whether an event says what happened to its own stream's subscription with a key.
func IsAboutSubscription(event *streamsv1.Event, key string) bool {
	if !strings.HasPrefix(event.GetType(), subscriptionPrefix) || event.GetSource().GetCopiedFrom() != nil {
		return false
	}
	payload, err := processor.Decode[streamsv1.ControlNotice](event)
	return err == nil && payload.GetKey() == key
}

// Reason returns an error as a notice or a subscription's status shows it.
func Reason(err error) string {
	const longest = 1024
	visible := errs.From(err)
	text := string(visible.Code) + ": " + visible.Message
	return strings.ToValidUTF8(text[:min(len(text), longest)], "")
}
