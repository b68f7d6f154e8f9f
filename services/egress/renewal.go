package egress

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/outbound"
)

const (
	// renewalLease is how long the replica that began a refresh has to store what came of it.
	renewalLease = tokenTimeout + 5*time.Second
	// restAfterFailure spares a token endpoint, and the secret's stream, a failure for each request.
	restAfterFailure = 5 * time.Second
)

// A renewal is one attempt to replace an access token. All who need it wait for the same one.
type renewal struct {
	from  *secret
	done  chan struct{}
	err   error
	ended time.Time
}

// needsToken reports whether an OAuth secret has no access token that is worth sending.
func (s *secret) needsToken() bool {
	renewAt := s.material.GetRenewAt()
	return s.material.GetAccessToken() == "" || renewAt != nil && time.Now().After(renewAt.AsTime())
}

// replaces reports whether s, which may be nil, is no longer the version that an earlier one was.
func (s *secret) replaces(earlier *secret) bool {
	return s == nil || s.record.GetRevision() != earlier.record.GetRevision() || !proto.Equal(s.material, earlier.material)
}

// renew returns once the secret of which stale is a version has been refreshed, set or deleted.
func (s *Service) renew(ctx context.Context, route *outbound.Route, stale *secret) error {
	sl := stale.slot
	for !sl.current.Load().replaces(stale) {
		r := sl.renewal.Load()
		if !r.answersFor(stale) {
			last := r
			r = &renewal{from: stale, done: make(chan struct{})}
			if !sl.renewal.CompareAndSwap(last, r) {
				continue
			}
			// A caller that gives up must not leave a rotated token unsaved.
			s.renewals.Go(func() {
				r.err = s.runRenewal(s.life, route, stale)
				r.ended = time.Now()
				close(r.done)
			})
		}
		select {
		case <-r.done:
			if !sl.current.Load().replaces(stale) { // A server may give the same token again.
				return cmp.Or(r.err, sl.project.tenure.Check())
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// answersFor reports whether r, which may be nil, is under way for a secret or has just failed.
func (r *renewal) answersFor(stale *secret) bool {
	if r == nil || stale.replaces(r.from) {
		return false
	}
	select {
	case <-r.done:
		return errs.ReasonOf(r.err) == reasonRefresh && time.Since(r.ended) < restAfterFailure
	default:
		return true
	}
}

func (s *Service) runRenewal(ctx context.Context, route *outbound.Route, stale *secret) error {
	p := stale.slot.project
	claimed, err := s.claimRenewal(ctx, stale)
	if claimed == nil {
		return err
	}
	finish := &egressv1.FinishRenewalRequest{Namespace: p.id, Record: proto.CloneOf(claimed.record)}
	material, failure := s.refresh(ctx, route, claimed)
	if failure == nil {
		failure = s.keys.Seal(p.id, finish.Record, material)
	}
	if failure != nil {
		finish.Error = failure.Error()
		failure = errs.Forbidden.Errorf("the secret %s could not be refreshed: %v", stale.info().GetPath(), failure).Because(reasonRefresh)
	}
	// The old refresh token may be spent, so the new one is offered for as long as the store is away.
	for {
		_, err = s.vault.FinishRenewal(ctx, finish)
		if failure != nil || !errs.Is(err, errs.Unavailable) && !errs.Is(err, errs.Timeout) || wait.For(ctx, time.Second) != nil {
			return cmp.Or(failure, err)
		}
	}
}

// claimRenewal records that this replica is refreshing a secret, once no other is. It returns nil if the
// secret has a later version by then.
func (s *Service) claimRenewal(ctx context.Context, stale *secret) (*secret, error) {
	for {
		mine := false
		current, err := s.update(ctx, stale.slot.project, stale.path(), func(current *secret) (*change, error) {
			if mine = !current.replaces(stale) && time.Now().After(current.record.GetRenewingUntil().AsTime()); !mine {
				return nil, nil
			}
			claim := &change{record: proto.CloneOf(current.record)}
			claim.record.RenewingUntil = timestamppb.New(time.Now().Add(renewalLease))
			return claim, nil
		})
		if err != nil || current.replaces(stale) {
			return nil, err
		}
		if mine {
			return current, nil
		}
		if err := wait.For(ctx, 200*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func (s *Service) refresh(ctx context.Context, route *outbound.Route, current *secret) (*egressv1.Material, error) {
	p, refresh, password := current.slot.project, current.info().GetRefresh(), new(text)
	if path := refresh.GetClientSecret(); path != "" {
		client, err := s.secret(ctx, p, path)
		if err == nil {
			password, err = clientPassword(client, refresh)
		}
		if err != nil {
			return nil, errs.From(err)
		}
		s.usage.add(p.id, path, uses{1, time.Now()})
	}
	return askForTokens(ctx, route.Pooled, current, password)
}

func (v vault) FinishRenewal(ctx context.Context, request *egressv1.FinishRenewalRequest) (*egressv1.FinishRenewalResponse, error) {
	p, err := v.s.project(ctx, request.GetNamespace())
	if err != nil {
		return nil, err
	}
	renewed := request.GetRecord()
	_, err = v.s.update(ctx, p, renewed.GetSecret().GetAbsolutePath(), func(current *secret) (*change, error) {
		if current == nil || current.record.GetRevision() != renewed.GetRevision() || current.record.GetRenewingUntil() == nil {
			return nil, nil
		}
		notice := &egressv1.SecretNotice{Path: renewed.GetSecret().GetPath(), Error: request.GetError()}
		c := &change{record: proto.CloneOf(renewed), event: processor.Event(secretRefreshed, notice), essential: true}
		if request.GetError() != "" {
			if !proto.Equal(current.record.GetRenewingUntil(), renewed.GetRenewingUntil()) {
				return nil, nil // Another replica is trying by now.
			}
			c = &change{record: proto.CloneOf(current.record), event: processor.Event(secretRefreshFailed, notice)}
		}
		c.record.RenewingUntil = nil
		return c, nil
	})
	return &egressv1.FinishRenewalResponse{}, err
}
