package client

import (
	"context"
	"time"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wait"
)

type (
	// A Receiver is where a subscription's events go: set one of Capability, Stream, Webhook, Pull, Run and Agent.
	Receiver = streamsv1.Receiver
	// SubscriptionInfo is a subscription and how far it has come.
	SubscriptionInfo = streamsv1.Subscription
	// Subscribed has the Subscription that was set, and the SigningSecret of a new webhook.
	Subscribed = streamsv1.SubscribeResponse
)

// A Subscription delivers a stream's events in order, at least once.
type Subscription struct {
	Key      string
	Receiver *Receiver
	// Types selects by exact type, or by a prefix that ends in "*".
	Types []string
	// Condition is a CEL expression over `event`, `payload` and `metadata` that selects events.
	Condition string
	// After is the offset to start after: new(int64(0)) is the beginning. Without it, a new subscription
	// starts now and a changed one keeps its cursor.
	After *int64
	// BatchSize is the most events in a batch. The default is 100.
	BatchSize int
	// MaxAttempts is how often a batch is tried before the subscription halts. The default is 10.
	MaxAttempts int
	// SkipPoison skips an event that keeps failing by itself. The subscription halts after five in a row.
	SkipPoison bool
}

// Subscribe sets the subscription with its key. Setting the same one again changes nothing.
func (s *Stream) Subscribe(ctx context.Context, sub Subscription) (*Subscribed, error) {
	return callStream(ctx, s, once, s.client.streams.Subscribe, &streamsv1.SubscribeRequest{
		Key: sub.Key, Receiver: sub.Receiver, EventTypes: sub.Types, Condition: sub.Condition,
		AfterOffset: sub.After, BatchSize: count(sub.BatchSize), MaxAttempts: count(sub.MaxAttempts), SkipPoison: sub.SkipPoison,
	})
}

// Unsubscribe removes a subscription.
func (s *Stream) Unsubscribe(ctx context.Context, key string) error {
	_, err := callStream(ctx, s, once, s.client.streams.Unsubscribe, &streamsv1.UnsubscribeRequest{Key: key})
	return err
}

// Subscriptions returns the stream's subscriptions by key.
func (s *Stream) Subscriptions(ctx context.Context) ([]*SubscriptionInfo, error) {
	reply, err := callStream(ctx, s, repeat, s.client.streams.ListSubscriptions, &streamsv1.ListSubscriptionsRequest{})
	return reply.GetSubscriptions(), err
}

// Resume restarts a halted subscription where it stopped.
func (s *Stream) Resume(ctx context.Context, key string) error {
	_, err := callStream(ctx, s, once, s.client.streams.Resume, &streamsv1.ResumeRequest{Key: key})
	return err
}

// Seek moves a subscription's cursor, and restarts it if it was halted.
func (s *Stream) Seek(ctx context.Context, key string, after int64) error {
	_, err := callStream(ctx, s, once, s.client.streams.Seek, &streamsv1.SeekRequest{Key: key, AfterOffset: &after})
	return err
}

// A Batch is the next events of a pull subscription.
type Batch struct {
	Events []Event
	// Receipt is what [Stream.Ack] takes.
	Receipt string
}

// Pull returns the next batch of a pull subscription, again and again until it is acknowledged. It waits up
// to maxWait for one, and otherwise returns no events.
func (s *Stream) Pull(ctx context.Context, key string, maxWait time.Duration) (Batch, error) {
	reply, err := callStream(ctx, s, repeat, s.client.streams.Pull, &streamsv1.PullRequest{Key: key, WaitMs: millis(maxWait)})
	return Batch{eventsOf(reply.GetEvents()), reply.GetReceipt()}, err
}

// Ack moves a pull subscription's cursor past a batch. A receipt from before a seek is a [Conflict].
func (s *Stream) Ack(ctx context.Context, key, receipt string) error {
	_, err := callStream(ctx, s, repeat, s.client.streams.Ack, &streamsv1.AckRequest{Key: key, Receipt: receipt})
	return err
}

// Consume pulls each batch of a pull subscription, and acknowledges it when handle returns nil. It carries on
// after a seek and while the server is away, and returns any other error. A batch may come more than once.
func (s *Stream) Consume(ctx context.Context, key string, handle func(context.Context, []Event) error) error {
	ctx, stop := wait.Either(ctx, s.client.ctx)
	defer stop()
	for {
		batch, err := s.Pull(ctx, key, 30*time.Second)
		if len(batch.Events) > 0 {
			if err := handle(ctx, batch.Events); err != nil {
				return err
			}
			err = s.Ack(ctx, key, batch.Receipt)
		}
		if code := CodeOf(err); err != nil && (ctx.Err() != nil || code != Unavailable && code != Conflict) {
			return err
		}
	}
}
