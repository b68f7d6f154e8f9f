package subscription

import (
	"context"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/services/streams/access"
)

// A subscription ends with the tokens, aliases and mounts that it came through. That is checked when it acts and when
// it is listed, so an idle one costs nothing.

// End removes a subscription for a reason, if ended accepts its installer.
func (s *Set) End(ctx context.Context, key, reason string, ended func(installer *itxv1.Envelope) bool) error {
	_, err := s.update(key, func(current *streamsv1.SubscriptionRecord) (*change, error) {
		if current == nil || !ended(current.GetInstaller()) {
			return nil, nil
		}
		return s.removal(ctx, current, reason)
	})
	return err
}

// removal returns the change that removes a subscription, and deletes the signing secret that was made for it.
func (s *Set) removal(ctx context.Context, record *streamsv1.SubscriptionRecord, reason string) (*change, error) {
	c := (&change{essential: true}).note(noticeRemoved, &streamsv1.ControlNotice{Key: record.GetSubscription().GetKey(), Reason: reason})
	return c, s.loader.receivers.DropSecret(ctx, s.stream.Namespace, record, nil)
}

// endIfRevoked removes a subscription if something that it came through has ended, and reports whether it has.
func (s *Set) endIfRevoked(ctx context.Context, record *streamsv1.SubscriptionRecord) (bool, error) {
	installer := record.GetInstaller()
	reason, err := s.loader.receivers.Guards.Ended(ctx, installer)
	if reason == "" {
		return false, err
	}
	// Removing it interrupts its delivery, whose context this may be.
	return true, s.End(context.WithoutCancel(ctx), record.GetSubscription().GetKey(), reason, func(now *itxv1.Envelope) bool { return proto.Equal(now, installer) })
}

// Prune removes the subscriptions that have ended.
func (s *Set) Prune(ctx context.Context) error {
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(64)
	for _, record := range s.records() {
		if access.MayEnd(record.GetInstaller().GetGrant()) {
			checks.Go(func() error {
				_, err := s.endIfRevoked(ctx, record)
				return err
			})
		}
	}
	return checks.Wait()
}
