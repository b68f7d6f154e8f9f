// Package subscription keeps each stream's subscriptions, and delivers their events in order, at least once.
//
// A subscription's record in the store is the authority, and a [Set] mirrors those of one stream. A subscription
// that has events to push has a goroutine, and no other has.
package subscription

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/text/condition"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/inflight"
	"github.com/itx/itx/services/streams/journal"
	"github.com/itx/itx/services/streams/receiver"
	"github.com/itx/itx/services/streams/storage"
)

// The states of a subscription. Only active and halted are stored.
const (
	active   = "active"
	retrying = "retrying"
	waiting  = "waiting"
	halted   = "halted"
)

const (
	recordPrefix = "subscription/"
	// The most subscriptions on one stream, and the most bytes of their settings.
	maxSubscriptions = 20_000
	maxSettingsBytes = 24 << 20
)

// A Loader makes the sets of one replica.
type Loader struct {
	receivers  *receiver.Client
	inFlight   *inflight.Limit
	conditions *condition.Language
	allowances *resident.Cache[string, allowance]
	loops      sync.WaitGroup
}

// NewLoader returns a loader whose sets send to receivers.
func NewLoader(receivers *receiver.Client, inFlight *inflight.Limit) (*Loader, error) {
	conditions, err := condition.NewLanguage("event", "payload", "metadata")
	return &Loader{receivers: receivers, inFlight: inFlight, conditions: conditions, allowances: resident.NewCache[string, allowance](idleAllowances)}, err
}

// Load reads the subscriptions of a stream that is coming into memory. [Of] returns them from then on.
func (l *Loader) Load(ctx context.Context, st *journal.Stream) (journal.Deliveries, error) {
	s := &Set{loader: l, stream: st}
	if st.Head() == 0 {
		return s, nil
	}
	return s, storage.EachOwn(ctx, st.Reader, &st.Ref, recordPrefix, func(record *streamsv1.SubscriptionRecord) {
		s.setRecord(s.slot(record.GetSubscription().GetKey()), record)
	})
}

// CheckCondition returns an error unless a subscription could have a condition.
func (l *Loader) CheckCondition(source string) (err error) {
	if source != "" {
		_, err = l.conditions.Compile(source)
	}
	return err
}

// Wait returns once no delivery is running. Deliveries end with the tenures of their streams.
func (l *Loader) Wait() { l.loops.Wait() }

// A Set is the subscriptions of one stream.
type Set struct {
	loader *Loader
	stream *journal.Stream

	// These counts change under mu. Lanes read them without it.
	stored  atomic.Int32 // the subscriptions that have a record
	pushing atomic.Int32 // those of them that push
	running atomic.Int32 // the delivery loops, and the goroutines that look at arrivals

	arrivals arrivals

	mu      sync.Mutex
	slots   map[string]*slot
	parking parking
	bytes   int // of the records, as they were set
}

// Of returns a stream's subscriptions.
func Of(st *journal.Stream) *Set { return st.Deliveries.(*Set) }

// A slot is the state of one key. It exists while the key has a record, or a change to it is under way.
type slot struct {
	key      string
	changing sync.Mutex // one change to the record at a time

	judged atomic.Bool // its condition has given an answer since it last failed

	// The set's mutex guards the rest.
	bytes     int
	parked    bool
	users     int                           // the changes that hold or wait for changing
	record    *streamsv1.SubscriptionRecord // as stored, or nil; it is replaced, never changed
	cursor    int64                         // the record's, or past events that were not selected; see cursorOf
	selector  storage.Selector              // made when it is first needed
	interrupt context.CancelFunc            // set while a delivery loop runs
	failure   failure
}

// A failure is why the current batch has not been delivered yet.
type failure struct {
	state    string
	attempts int32
	reason   string
}

// pushes reports whether a delivery loop is to serve a subscription. The record may be nil.
func pushes(record *streamsv1.SubscriptionRecord) bool {
	config := record.GetSubscription()
	return config.GetState() == active && !config.GetReceiver().GetPull()
}

// slot returns the slot of a key, and makes it if there is none. The caller holds the mutex.
func (s *Set) slot(key string) *slot {
	if s.slots[key] == nil {
		if s.slots == nil {
			s.slots = map[string]*slot{}
		}
		s.slots[key] = &slot{key: key}
	}
	return s.slots[key]
}

// dropIfUnused removes a slot that has no record and no users. The caller holds the mutex.
func (s *Set) dropIfUnused(sub *slot) {
	if sub.record == nil && sub.users == 0 && s.slots[sub.key] == sub {
		delete(s.slots, sub.key)
	}
}

// A set tells its stream of each weighEvery bytes of records, and a record takes bytesInMemory for each of its own.
const (
	weighEvery    = 32 << 10
	bytesInMemory = 4
)

// setRecord gives a slot the record that is now stored, or nil. The caller holds the mutex.
func (s *Set) setRecord(sub *slot, record *streamsv1.SubscriptionRecord) {
	s.parking.unpark(sub)
	if record.GetEpoch() != sub.record.GetEpoch() {
		before := s.bytes
		s.bytes, sub.bytes = s.bytes-sub.bytes, proto.Size(record)
		s.bytes += sub.bytes
		if s.bytes/weighEvery != before/weighEvery {
			s.stream.Weigh(bytesInMemory * s.bytes)
		}
		sub.cursor, sub.selector = 0, nil
		if sub.interrupt != nil {
			sub.interrupt()
		}
		s.stream.WakeWatchers() // A Pull may be waiting.
	}
	s.count(sub.record, -1)
	s.count(record, +1)
	sub.record, sub.cursor, sub.failure = record, max(sub.cursor, record.GetSubscription().GetCursor()), failure{}
	s.dropIfUnused(sub)
}

func (s *Set) count(record *streamsv1.SubscriptionRecord, delta int32) {
	if record != nil {
		s.stored.Add(delta)
	}
	if pushes(record) {
		s.pushing.Add(delta)
	}
}

// status returns a subscription as callers see it. The caller holds the mutex.
func (s *Set) status(sub *slot) *streamsv1.Subscription {
	status := proto.CloneOf(sub.record.GetSubscription())
	status.Cursor = s.cursorOf(sub)
	status.Lag = max(s.stream.Head()-status.GetCursor(), 0)
	if f := sub.failure; f.state != "" {
		status.State, status.Attempts, status.LastError = f.state, f.attempts, f.reason
	}
	return status
}

func (s *Set) errNoSubscription(key string) error {
	return errs.NotFound.Errorf("the stream %q has no subscription %q; subscriptions() lists those that it has", s.stream.Path, key)
}

// Delivered returns the offset up to which no subscription has an event to deliver.
func (s *Set) Delivered() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catchUp()
	least := s.stream.Head()
	for _, sub := range s.slots {
		if sub.record != nil {
			least = min(least, s.cursorOf(sub))
		}
	}
	return least
}

// HasWider reports whether a subscription is that of a grant which g does not overrule.
func (s *Set) HasWider(g *itxv1.Grant) bool {
	return slices.ContainsFunc(s.records(), func(r *streamsv1.SubscriptionRecord) bool { return !auth.Overrules(g, r.GetInstaller().GetGrant()) })
}

// HasPlatform reports whether a subscription is the platform's own.
func (s *Set) HasPlatform() bool { return slices.ContainsFunc(s.records(), isPlatform) }

func (s *Set) records() (records []*streamsv1.SubscriptionRecord) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sub := range s.slots {
		if sub.record != nil {
			records = append(records, sub.record)
		}
	}
	return records
}
