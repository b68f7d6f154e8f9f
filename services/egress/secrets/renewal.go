package secrets

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	// renewalLease is how long the replica that began a renewal has to store its result. No other tries meanwhile.
	renewalLease = tokenTimeout + 5*time.Second
	// retryRenewalAfter is how long a failure is reused, so that each request does not hit the token endpoint again.
	retryRenewalAfter = 5 * time.Second
)

// A renewal is one attempt to replace an access token. All who need it wait for the same one.
type renewal struct {
	from  *Secret
	done  chan struct{}
	err   error
	ended time.Time
}

// LacksToken reports whether an OAuth secret has no access token at all.
func (s *Secret) LacksToken() bool { return s.material.GetAccessToken() == "" }

// NeedsToken reports whether an OAuth secret's access token is missing or about to expire.
func (s *Secret) NeedsToken() bool {
	renewAt := s.material.GetRenewAt()
	return s.LacksToken() || renewAt != nil && time.Now().After(renewAt.AsTime())
}

// supersedes reports whether the secret was refreshed, set or deleted (s is nil) since an earlier version.
func (s *Secret) supersedes(earlier *Secret) bool {
	return s == nil || s.record.GetRevision() != earlier.record.GetRevision() || !proto.Equal(s.material, earlier.material)
}

// Renew replaces the access token of s, through transport. It returns once the secret has a later version,
// which the caller must resolve again. Concurrent callers, at any replica, share one request for a token.
func (s *Secret) Renew(ctx context.Context, transport http.RoundTripper) error {
	sl, p := s.slot, s.slot.project
	for !sl.current.Load().supersedes(s) {
		r := sl.renewal.Load()
		if !r.covers(s) {
			last := r
			r = &renewal{from: s, done: make(chan struct{})}
			if !sl.renewal.CompareAndSwap(last, r) {
				continue
			}
			// A caller that gives up must not leave a rotated token unsaved.
			p.store.renewals.Go(func() {
				r.err = p.runRenewal(p.store.life, transport, s)
				r.ended = time.Now()
				close(r.done)
			})
		}
		select {
		case <-r.done:
			if !sl.current.Load().supersedes(s) { // It failed, or the server gave the same token again.
				return cmp.Or(r.err, p.tenure.Check())
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// covers reports whether r, which may be nil, is renewing this version of a secret or has just failed to.
func (r *renewal) covers(stale *Secret) bool {
	if r == nil || stale.supersedes(r.from) {
		return false
	}
	select {
	case <-r.done:
		return errs.ReasonOf(r.err) == refreshFailed && time.Since(r.ended) < retryRenewalAfter
	default:
		return true
	}
}

func (p *Project) runRenewal(ctx context.Context, transport http.RoundTripper, stale *Secret) error {
	claimed, err := p.claimRenewal(ctx, stale)
	if claimed == nil {
		return err
	}
	finish := &egressv1.FinishRenewalRequest{Namespace: p.id, Record: proto.CloneOf(claimed.record)}
	material, failure := p.refresh(ctx, transport, claimed)
	if failure == nil {
		failure = p.store.keys.Seal(p.id, finish.Record, material)
	}
	if failure != nil {
		finish.Error = failure.Error()
		failure = errs.Forbidden.Errorf("the secret %s could not be refreshed: %v", stale.Info().GetPath(), failure).Because(refreshFailed)
	}
	// The old refresh token may be spent, so saving the new one is retried until the store is back.
	for {
		_, err = p.store.holders.FinishRenewal(ctx, finish)
		if failure != nil || !errs.Is(err, errs.Unavailable) && !errs.Is(err, errs.Timeout) || wait.For(ctx, time.Second) != nil {
			return cmp.Or(failure, err)
		}
	}
}

// claimRenewal records that this replica is refreshing a secret, once no other is. It returns nil if the
// secret has a later version by then.
func (p *Project) claimRenewal(ctx context.Context, stale *Secret) (*Secret, error) {
	for {
		mine := false
		current, err := p.update(ctx, stale.Path(), func(current *Secret) (*change, error) {
			mine = !current.supersedes(stale) && time.Now().After(current.record.GetRenewingUntil().AsTime())
			if !mine {
				return nil, nil
			}
			claim := &change{record: proto.CloneOf(current.record), essential: true}
			claim.record.RenewingUntil = timestamppb.New(time.Now().Add(renewalLease))
			return claim, nil
		})
		if err != nil || current.supersedes(stale) {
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

func (p *Project) refresh(ctx context.Context, transport http.RoundTripper, current *Secret) (*egressv1.Material, error) {
	refresh, password := current.Info().GetRefresh(), new(Text)
	if path := refresh.GetClientSecret(); path != "" {
		client, err := p.get(ctx, path)
		if err == nil {
			password, err = clientPassword(client, refresh)
		}
		if err != nil {
			return nil, errs.From(err)
		}
		client.CountUse()
	}
	return requestTokens(ctx, transport, current, password)
}

// FinishRenewal stores the result of a renewal, unless the secret has been set or deleted since it began.
func (p *Project) FinishRenewal(ctx context.Context, request *egressv1.FinishRenewalRequest) (*egressv1.FinishRenewalResponse, error) {
	renewed := request.GetRecord()
	_, err := p.update(ctx, renewed.GetSecret().GetAbsolutePath(), func(current *Secret) (*change, error) {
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
