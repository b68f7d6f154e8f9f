package client

import (
	"context"
	"time"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wait"
)

type (
	// A Receiver is where a subscription's events go: set one of Capability, Stream, Webhook and Pull.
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
	// SkipPoison skips an event that keeps failing by itself, and does not halt.
	SkipPoison bool
}

// callStream resolves the stream's place, and sends a request for it with [once] or [repeat].
func callStream[Request, Reply any](
	ctx context.Context, s *Stream, send func(context.Context, unary[Request, Reply], Request) (Reply, error),
	method unary[Request, Reply], request func(at place) Request,
) (reply Reply, err error) {
	at, err := s.locate(ctx)
	if err != nil {
		return reply, err
	}
	return send(ctx, method, request(at))
}

// Subscribe sets the subscription with its key. Setting the same one again changes nothing.
func (s *Stream) Subscribe(ctx context.Context, sub Subscription) (*Subscribed, error) {
	return callStream(ctx, s, once, s.client.streams.Subscribe, func(at place) *streamsv1.SubscribeRequest {
		return &streamsv1.SubscribeRequest{
			Namespace: at.namespace, Path: at.path, Key: sub.Key, Receiver: sub.Receiver, EventTypes: sub.Types, Condition: sub.Condition,
			AfterOffset: sub.After, BatchSize: count(sub.BatchSize), MaxAttempts: count(sub.MaxAttempts), SkipPoison: sub.SkipPoison,
		}
	})
}

// Unsubscribe removes a subscription.
func (s *Stream) Unsubscribe(ctx context.Context, key string) error {
	_, err := callStream(ctx, s, once, s.client.streams.Unsubscribe, func(at place) *streamsv1.UnsubscribeRequest {
		return &streamsv1.UnsubscribeRequest{Namespace: at.namespace, Path: at.path, Key: key}
	})
	return err
}

// Subscriptions returns the stream's subscriptions by key.
func (s *Stream) Subscriptions(ctx context.Context) ([]*SubscriptionInfo, error) {
	reply, err := callStream(ctx, s, repeat, s.client.streams.ListSubscriptions, func(at place) *streamsv1.ListSubscriptionsRequest {
		return &streamsv1.ListSubscriptionsRequest{Namespace: at.namespace, Path: at.path}
	})
	return reply.GetSubscriptions(), err
}

// Resume restarts a halted subscription where it stopped.
func (s *Stream) Resume(ctx context.Context, key string) error {
	_, err := callStream(ctx, s, once, s.client.streams.Resume, func(at place) *streamsv1.ResumeRequest {
		return &streamsv1.ResumeRequest{Namespace: at.namespace, Path: at.path, Key: key}
	})
	return err
}

// Seek moves a subscription's cursor, and restarts it if it was halted.
func (s *Stream) Seek(ctx context.Context, key string, after int64) error {
	_, err := callStream(ctx, s, once, s.client.streams.Seek, func(at place) *streamsv1.SeekRequest {
		return &streamsv1.SeekRequest{Namespace: at.namespace, Path: at.path, Key: key, AfterOffset: &after}
	})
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
	reply, err := callStream(ctx, s, repeat, s.client.streams.Pull, func(at place) *streamsv1.PullRequest {
		return &streamsv1.PullRequest{Namespace: at.namespace, Path: at.path, Key: key, WaitMs: millis(maxWait)}
	})
	return Batch{eventsOf(reply.GetEvents()), reply.GetReceipt()}, err
}

// Ack moves a pull subscription's cursor past a batch. A receipt from before a seek is a [Conflict].
func (s *Stream) Ack(ctx context.Context, key, receipt string) error {
	_, err := callStream(ctx, s, repeat, s.client.streams.Ack, func(at place) *streamsv1.AckRequest {
		return &streamsv1.AckRequest{Namespace: at.namespace, Path: at.path, Key: key, Receipt: receipt}
	})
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
