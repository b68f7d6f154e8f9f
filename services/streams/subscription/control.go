package subscription

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/access"
	"github.com/itx/itx/services/streams/journal"
)

const (
	defaultMaxAttempts = 10
	defaultBatchSize   = 100
)

// An API serves callers' requests about subscriptions. Each needs a grant that may read the stream.
type API struct{ Journal *journal.Journal }

func (a *API) open(ctx context.Context, path string) (*Set, error) {
	st, err := access.Open(ctx, a.Journal, path, access.Readable)
	if err != nil {
		return nil, err
	}
	return Of(st), nil
}

// Subscribe sets the subscription with the request's key. Setting the same one again changes nothing.
func (a *API) Subscribe(ctx context.Context, request *streamsv1.SubscribeRequest) (*streamsv1.SubscribeResponse, error) {
	s, err := a.open(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	next, err := s.newRecord(ctx, request)
	if err != nil {
		return nil, err
	}
	reply, config := &streamsv1.SubscribeResponse{}, next.GetSubscription()
	var replaced *streamsv1.SubscriptionRecord
	reply.Subscription, err = s.update(request.GetKey(), func(current *streamsv1.SubscriptionRecord) (_ *change, err error) {
		if current != nil {
			if err := cmp.Or(checkNotPlatform(current), checkChange(ctx, current)); err != nil {
				return nil, err
			}
			keepSecret(current, next)
			if sameSettings(current, next) {
				return handOver(current, next), nil
			}
		}
		if current == nil || proto.Size(next) > proto.Size(current) {
			if err := s.admit(ctx, next); err != nil {
				return nil, err
			}
		}
		if reply.SigningSecret, err = s.loader.receivers.MakeSecret(ctx, s.stream.Namespace, next); err != nil {
			return nil, err
		}
		replaced, config.Cursor = current, startOf(request, current, s.stream.Head())
		c := (&change{record: next, source: auth.Source(auth.From(ctx))}).note(noticeConfigured, &streamsv1.ControlNotice{
			Key: config.GetKey(), EventTypes: config.GetEventTypes(), Condition: config.GetCondition(),
			Receiver: redacted(config.GetReceiver()), Cursor: &config.Cursor,
		})
		if config.GetReceiver().GetStream() == s.stream.Path {
			c.halt(0, "the subscription feeds itself: its receiver is its own stream; subscribe again with another receiver")
			c.essential = false // It is still a new subscription, which a full project has no room for.
		}
		return c, nil
	})
	if err != nil {
		// After any other error the subscription may have been stored, and would need its secret.
		if reply.GetSigningSecret() != "" && (errs.Is(err, errs.LimitExceeded) || errors.Is(err, shard.ErrMoved)) {
			_ = s.loader.receivers.DropSecret(ctx, s.stream.Namespace, next, nil) // The refusal matters more.
		}
		return nil, err
	}
	return reply, s.loader.receivers.DropSecret(ctx, s.stream.Namespace, replaced, next)
}

// handOver returns the change that has a subscription go on as it is, and end with what another installer came through.
// It is nil if the installer is the same.
func handOver(current, next *streamsv1.SubscriptionRecord) *change {
	if proto.Equal(current.GetInstaller().GetGrant(), next.GetInstaller().GetGrant()) {
		return nil
	}
	current.Installer = next.GetInstaller()
	return &change{record: current, reinstalls: true}
}

// newRecord checks a request, and returns its record without a cursor.
func (s *Set) newRecord(ctx context.Context, request *streamsv1.SubscribeRequest) (*streamsv1.SubscriptionRecord, error) {
	if request.GetStart() != "" && request.AfterOffset != nil {
		return nil, errs.BadRequest.Errorf("give start or afterOffset, not both")
	}
	if err := s.loader.CheckCondition(request.GetCondition()); err != nil {
		return nil, err
	}
	installer := access.Installer(auth.From(ctx))
	to, err := s.loader.receivers.Check(ctx, installer, request.GetReceiver())
	return &streamsv1.SubscriptionRecord{Installer: installer, Epoch: ident.New(""), Subscription: &streamsv1.Subscription{
		Key: request.GetKey(), EventTypes: request.GetEventTypes(), Condition: request.GetCondition(), Receiver: to,
		MaxAttempts: cmp.Or(request.GetMaxAttempts(), defaultMaxAttempts), BatchSize: cmp.Or(request.GetBatchSize(), defaultBatchSize),
		SkipPoison: request.GetSkipPoison(), State: active,
	}}, err
}

// keepSecret gives next the signing secret that was made for current, if it can go on signing.
func keepSecret(current, next *streamsv1.SubscriptionRecord) {
	was, is := current.GetSubscription().GetReceiver(), next.GetSubscription().GetReceiver()
	if current.GetOwnsSecret() && is.GetSecret() == "" && proto.Equal(redacted(was), redacted(is)) && sameAccess(current, next) {
		is.Secret = was.GetSecret()
	}
	next.OwnsSecret = current.GetOwnsSecret() && is.GetSecret() == was.GetSecret()
}

// sameAccess reports whether two subscriptions run with the same access, whatever that came through.
func sameAccess(a, b *streamsv1.SubscriptionRecord) bool {
	x, y := a.GetInstaller(), b.GetInstaller()
	return x.GetOrigin().GetContext() == y.GetOrigin().GetContext() && access.Writer(x.GetGrant()).GetContext() == access.Writer(y.GetGrant()).GetContext()
}

// redacted returns a receiver as any reader of the stream may see it. A webhook's path may be a credential, and
// a script may hold one.
func redacted(to *streamsv1.Receiver) *streamsv1.Receiver {
	if u, err := url.Parse(to.GetWebhook()); err == nil && u.Host != "" {
		return &streamsv1.Receiver{Webhook: u.Scheme + "://" + u.Host}
	}
	if to.GetRun() != "" {
		return &streamsv1.Receiver{Run: "…"}
	}
	return to
}

func sameSettings(current, next *streamsv1.SubscriptionRecord) bool {
	settings := proto.CloneOf(current.GetSubscription())
	settings.State, settings.Cursor, settings.Attempts, settings.LastError = active, 0, 0, ""
	settings.Skipped, settings.SkippedInARow = 0, 0
	return proto.Equal(settings, next.GetSubscription()) && sameAccess(current, next)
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

func checkChange(ctx context.Context, record *streamsv1.SubscriptionRecord) error {
	return access.CheckChange(ctx, record.GetInstaller(), "subscription", record.GetSubscription().GetKey())
}

// checkNotPlatform returns an error if a subscription is the platform's own, which must miss no event.
func checkNotPlatform(record *streamsv1.SubscriptionRecord) error {
	if !isPlatform(record) {
		return nil
	}
	return errs.Forbidden.Errorf("the subscription %q is the platform's own, and cannot be removed, replaced or moved forward", record.GetSubscription().GetKey())
}

// A keyedRequest names one subscription.
type keyedRequest interface {
	GetPath() string
	GetKey() string
}

// control makes a caller's change to a subscription that exists.
func (a *API) control(ctx context.Context, request keyedRequest, decide func(*Set, *streamsv1.SubscriptionRecord) (*change, error)) error {
	s, err := a.open(ctx, request.GetPath())
	if err != nil {
		return err
	}
	_, err = s.update(request.GetKey(), func(current *streamsv1.SubscriptionRecord) (*change, error) {
		if current == nil {
			return nil, s.errNoSubscription(request.GetKey())
		}
		if err := checkChange(ctx, current); err != nil {
			return nil, err
		}
		c, err := decide(s, current)
		if c != nil {
			c.source = auth.Source(auth.From(ctx))
		}
		return c, err
	})
	return err
}

// Unsubscribe removes a subscription, and the signing secret that was made for it.
func (a *API) Unsubscribe(ctx context.Context, request *streamsv1.UnsubscribeRequest) (*streamsv1.UnsubscribeResponse, error) {
	return &streamsv1.UnsubscribeResponse{}, a.control(ctx, request, func(s *Set, current *streamsv1.SubscriptionRecord) (*change, error) {
		if err := checkNotPlatform(current); err != nil {
			return nil, err
		}
		return s.removal(ctx, current, "")
	})
}

// Resume restarts a subscription where it stopped. It also cuts short the wait before a retry.
func (a *API) Resume(ctx context.Context, request *streamsv1.ResumeRequest) (*streamsv1.ResumeResponse, error) {
	return &streamsv1.ResumeResponse{}, a.control(ctx, request, func(s *Set, current *streamsv1.SubscriptionRecord) (*change, error) {
		return s.restart(current, noticeResumed, current.GetSubscription().GetCursor())
	})
}

// Seek restarts a subscription after an offset.
func (a *API) Seek(ctx context.Context, request *streamsv1.SeekRequest) (*streamsv1.SeekResponse, error) {
	return &streamsv1.SeekResponse{}, a.control(ctx, request, func(s *Set, current *streamsv1.SubscriptionRecord) (*change, error) {
		offset, head := request.GetAfterOffset(), s.stream.Head()
		if offset > head {
			return nil, errs.BadRequest.Errorf("cannot seek past offset %d: the stream %q ends at %d", offset, s.stream.Path, head)
		}
		if err := checkNotPlatform(current); err != nil && offset > current.GetSubscription().GetCursor() {
			return nil, err
		}
		return s.restart(current, noticeSeeked, offset)
	})
}

// restart returns the change that starts a subscription afresh at a cursor.
func (s *Set) restart(record *streamsv1.SubscriptionRecord, eventType string, cursor int64) (*change, error) {
	config := record.GetSubscription()
	if config.GetReceiver().GetStream() == s.stream.Path {
		return nil, errs.Conflict.Errorf("%s", config.GetLastError())
	}
	record.Epoch = ident.New("")
	config.State, config.Attempts, config.LastError, config.Cursor = active, 0, "", cursor
	config.SkippedInARow = 0
	return (&change{record: record, restarts: true}).note(eventType, &streamsv1.ControlNotice{Key: config.GetKey(), Cursor: &cursor}), nil
}

// ListSubscriptions returns a stream's subscriptions by key. It redacts the receivers of those that the caller may not change.
func (a *API) ListSubscriptions(ctx context.Context, request *streamsv1.ListSubscriptionsRequest) (*streamsv1.ListSubscriptionsResponse, error) {
	s, err := a.open(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	if err := s.Prune(ctx); err != nil {
		return nil, err
	}
	var list []*streamsv1.Subscription
	s.mu.Lock()
	s.catchUp()
	for _, sub := range s.slots {
		if sub.record == nil {
			continue
		}
		status := s.status(sub)
		if checkChange(ctx, sub.record) != nil {
			status.Receiver = redacted(status.GetReceiver())
		}
		list = append(list, status)
	}
	s.mu.Unlock()
	slices.SortFunc(list, func(a, b *streamsv1.Subscription) int { return strings.Compare(a.GetKey(), b.GetKey()) })
	return &streamsv1.ListSubscriptionsResponse{Subscriptions: list}, s.stream.Tenure.Check()
}
