package streams_test

import (
	"context"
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
	"github.com/itx/itx/services/streams/streamstest"
)

const (
	project = "prj_test"
	control = "events.iterate.com/stream/"
)

// A fixture is a node and a member of its project.
type fixture struct {
	*streamstest.Node
	t   *testing.T
	ctx context.Context
}

// inBubble runs a test on a fake clock. It fails if a goroutine outlives the service.
func inBubble(t *testing.T, test func(t *testing.T, f *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		member := &itxv1.Envelope{Grant: &itxv1.Grant{Kind: auth.Member, Projects: []string{project}, TokenId: "tok_test"}}
		f := &fixture{streamstest.Start(t), t, auth.With(t.Context(), member)}
		synctest.Wait()
		test(t, f)
	})
}

// pass moves the clock on, and lets all that is then due happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func inputs(types ...string) (events []*streamsv1.EventInput) {
	for _, eventType := range types {
		events = append(events, &streamsv1.EventInput{Type: eventType})
	}
	return events
}

func (f *fixture) try(path string, events ...*streamsv1.EventInput) ([]*streamsv1.Event, error) {
	reply, err := f.Append(f.ctx, &streamsv1.AppendRequest{Namespace: project, Path: path, Events: events})
	return reply.GetEvents(), err
}

func (f *fixture) put(path string, events ...*streamsv1.EventInput) []*streamsv1.Event {
	f.t.Helper()
	appended, err := f.try(path, events...)
	require.NoError(f.t, err)
	return appended
}

// add appends an event of each type, and waits for what follows from that at once.
func (f *fixture) add(path string, types ...string) []*streamsv1.Event {
	f.t.Helper()
	defer synctest.Wait()
	return f.put(path, inputs(types...)...)
}

func (f *fixture) read(path string, types ...string) []*streamsv1.Event {
	f.t.Helper()
	reply, err := f.Read(f.ctx, &streamsv1.ReadRequest{Namespace: project, Path: path, EventTypes: types, Limit: 10_000})
	require.NoError(f.t, err)
	return reply.GetEvents()
}

// subscribe takes the fields of the request as JSON.
func (f *fixture) subscribe(path, fields string) {
	f.t.Helper()
	request := &streamsv1.SubscribeRequest{Namespace: project, Path: path, Key: "k"}
	require.NoError(f.t, apijson.Unmarshal([]byte(fields), request))
	_, err := f.Subscribe(f.ctx, request)
	require.NoError(f.t, err)
	synctest.Wait()
}

func (f *fixture) subscription(path string) *streamsv1.Subscription {
	f.t.Helper()
	reply, err := f.ListSubscriptions(f.ctx, &streamsv1.ListSubscriptionsRequest{Namespace: project, Path: path})
	require.NoError(f.t, err)
	require.NotEmpty(f.t, reply.GetSubscriptions())
	return reply.GetSubscriptions()[0]
}

// storedKeys returns every key of the store.
func (f *fixture) storedKeys() (keys []string) {
	require.NoError(f.t, f.Store.Scan(f.ctx, store.Range{End: []byte{0xff}}, func(key, _ []byte) bool {
		keys = append(keys, string(key))
		return true
	}))
	return keys
}

// holdNextCommit keeps the next commit from reaching the store until the function is called.
func (f *fixture) holdNextCommit() (release func()) {
	released := make(chan struct{})
	f.Store.AroundNextCommit(func(commit func() error) error {
		<-released
		return commit()
	})
	return func() { close(released) }
}

// receive answers every capability with answer. The function that it returns lists the batches so far,
// each as its events' types.
func (f *fixture) receive(answer func(ctx context.Context, batch string) error) (batches func() []string) {
	var mu sync.Mutex
	var seen []string
	f.OnInvoke(func(ctx context.Context, call *registryv1.InvokeRequest) error {
		var batch streamsv1.AppendResponse
		if err := apijson.Unmarshal([]byte(call.GetArgs()[1:len(call.GetArgs())-1]), &batch); err != nil {
			return err
		}
		mu.Lock()
		seen = append(seen, typesOf(batch.GetEvents()))
		mu.Unlock()
		return answer(ctx, typesOf(batch.GetEvents()))
	})
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return append([]string{}, seen...)
	}
}

func accept(context.Context, string) error { return nil }

func refuse(context.Context, string) error { return errs.CapabilityError.Errorf("out of order") }

func typesOf(events []*streamsv1.Event) string {
	var types []string
	for _, event := range events {
		types = append(types, strings.TrimPrefix(event.GetType(), control))
	}
	return strings.Join(types, " ")
}

func offsetsOf(events []*streamsv1.Event) (offsets []int64) {
	for _, event := range events {
		offsets = append(offsets, event.GetOffset())
	}
	return offsets
}

func requireCode(t *testing.T, code errs.Code, err error) {
	t.Helper()
	require.True(t, errs.Is(err, code), "want %s, have %v", code, err)
}
