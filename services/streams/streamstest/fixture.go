package streamstest

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	// Project is the fixture's project.
	Project = "prj_test"
	// Control starts the types of the notices about subscriptions and schedules.
	Control = "events.iterate.com/stream/"
)

// A Fixture is a node and a member of its project.
type Fixture struct {
	*Node
	T   *testing.T
	Ctx context.Context
}

// InBubble runs a test on a fake clock. It fails if a goroutine outlives the service.
func InBubble(t *testing.T, test func(t *testing.T, f *Fixture)) {
	synctest.Test(t, func(t *testing.T) {
		member := &itxv1.Envelope{Grant: &itxv1.Grant{Kind: auth.Member, Projects: []string{Project}, TokenId: "tok_test"}}
		f := &Fixture{Start(t), t, auth.With(t.Context(), member)}
		synctest.Wait()
		test(t, f)
	})
}

// Pass moves the clock on, and lets all that is then due happen.
func Pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// Inputs returns an event of each type.
func Inputs(types ...string) (events []*streamsv1.EventInput) {
	for _, eventType := range types {
		events = append(events, &streamsv1.EventInput{Type: eventType})
	}
	return events
}

// Try appends events.
func (f *Fixture) Try(path string, events ...*streamsv1.EventInput) ([]*streamsv1.Event, error) {
	reply, err := f.Append(f.Ctx, &streamsv1.AppendRequest{Namespace: Project, Path: path, Events: events})
	return reply.GetEvents(), err
}

// Put appends events, and fails the test on an error.
func (f *Fixture) Put(path string, events ...*streamsv1.EventInput) []*streamsv1.Event {
	f.T.Helper()
	appended, err := f.Try(path, events...)
	require.NoError(f.T, err)
	return appended
}

// Add appends an event of each type, and waits for what follows from that at once.
func (f *Fixture) Add(path string, types ...string) []*streamsv1.Event {
	f.T.Helper()
	defer synctest.Wait()
	return f.Put(path, Inputs(types...)...)
}

// Events returns those of a stream that have the types, or all.
func (f *Fixture) Events(path string, types ...string) []*streamsv1.Event {
	f.T.Helper()
	reply, err := f.Read(f.Ctx, &streamsv1.ReadRequest{Namespace: Project, Path: path, EventTypes: types, Limit: 10_000})
	require.NoError(f.T, err)
	return reply.GetEvents()
}

// MustSubscribe sets the subscription "k". It takes the other fields of the request as JSON.
func (f *Fixture) MustSubscribe(path, fields string) {
	f.T.Helper()
	request := &streamsv1.SubscribeRequest{Namespace: Project, Path: path, Key: "k"}
	require.NoError(f.T, apijson.Unmarshal([]byte(fields), request))
	_, err := f.Subscribe(f.Ctx, request)
	require.NoError(f.T, err)
	synctest.Wait()
}

// Subscription returns the first of a stream.
func (f *Fixture) Subscription(path string) *streamsv1.Subscription {
	f.T.Helper()
	reply, err := f.ListSubscriptions(f.Ctx, &streamsv1.ListSubscriptionsRequest{Namespace: Project, Path: path})
	require.NoError(f.T, err)
	require.NotEmpty(f.T, reply.GetSubscriptions())
	return reply.GetSubscriptions()[0]
}

// StoredKeys returns every key of the store.
func (f *Fixture) StoredKeys() (keys []string) {
	require.NoError(f.T, f.Store.Scan(f.Ctx, store.Range{End: []byte{0xff}}, func(key, _ []byte) bool {
		keys = append(keys, string(key))
		return true
	}))
	return keys
}

// HoldNextCommit keeps the next commit from reaching the store until the function is called.
func (f *Fixture) HoldNextCommit() (release func()) {
	released := make(chan struct{})
	f.Store.AroundNextCommit(func(commit func() error) error {
		<-released
		return commit()
	})
	return func() { close(released) }
}

// Receive answers every capability with answer. The function that it returns lists the batches so far,
// each as its events' types.
func (f *Fixture) Receive(answer func(ctx context.Context, batch string) error) (batches func() []string) {
	var mu sync.Mutex
	var seen []string
	f.OnInvoke(func(ctx context.Context, call *registryv1.InvokeRequest) error {
		var batch streamsv1.AppendResponse
		if err := apijson.Unmarshal([]byte(call.GetArgs()[1:len(call.GetArgs())-1]), &batch); err != nil {
			return err
		}
		mu.Lock()
		seen = append(seen, TypesOf(batch.GetEvents()))
		mu.Unlock()
		return answer(ctx, TypesOf(batch.GetEvents()))
	})
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return append([]string{}, seen...)
	}
}

// Accept is a receiver that takes every batch.
func Accept(context.Context, string) error { return nil }

// Refuse is a receiver that fails.
func Refuse(context.Context, string) error { return errs.CapabilityError.Errorf("out of order") }

// TypesOf returns the types of events, with spaces between them and without [Control].
func TypesOf(events []*streamsv1.Event) string {
	var types []string
	for _, event := range events {
		types = append(types, strings.TrimPrefix(event.GetType(), Control))
	}
	return strings.Join(types, " ")
}

// OffsetsOf returns the offsets of events.
func OffsetsOf(events []*streamsv1.Event) (offsets []int64) {
	for _, event := range events {
		offsets = append(offsets, event.GetOffset())
	}
	return offsets
}

// RequireCode fails the test unless err has a code.
func RequireCode(t *testing.T, code errs.Code, err error) {
	t.Helper()
	require.True(t, errs.Is(err, code), "want %s, have %v", code, err)
}

// Keyed returns an event with an idempotency key.
func Keyed(key, payload string) *streamsv1.EventInput {
	return &streamsv1.EventInput{Type: "t", IdempotencyKey: key, Payload: payload}
}

// Sized returns an event whose payload has so many bytes.
func Sized(bytes int) *streamsv1.EventInput {
	return &streamsv1.EventInput{Type: "big", Payload: strconv.Quote(strings.Repeat("x", bytes-2))}
}

// Together makes the calls queue, in order, behind a commit that is being synced, so that they are one group.
func (f *Fixture) Together(calls ...func() error) []error {
	release := f.HoldNextCommit()
	outcomes := make([]error, len(calls))
	var running sync.WaitGroup
	running.Go(func() { _, _ = f.Try("/ahead", Inputs("t")...) })
	for i, call := range calls {
		synctest.Wait()
		running.Go(func() { outcomes[i] = call() })
	}
	synctest.Wait()
	release()
	running.Wait()
	return outcomes
}

// Appending returns a call that appends events.
func (f *Fixture) Appending(path string, events ...*streamsv1.EventInput) func() error {
	return func() error {
		_, err := f.Try(path, events...)
		return err
	}
}

// Deleting returns a call that deletes a tree of streams.
func (f *Fixture) Deleting(path string) func() error {
	return func() error {
		_, err := f.Journal.DeleteTree(f.Ctx, &streamsv1.DeleteTreeRequest{Namespace: Project, Path: path})
		return err
	}
}

// TrySchedule schedules a "tick" under the key "k". It takes the other fields of the request as JSON.
func (f *Fixture) TrySchedule(path, fields string) (*streamsv1.Schedule, error) {
	request := &streamsv1.ScheduleRequest{Namespace: Project, Path: path, Key: "k", Event: Inputs("tick")[0]}
	require.NoError(f.T, apijson.Unmarshal([]byte(fields), request))
	reply, err := f.Schedule(f.Ctx, request)
	return reply.GetSchedule(), err
}

// MustSchedule is TrySchedule, and fails the test on an error.
func (f *Fixture) MustSchedule(path, fields string) *streamsv1.Schedule {
	f.T.Helper()
	schedule, err := f.TrySchedule(path, fields)
	require.NoError(f.T, err)
	return schedule
}
