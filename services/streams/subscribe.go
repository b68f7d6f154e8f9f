package streams

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	defaultMaxAttempts = 10
	defaultBatchSize   = 100
)

// Subscribe implements [streamsv1.StreamsServiceServer].
func (s *Service) Subscribe(ctx context.Context, request *streamsv1.SubscribeRequest) (*streamsv1.SubscribeResponse, error) {
	st, err := s.openReadable(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	next, err := s.newSubscription(ctx, request)
	if err != nil {
		return nil, err
	}
	reply, config := &streamsv1.SubscribeResponse{}, next.GetSubscription()
	var replaced *streamsv1.SubscriptionRecord
	reply.Subscription, err = s.update(st, request.GetKey(), func(current *streamsv1.SubscriptionRecord) (*change, error) {
		if current != nil {
			if err := cmp.Or(checkNotPlatform(current), checkOverrules(ctx, current.GetInstaller(), "subscription", request.GetKey())); err != nil {
				return nil, err
			}
			keepSigningSecret(current, next)
			if sameSettings(current, next) {
				return nil, nil //nolint:nilnil // Nothing is to change.
			}
		}
		if reply.SigningSecret, err = s.makeSigningSecret(ctx, st, next); err != nil {
			return nil, err
		}
		replaced, config.Cursor = current, startOf(request, current, st.headOffset())
		c := (&change{record: next, source: auth.Source(auth.From(ctx))}).note(subscriptionConfigured, &streamsv1.ControlNotice{
			Key: config.GetKey(), EventTypes: config.GetEventTypes(), Condition: config.GetCondition(),
			Receiver: shown(config.GetReceiver()), Cursor: &config.Cursor,
		})
		if config.GetReceiver().GetStream() == st.path {
			c.halt(0, "the subscription feeds itself: its receiver is its own stream; subscribe again with another receiver")
		}
		return c, nil
	})
	if err != nil {
		return nil, err
	}
	return reply, s.dropSigningSecret(ctx, st, replaced, next)
}

// newSubscription checks a request, and returns its record without a cursor.
func (s *Service) newSubscription(ctx context.Context, request *streamsv1.SubscribeRequest) (*streamsv1.SubscriptionRecord, error) {
	if request.GetStart() != "" && request.AfterOffset != nil {
		return nil, errs.BadRequest.Errorf("give start or afterOffset, not both")
	}
	if request.GetCondition() != "" {
		if _, err := s.conditions.Compile(request.GetCondition()); err != nil {
			return nil, err
		}
	}
	installer := installerOf(auth.Author(auth.From(ctx)))
	receiver, err := s.checkReceiver(ctx, installer, request.GetReceiver())
	return &streamsv1.SubscriptionRecord{Installer: installer, Epoch: ident.New(""), Subscription: &streamsv1.Subscription{
		Key: request.GetKey(), EventTypes: request.GetEventTypes(), Condition: request.GetCondition(), Receiver: receiver,
		MaxAttempts: cmp.Or(request.GetMaxAttempts(), defaultMaxAttempts), BatchSize: cmp.Or(request.GetBatchSize(), defaultBatchSize),
		SkipPoison: request.GetSkipPoison(), State: active,
	}}, err
}

func sameSettings(current, next *streamsv1.SubscriptionRecord) bool {
	settings := proto.CloneOf(current.GetSubscription())
	settings.State, settings.Cursor, settings.Attempts, settings.LastError = active, 0, 0, ""
	return proto.Equal(settings, next.GetSubscription()) && proto.Equal(current.GetInstaller(), next.GetInstaller())
}

func startOf(request *streamsv1.SubscribeRequest, current *streamsv1.SubscriptionRecord, head int64) int64 {
	switch {
	case request.AfterOffset != nil:
		return request.GetAfterOffset()
	case request.GetStart() == "beginning":
		return 0
	case request.GetStart() == "" && current != nil:
		return current.GetSubscription().GetCursor()
	}
	return head
}

// halt makes the change one that halts its subscription.
func (c *change) halt(attempts int32, reason string) *change {
	config := c.record.GetSubscription()
	config.State, config.Attempts, config.LastError = halted, attempts, reason
	return c.note(subscriptionHalted, &streamsv1.ControlNotice{Key: config.GetKey(), Cursor: &config.Cursor, Reason: reason})
}

type keyedRequest interface {
	GetPath() string
	GetKey() string
}

func noSubscription(st *stream, key string) error {
	return errs.NotFound.Errorf("the stream %q has no subscription %q; subscriptions() lists those that it has", st.path, key)
}

// control makes a caller's change to a subscription that exists.
func (s *Service) control(ctx context.Context, request keyedRequest, decide func(*stream, *streamsv1.SubscriptionRecord) (*change, error)) error {
	st, err := s.openReadable(ctx, request.GetPath())
	if err != nil {
		return err
	}
	_, err = s.update(st, request.GetKey(), func(current *streamsv1.SubscriptionRecord) (*change, error) {
		if current == nil {
			return nil, noSubscription(st, request.GetKey())
		}
		if err := checkOverrules(ctx, current.GetInstaller(), "subscription", request.GetKey()); err != nil {
			return nil, err
		}
		c, err := decide(st, current)
		if c != nil {
			c.source = auth.Source(auth.From(ctx))
		}
		return c, err
	})
	return err
}

// Unsubscribe implements [streamsv1.StreamsServiceServer].
func (s *Service) Unsubscribe(ctx context.Context, request *streamsv1.UnsubscribeRequest) (*streamsv1.UnsubscribeResponse, error) {
	return &streamsv1.UnsubscribeResponse{}, s.control(ctx, request, func(st *stream, current *streamsv1.SubscriptionRecord) (*change, error) {
		if err := checkNotPlatform(current); err != nil {
			return nil, err
		}
		return new(change).note(subscriptionRemoved, &streamsv1.ControlNotice{Key: request.GetKey()}), s.dropSigningSecret(ctx, st, current, nil)
	})
}

// Resume implements [streamsv1.StreamsServiceServer]. It also cuts short the wait before a retry.
func (s *Service) Resume(ctx context.Context, request *streamsv1.ResumeRequest) (*streamsv1.ResumeResponse, error) {
	return &streamsv1.ResumeResponse{}, s.control(ctx, request, func(st *stream, current *streamsv1.SubscriptionRecord) (*change, error) {
		return st.restart(current, subscriptionResumed, current.GetSubscription().GetCursor())
	})
}

// Seek implements [streamsv1.StreamsServiceServer].
func (s *Service) Seek(ctx context.Context, request *streamsv1.SeekRequest) (*streamsv1.SeekResponse, error) {
	return &streamsv1.SeekResponse{}, s.control(ctx, request, func(st *stream, current *streamsv1.SubscriptionRecord) (*change, error) {
		if head := st.headOffset(); request.GetAfterOffset() > head {
			return nil, errs.BadRequest.Errorf("cannot seek past offset %d: the stream %q ends at %d", request.GetAfterOffset(), st.path, head)
		}
		if err := checkNotPlatform(current); err != nil && request.GetAfterOffset() > current.GetSubscription().GetCursor() {
			return nil, err
		}
		return st.restart(current, subscriptionSeeked, request.GetAfterOffset())
	})
}

// restart returns the change that starts a subscription afresh at a cursor.
func (st *stream) restart(record *streamsv1.SubscriptionRecord, eventType string, cursor int64) (*change, error) {
	config := record.GetSubscription()
	if config.GetReceiver().GetStream() == st.path {
		return nil, errs.Conflict.Errorf("%s", config.GetLastError())
	}
	record.Epoch = ident.New("")
	config.State, config.Attempts, config.LastError, config.Cursor = active, 0, "", cursor
	return (&change{record: record}).note(eventType, &streamsv1.ControlNotice{Key: config.GetKey(), Cursor: &cursor}), nil
}

// ListSubscriptions implements [streamsv1.StreamsServiceServer].
func (s *Service) ListSubscriptions(ctx context.Context, request *streamsv1.ListSubscriptionsRequest) (*streamsv1.ListSubscriptionsResponse, error) {
	st, err := s.openReadable(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	var list []*streamsv1.Subscription
	st.mu.Lock()
	for _, sub := range st.subs {
		if sub.record == nil {
			continue
		}
		status := st.status(sub)
		if checkOverrules(ctx, sub.record.GetInstaller(), "subscription", sub.key) != nil {
			status.Receiver = shown(status.GetReceiver())
		}
		list = append(list, status)
	}
	st.mu.Unlock()
	slices.SortFunc(list, func(a, b *streamsv1.Subscription) int { return strings.Compare(a.GetKey(), b.GetKey()) })
	return &streamsv1.ListSubscriptionsResponse{Subscriptions: list}, st.tenure.Check()
}
