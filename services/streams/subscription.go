package streams

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"sync"

	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// The events that say what happened to a stream's subscriptions and schedules. The state is a record,
// written in the same commit, so a copy of one of these in another stream means nothing.
const (
	controlPrefix          = processor.TypePrefix + "stream/"
	subscriptionConfigured = controlPrefix + "subscription-configured"
	subscriptionRemoved    = controlPrefix + "subscription-removed"
	subscriptionHalted     = controlPrefix + "subscription-halted"
	subscriptionResumed    = controlPrefix + "subscription-resumed"
	subscriptionSeeked     = controlPrefix + "subscription-seeked"
	subscriptionSkipped    = controlPrefix + "subscription-event-skipped"
	scheduleSet            = controlPrefix + "schedule-set"
	scheduleCancelled      = controlPrefix + "schedule-cancelled"
)

// The states of a subscription. Only active and halted are stored.
const (
	active   = "active"
	retrying = "retrying"
	waiting  = "waiting"
	halted   = "halted"
)

const (
	subscriptionPrefix = "subscription/"
	maxSubscriptions   = 20_000 // on one stream
)

// A subscription is the place of one key among a stream's subscriptions.
type subscription struct {
	key      string
	changing sync.Mutex // one change to the record at a time

	// The stream's mutex guards the rest.
	users     int                           // the changes that hold this place
	record    *streamsv1.SubscriptionRecord // as stored, or nil; it is replaced, never changed
	cursor    int64                         // the record's, or past events that were not selected
	selects   selector                      // made when it is first needed
	interrupt context.CancelFunc            // set while a delivery loop runs
	trouble   trouble
}

// trouble is what is going wrong with the current batch.
type trouble struct {
	state    string
	attempts int32
	err      string
}

// pushes reports whether a delivery loop is to serve the subscription.
func (sub *subscription) pushes() bool {
	config := sub.record.GetSubscription()
	return config.GetState() == active && !config.GetReceiver().GetPull()
}

// set gives a subscription its new record, or nil. The caller holds the stream's mutex.
func (st *stream) set(sub *subscription, record *streamsv1.SubscriptionRecord) {
	if sub.pushes() {
		st.pushers--
	}
	if record.GetEpoch() != sub.record.GetEpoch() {
		sub.cursor, sub.selects = 0, nil
		if sub.interrupt != nil {
			sub.interrupt()
		}
		for w := range st.watchers {
			w.wake() // A Pull may be waiting.
		}
	}
	sub.record, sub.cursor, sub.trouble = record, max(sub.cursor, record.GetSubscription().GetCursor()), trouble{}
	if sub.pushes() {
		st.pushers++
	}
	st.tidy(sub)
}

// place returns the subscription for a key, which may have no record. The caller holds the mutex.
func (st *stream) place(key string) *subscription {
	if st.subs[key] == nil {
		if st.subs == nil {
			st.subs = map[string]*subscription{}
		}
		st.subs[key] = &subscription{key: key}
	}
	return st.subs[key]
}

func (st *stream) tidy(sub *subscription) {
	if sub.record == nil && sub.users == 0 && st.subs[sub.key] == sub {
		delete(st.subs, sub.key)
	}
}

func (s *Service) loadSubscriptions(ctx context.Context, st *stream) error {
	records, err := ownRecords[streamsv1.SubscriptionRecord](ctx, s.store, st, subscriptionPrefix)
	if err != nil {
		return err
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, record := range records {
		sub := st.place(record.GetSubscription().GetKey())
		st.set(sub, record)
		s.startDelivery(st, sub)
	}
	return nil
}

func (st *stream) subscriptionRecords() (records []*streamsv1.SubscriptionRecord) {
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, sub := range st.subs {
		if sub.record != nil {
			records = append(records, sub.record)
		}
	}
	return records
}

// status returns a subscription as callers see it. The caller holds the stream's mutex.
func (st *stream) status(sub *subscription) *streamsv1.Subscription {
	status := proto.CloneOf(sub.record.GetSubscription())
	status.Cursor, status.Lag = sub.cursor, max(st.head-sub.cursor, 0)
	if t := sub.trouble; t.state != "" {
		status.State, status.Attempts, status.LastError = t.state, t.attempts, t.err
	}
	return status
}

// A change is a new record for a subscription, or nil to remove it, and the events that say so.
type change struct {
	record *streamsv1.SubscriptionRecord
	events []*streamsv1.EventInput
	source *streamsv1.Source
}

func (c *change) note(eventType string, notice *streamsv1.ControlNotice) *change {
	c.events = append(c.events, processor.Event(eventType, notice))
	return c
}

// update commits what decide makes of a copy of a subscription's record, which is nil if there is none.
// decide returns nil to change nothing. update returns the subscription as it then stands, or nil.
func (s *Service) update(st *stream, key string, decide func(*streamsv1.SubscriptionRecord) (*change, error)) (status *streamsv1.Subscription, err error) {
	st.mu.Lock()
	sub := st.place(key)
	sub.users++
	st.mu.Unlock()
	sub.changing.Lock()
	defer sub.changing.Unlock()
	defer func() {
		st.mu.Lock()
		defer st.mu.Unlock()
		if sub.users--; sub.record != nil {
			status = st.status(sub)
		}
		st.tidy(sub)
	}()

	st.mu.Lock()
	before, cursor, crowded := sub.record, sub.cursor, len(st.subs) > maxSubscriptions
	st.mu.Unlock()
	current := proto.CloneOf(before)
	if current != nil {
		current.Subscription.Cursor = cursor
	} else if crowded {
		return nil, errs.LimitExceeded.Errorf("the stream %q has %d subscriptions, which is the limit", st.path, maxSubscriptions)
	}
	next, err := decide(current)
	if err != nil || next == nil {
		return nil, cmp.Or(st.tenure.Check(), err)
	}
	c := &commit{stream: st, inputs: next.events, upkeep: true, writes: st.subscriptionWrites(before, next.record), applied: func() {
		st.set(sub, next.record)
		s.startDelivery(st, sub)
	}}
	c.check = func() error {
		st.mu.Lock()
		defer st.mu.Unlock()
		if sub.record != before {
			return noSubscription(st, key) // The stream was deleted meanwhile.
		}
		return nil
	}
	if next.source != nil {
		c.sources = []*streamsv1.Source{next.source}
	}
	if (&subscription{record: next.record}).pushes() {
		c.intent = owes
	}
	_, err = s.commit(c)
	return nil, err
}

// subscriptionWrites returns the writes that replace one record with another. Either may be nil.
func (st *stream) subscriptionWrites(before, after *streamsv1.SubscriptionRecord) []store.Write {
	name := subscriptionPrefix + cmp.Or(before, after).GetSubscription().GetKey()
	if before != nil && before.GetEpoch() == after.GetEpoch() {
		return []store.Write{st.putOwn(name, after)}
	}
	return st.replaceInstalled(name, before.GetInstaller(), after.GetInstaller(), after)
}

func (st *stream) putOwn(name string, record proto.Message) store.Write {
	stored := processor.Record(streampath.Record(st.path, name), record)
	return st.put(stored.GetKey(), stored.GetValue())
}

// replaceInstalled returns the writes that put a record of something that after installed in the place of
// one that before did. Either may be nil. While the record is there, it keeps the stream's context and its
// installer's from expiring.
func (st *stream) replaceInstalled(name string, before, after *itxv1.Envelope, record proto.Message) []store.Write {
	hash := sha256.Sum256([]byte(streampath.Record(st.path, name)))
	holder := hex.EncodeToString(hash[:12])
	var writes []store.Write
	if before != nil {
		writes = append(writes, st.remove(streampath.Record(st.path, name)),
			st.remove(streampath.Hold(st.path, holder)), st.remove(streampath.Hold(before.GetOrigin().GetBase(), holder)))
	}
	if after != nil {
		writes = append(writes, st.putOwn(name, record),
			st.put(streampath.Hold(st.path, holder), nil), st.put(streampath.Hold(after.GetOrigin().GetBase(), holder), nil))
	}
	return writes
}

// installerOf returns the envelope that something runs under if a call installs it.
func installerOf(caller *itxv1.Envelope) *itxv1.Envelope {
	return &itxv1.Envelope{Grant: auth.Installed(caller.GetGrant(), caller.GetOrigin().GetProject()), Origin: caller.GetOrigin()}
}

// checkOverrules returns an error unless a call may change what installer installed.
func checkOverrules(ctx context.Context, installer *itxv1.Envelope, what, key string) error {
	grant := auth.Author(auth.From(ctx)).GetGrant()
	if auth.Overrules(grant, installer.GetGrant()) && auth.ReachesContext(grant, installer.GetOrigin()) {
		return nil
	}
	return errs.Forbidden.Errorf("the %s %q is not this grant's to change; use another key", what, key)
}
