package e2e

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/client"
)

// streamURL returns the REST route of one of the project's streams.
func (p *Project) streamURL(path string) string { return "/v1/streams/" + p.ID + path }

// delivered is what a capability or a webhook is given.
type delivered struct {
	Events []client.Event `json:"events"`
}

// controlType starts the types of the events about subscriptions and schedules.
const controlType = "events.iterate.com/stream/"

// appendTypes appends a batch with an event of each type.
func appendTypes(t *testing.T, stream *client.Stream, types ...string) []client.Event {
	t.Helper()
	var inputs []client.EventInput
	for _, eventType := range types {
		inputs = append(inputs, client.EventInput{Type: eventType})
	}
	events, err := stream.Append(bounded(t), inputs...)
	require.NoError(t, err)
	return events
}

func typesOf(events []client.Event) (types []string) {
	for _, e := range events {
		types = append(types, e.Type)
	}
	return types
}

// eventsIn returns the events of some types that a stream has now.
func eventsIn(t *testing.T, stream *client.Stream, types ...string) []client.Event {
	t.Helper()
	events, err := client.Collect(stream.Events(bounded(t), client.Selector{Types: types}))
	require.NoError(t, err)
	return events
}

// firstOfType waits for a stream to have an event of a type.
func firstOfType(t *testing.T, stream *client.Stream, eventType string) client.Event {
	t.Helper()
	event, err := stream.WaitFor(bounded(t), client.Selector{Types: []string{eventType}})
	require.NoError(t, err)
	return event
}

func subscribeTo(t *testing.T, stream *client.Stream, subscription client.Subscription) *client.Subscribed {
	t.Helper()
	subscribed, err := stream.Subscribe(bounded(t), subscription)
	require.NoError(t, err)
	return subscribed
}

// awaitSubscription waits until a subscription is in a state. "idle" is active with no lag.
func awaitSubscription(t *testing.T, stream *client.Stream, key, state string) (found *client.SubscriptionInfo) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		all, err := stream.Subscriptions(t.Context())
		require.NoError(c, err)
		i := slices.IndexFunc(all, func(s *client.SubscriptionInfo) bool { return s.GetKey() == key })
		require.GreaterOrEqual(c, i, 0)
		found = all[i]
		if state != "idle" || found.GetState() != "active" || found.GetLag() != 0 {
			assert.Equal(c, state, found.GetState(), "%v", found)
		}
	})
	return found
}

// provideInbox provides a receiver, and returns the events that it gets. If judge is set, its error fails a batch.
func provideInbox(t *testing.T, h client.Handle, name string, judge func(context.Context, []client.Event) error) <-chan client.Event {
	t.Helper()
	inbox := make(chan client.Event, 1000)
	_, err := h.Provide(bounded(t), name, func(ctx context.Context, batch delivered) error {
		if judge != nil {
			if err := judge(ctx, batch.Events); err != nil {
				return err
			}
		}
		for _, e := range batch.Events {
			inbox <- e
		}
		return nil
	})
	require.NoError(t, err)
	return inbox
}

func toCapability(path ...string) *client.Receiver { return &client.Receiver{Capability: path} }

// requireNext requires that the next events have these types.
func requireNext(t *testing.T, inbox <-chan client.Event, types ...string) {
	t.Helper()
	for _, eventType := range types {
		require.Equal(t, eventType, receive(t, inbox).Type)
	}
}
