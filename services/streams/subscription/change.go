package subscription

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/access"
	"github.com/itx/itx/services/streams/journal"
)

// The types of the events that say what happened to a subscription. Each has a [streamsv1.ControlNotice]. The state
// itself is a record, written in the same commit, so a copy of a notice in another stream means nothing.
const (
	noticePrefix     = processor.TypePrefix + "stream/subscription-"
	noticeConfigured = noticePrefix + "configured"
	noticeRemoved    = noticePrefix + "removed"
	noticeHalted     = noticePrefix + "halted"
	noticeResumed    = noticePrefix + "resumed"
	noticeSeeked     = noticePrefix + "seeked"
	noticeSkipped    = noticePrefix + "event-skipped"
)

// A change is a new record for a subscription, or nil to remove it, and the notices that say so.
type change struct {
	record     *streamsv1.SubscriptionRecord
	notices    []*streamsv1.EventInput
	source     *streamsv1.Source
	reinstalls bool // it gives the subscription another installer, in the same epoch
	restarts   bool // it only resumes or moves the subscription
	essential  bool // it removes or halts the subscription, which a full project may do
}

func (c *change) note(eventType string, payload *streamsv1.ControlNotice) *change {
	c.notices = append(c.notices, processor.Event(eventType, payload))
	return c
}

// halt makes the change one that halts its subscription.
func (c *change) halt(attempts int32, reason string) {
	config := c.record.GetSubscription()
	config.State, config.Attempts, config.LastError, c.essential = halted, attempts, reason, true
	c.note(noticeHalted, &streamsv1.ControlNotice{Key: config.GetKey(), Cursor: &config.Cursor, Reason: reason})
}

// skip makes the change one that passes over the event at an offset, and says so. If too many in a row have been, it
// halts a subscription that pushes instead.
func (c *change) skip(offset int64, attempts int32, reason string) {
	config := c.record.GetSubscription()
	if config.GetSkippedInARow() >= maxSkips && pushes(c.record) {
		c.halt(attempts, fmt.Sprintf("it skipped %d events in a row, and the one at offset %d failed too: %s", maxSkips, offset, reason))
		return
	}
	config.Skipped, config.SkippedInARow, config.LastError = config.GetSkipped()+1, config.GetSkippedInARow()+1, fmt.Sprintf("it skipped the event at offset %d: %s", offset, reason)
	c.advance(offset).note(noticeSkipped, &streamsv1.ControlNotice{Key: config.GetKey(), Cursor: &offset, Reason: reason})
}

// acknowledge moves the cursor past a batch that was delivered.
func (c *change) acknowledge(cursor int64) *change {
	c.record.Subscription.SkippedInARow, c.record.Subscription.LastError = 0, ""
	return c.advance(cursor)
}

// advance moves the cursor to an offset, unless it is further already.
func (c *change) advance(cursor int64) *change {
	c.record.Subscription.Cursor = max(c.record.GetSubscription().GetCursor(), cursor)
	return c
}

// acquire waits until no other change to a key is under way, and returns its slot.
func (s *Set) acquire(key string) *slot {
	s.mu.Lock()
	sub := s.slot(key)
	sub.users++
	s.mu.Unlock()
	sub.changing.Lock()
	return sub
}

// release ends a change, and returns the subscription as it then stands, or nil.
func (s *Set) release(sub *slot) *streamsv1.Subscription {
	defer sub.changing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	sub.users--
	s.catchUp()
	if sub.record == nil {
		s.dropIfUnused(sub)
		return nil
	}
	return s.status(sub)
}

// update commits what decide makes of a copy of a subscription's record, which is nil if there is none.
// decide returns nil to change nothing. update returns the subscription as it then stands, or nil.
func (s *Set) update(key string, decide func(*streamsv1.SubscriptionRecord) (*change, error)) (status *streamsv1.Subscription, err error) {
	sub := s.acquire(key)
	defer func() { status = s.release(sub) }()
	s.mu.Lock()
	before, cursor, full := sub.record, s.cursorOf(sub), len(s.slots) > maxSubscriptions
	room := maxSettingsBytes - s.bytes + sub.bytes
	s.mu.Unlock()
	current := proto.CloneOf(before)
	if current != nil {
		current.Subscription.Cursor = cursor
	} else if full {
		return nil, errs.LimitExceeded.Errorf("the stream %q has %d subscriptions, which is the limit", s.stream.Path, maxSubscriptions)
	}
	next, err := decide(current)
	if err != nil || next == nil {
		return nil, cmp.Or(s.stream.Tenure.Check(), err)
	}
	if before.GetEpoch() != next.record.GetEpoch() && proto.Size(next.record) > room && !next.restarts {
		return nil, errs.LimitExceeded.Errorf("the subscriptions of the stream %q have %d MiB of settings, which is the limit", s.stream.Path, maxSettingsBytes>>20)
	}
	c := &journal.Commit{Events: next.notices, Writer: access.Writer(next.record.GetInstaller().GetGrant()), Check: func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if sub.record != before {
			return s.errNoSubscription(key) // The stream was deleted meanwhile.
		}
		return nil
	}}
	c.Essential = next.essential || len(next.notices) == 0 // Without a notice, only the cursor moves.
	if next.source != nil {
		c.Sources = []*streamsv1.Source{next.source}
	}
	if before != nil && before.GetEpoch() == next.record.GetEpoch() && !next.reinstalls {
		c.PutOwn(&s.stream.Ref, recordPrefix+key, next.record)
	} else {
		c.DeleteInstalled(&s.stream.Ref, recordPrefix+key, before)
		c.PutInstalled(&s.stream.Ref, recordPrefix+key, next.record)
		c.PutWeight(&s.stream.Ref, recordPrefix+key, next.record, weightOf(next.record))
	}
	_, err = s.commit(c, sub, next.record)
	return nil, err
}

// commit runs a commit that writes a slot's new record, and then mirrors that in memory.
func (s *Set) commit(c *journal.Commit, sub *slot, record *streamsv1.SubscriptionRecord) ([]*streamsv1.Event, error) {
	c.MarksPending = pushes(record)
	c.Applied = func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.setRecord(sub, record)
		s.attend(sub)
	}
	return s.stream.Commit(c)
}

// CommitWithPlatform runs a commit, and in it installs a subscription of the platform's own, unless the stream has that
// already. The subscription replaces any caller's with its key. A negative cursor stands for the stream's head.
func (s *Set) CommitWithPlatform(c *journal.Commit, config *streamsv1.Subscription) ([]*streamsv1.Event, error) {
	sub := s.acquire(config.GetKey())
	defer s.release(sub)
	s.mu.Lock()
	before := sub.record
	s.mu.Unlock()
	if isPlatform(before) {
		return s.stream.Commit(c)
	}
	config = proto.CloneOf(config)
	config.State, config.MaxAttempts, config.BatchSize = active, math.MaxInt32, defaultBatchSize
	if config.GetCursor() < 0 {
		config.Cursor = s.stream.Head()
	}
	project := s.stream.Namespace
	record := &streamsv1.SubscriptionRecord{Subscription: config, Epoch: ident.New(""), Installer: &itxv1.Envelope{
		Grant:  &itxv1.Grant{Kind: auth.Member, Projects: []string{project}, Platform: true},
		Origin: &itxv1.Scope{Project: project, Context: project, Base: "/", Lineage: []string{project}},
	}}
	c.DeleteInstalled(&s.stream.Ref, recordPrefix+sub.key, before)
	c.PutOwn(&s.stream.Ref, recordPrefix+sub.key, record) // It has no holds, so it keeps no context from expiring.
	return s.commit(c, sub, record)
}

func isPlatform(record *streamsv1.SubscriptionRecord) bool {
	return record.GetInstaller().GetGrant().GetPlatform()
}

// RemoveAll adds the removal of all subscriptions to the commit that deletes the stream, and deletes their secrets.
func (s *Set) RemoveAll(ctx context.Context, c *journal.Commit) error {
	for _, record := range s.records() {
		c.DeleteInstalled(&s.stream.Ref, recordPrefix+record.GetSubscription().GetKey(), record)
		if err := s.loader.receivers.DropSecret(ctx, s.stream.Namespace, record, nil); err != nil {
			return err
		}
	}
	c.Applied = func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, sub := range s.slots {
			s.setRecord(sub, nil)
		}
		s.catchUp()
		s.parking.seen = 0 // Its offsets may start again.
	}
	return nil
}
