package secrets

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/oauthclient"
)

const (
	// renewalLease is how long no other replica tries, after one began a renewal or last said that it goes on.
	renewalLease = 20 * time.Second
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

// renewals runs the renewals of a store.
type renewals struct {
	mu       sync.Mutex
	draining bool
	running  sync.WaitGroup
}

var errStopping error = errs.Unavailable.Errorf("the server is stopping, and renews no more tokens; try again").Because(errs.NotSent)

// start runs a renewal in the background, since a caller that gives up must not leave a rotated token unsaved.
func (rs *renewals) start(r *renewal, run func() error) {
	end := func(err error) {
		r.err, r.ended = err, time.Now()
		close(r.done)
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.draining {
		end(errStopping)
	} else {
		rs.running.Go(func() { end(run()) })
	}
}

func (rs *renewals) drain(ctx context.Context) {
	rs.mu.Lock()
	rs.draining = true
	rs.mu.Unlock()
	ctx, idle := context.WithCancel(ctx)
	go func() {
		rs.running.Wait()
		idle()
	}()
	<-ctx.Done()
}

// LacksToken reports whether an OAuth secret has no access token at all.
func (s *Secret) LacksToken() bool { return s.material.GetAccessToken() == "" }

// NeedsToken reports whether an OAuth secret's access token is missing or about to expire, or was given with no expiry.
func (s *Secret) NeedsToken() bool {
	if renewAt := s.material.GetRenewAt(); renewAt != nil {
		return s.LacksToken() || time.Now().After(renewAt.AsTime())
	}
	return s.LacksToken() || !s.material.GetIssued()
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
			p.store.renewals.start(r, func() error { return p.runRenewal(p.store.life, transport, s) })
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
	stopExtending := p.extendLease(ctx, finish.GetRecord())
	material, failure := p.refresh(ctx, transport, claimed)
	stopExtending()
	if account := finish.GetRecord().GetSecret().GetAccount(); account != nil && errors.Is(failure, oauthclient.ErrRevoked) {
		material, failure, account.Connected = withoutTokens(claimed.material), nil, false
	}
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

// extendLease keeps other replicas from renewing a secret until stop returns, and keeps the lease's end in claimed.
func (p *Project) extendLease(ctx context.Context, claimed *egressv1.SecretRecord) (stop func()) {
	waiting, cancel := context.WithCancel(ctx)
	var extending sync.WaitGroup
	extending.Go(func() {
		for wait.For(waiting, renewalLease/4) == nil {
			request := &egressv1.FinishRenewalRequest{Namespace: p.id, Record: proto.CloneOf(claimed), ExtendUntil: timestamppb.New(time.Now().Add(renewalLease))}
			if _, err := p.store.holders.FinishRenewal(ctx, request); err == nil {
				claimed.RenewingUntil = request.GetExtendUntil()
			}
		}
	})
	return func() {
		cancel()
		extending.Wait()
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
	client, err := p.client(ctx, transport, current.draft())
	if err != nil {
		return nil, err
	}
	token, err := client.Renew(ctx, current.material.GetRefreshToken())
	if err != nil {
		return nil, err
	}
	material := withToken(current.material, token)
	if material.GetRefreshToken() != "" {
		material.RefreshToken = cmp.Or(token.RefreshToken, material.GetRefreshToken())
	}
	return material, nil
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
		switch account := renewed.GetSecret().GetAccount(); {
		case request.GetError() == "" && request.GetExtendUntil() == nil:
			if c.record.Links = current.links(); account != nil && !account.GetConnected() {
				c.event = processor.Event(secretDisconnected, notice)
			}
		case !proto.Equal(current.record.GetRenewingUntil(), renewed.GetRenewingUntil()):
			return nil, nil // Another replica is trying by now.
		case request.GetError() != "":
			c = &change{record: proto.CloneOf(current.record), event: processor.Event(secretRefreshFailed, notice)}
		default:
			c = &change{record: proto.CloneOf(current.record), essential: true}
		}
		c.record.RenewingUntil = request.GetExtendUntil()
		return c, nil
	})
	return &egressv1.FinishRenewalResponse{}, err
}
