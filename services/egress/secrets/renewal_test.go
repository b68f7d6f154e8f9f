package secrets

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/egresstest"
)

// A tokenEndpoint is an OAuth server, in memory, that rotates refresh tokens. Its access tokens last 10 s.
type tokenEndpoint struct {
	requests, issued atomic.Int64
	lastForm         url.Values
	resume           chan struct{} // if set, it answers only once this is closed
}

func (e *tokenEndpoint) RoundTrip(r *http.Request) (*http.Response, error) {
	e.requests.Add(1)
	if e.resume != nil {
		<-e.resume
	}
	w, given := httptest.NewRecorder(), r.FormValue("refresh_token")
	w.Header().Set("Content-Type", "application/json")
	e.lastForm = r.PostForm
	_, password, _ := r.BasicAuth()
	if cmp.Or(password, r.FormValue("client_secret")) != "client-password" || given != "" && given != fmt.Sprint("refresh-token-", e.issued.Load()) {
		w.WriteHeader(http.StatusBadRequest)
		_, err := fmt.Fprintf(w, `{"error": "invalid_grant", "error_description": "no such token as %s"}`, given)
		return w.Result(), err
	}
	_, err := fmt.Fprintf(w, `{"access_token": "access-token-%d", "refresh_token": "refresh-token-%[1]d", "expires_in": 10}`, e.issued.Add(1))
	return w.Result(), err
}

const oauthSecret = `"refresh": {"tokenUrl": "https://tokens.test", "clientId": "app", "clientSecret": "/secrets/client", %s}`

// connect makes /secrets/key an OAuth secret, with more fields of its refresh.
func (f *fixture) connect(fields string) *tokenEndpoint {
	f.set(owner, `"path": "/secrets/client", "material": "client-password", "origins": ["https://tokens.test"]`)
	f.set(owner, oauthSecret, fields)
	return new(tokenEndpoint)
}

// startRenewal renews /secrets/key in the background, and returns once that has ended or is waiting.
func (f *fixture) startRenewal(e *tokenEndpoint) <-chan error {
	s, done := f.resolve("/secrets/key"), make(chan error, 1)
	go func() { done <- s.Renew(f.t.Context(), e) }()
	synctest.Wait()
	return done
}

func TestCallersShareOneRenewalAndTheRotatedTokenIsKept(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		e := f.connect(`"refreshToken": "refresh-token-0"`)
		for round := int64(1); round <= 3; round++ {
			e.resume = make(chan struct{})
			first, second := f.startRenewal(e), f.startRenewal(e)
			close(e.resume)
			require.NoError(t, errors.Join(<-first, <-second))
			assert.Equal(t, round, e.requests.Load())
			f.restart(1)
			assert.Equal(t, fmt.Sprint("access-token-", round), f.text(owner, "/secrets/key"))
		}
		_, types := f.events("/secrets/key")
		assert.Equal(t, []string{"secret/set", "secret/refreshed", "secret/refreshed", "secret/refreshed"}, types)
		f.requireNotStored("access-token-", "refresh-token-", "client-password")
	})
}

func TestClientCredentialsAreRenewedBeforeTheyExpire(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		e := f.connect(`"scopes": ["read", "write"], "clientAuth": "body"`)
		assert.True(t, f.resolve("/secrets/key").NeedsToken())
		require.NoError(t, <-f.startRenewal(e))
		assert.Equal(t, url.Values{"grant_type": {"client_credentials"}, "scope": {"read write"}, "client_id": {"app"}, "client_secret": {"client-password"}}, e.lastForm)
		time.Sleep(8 * time.Second)
		assert.False(t, f.resolve("/secrets/key").NeedsToken())
		time.Sleep(1500 * time.Millisecond)
		assert.True(t, f.resolve("/secrets/key").NeedsToken())
	})
}

func TestAFailedRenewalIsAnEventAndIsNotRepeatedAtOnce(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		e := f.connect(`"refreshToken": "` + marker + `"`)
		for range 3 {
			err := <-f.startRenewal(e)
			egresstest.RequireRefused(t, err, "refresh-failed")
			assert.Contains(t, err.Error(), "400 invalid_grant no such token as [REDACTED]")
		}
		events, types := f.events("/secrets/key")
		assert.Equal(t, []string{"secret/set", "secret/refresh-failed"}, types)
		assert.Contains(t, events[1].GetPayload(), "invalid_grant")
		f.requireNotStored(marker)

		time.Sleep(retryRenewalAfter)
		require.Error(t, <-f.startRenewal(e))
		assert.EqualValues(t, 2, e.requests.Load())
		require.NoError(t, <-f.startRenewal(f.connect(`"refreshToken": "refresh-token-0"`)))
	})
}

func TestARenewalThatLosesToAnUpdateIsDiscarded(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		e := f.connect(`"refreshToken": "refresh-token-0"`)
		e.resume = make(chan struct{})
		done := f.startRenewal(e)
		f.set(owner, `"material": %q`, marker)
		close(e.resume)
		require.NoError(t, <-done)
		assert.Equal(t, marker, f.text(owner, "/secrets/key"))
		_, types := f.events("/secrets/key")
		assert.Equal(t, []string{"secret/set", "secret/set"}, types)
	})
}

func TestTheNextHolderWaitsForARenewalInProgress(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		e := f.connect(`"refreshToken": "refresh-token-0"`)
		e.resume = make(chan struct{})
		first := f.startRenewal(e)
		f.tenure.Invalidate()
		time.Sleep(time.Second) // The holder takes the shard again.
		f.restart(1)
		second := f.startRenewal(e)
		time.Sleep(time.Second)
		close(e.resume)
		require.ErrorIs(t, <-first, shard.ErrMoved)
		require.NoError(t, <-second)
		assert.EqualValues(t, 1, e.requests.Load())
		assert.Equal(t, "access-token-1", f.text(owner, "/secrets/key"))
	})
}

func TestAClientsSecretGoesOnlyWhereItIsPinned(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		e := f.connect(`"scopes": []`)
		f.set(owner, `"path": "/secrets/client", "material": "client-password"`)
		egresstest.RequireError(t, f.trySet(owner, oauthSecret, `"scopes": []`), errs.BadRequest, "pinned")
		egresstest.RequireRefused(t, <-f.startRenewal(e), "refresh-failed")
		assert.Zero(t, e.requests.Load())
	})
}

func TestAFullProjectStillRenewsALargeToken(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		e := f.connect(`"scopes": []`)
		f.node.Quota = 1
		f.node.Restart()
		f.restart(1)
		f.set(owner, `"material": %q, `+oauthSecret, strings.Repeat("x", 4<<10), `"scopes": []`)
		synctest.Wait() // The write has the project measured.
		require.Equal(t, errs.OverQuota, errs.ReasonOf(f.trySet(owner, `"path": "/secrets/more", "material": "m"`)))
		require.NoError(t, <-f.startRenewal(e))
		assert.Equal(t, "access-token-1", f.text(owner, "/secrets/key"))
	})
}

func TestASlowRenewalKeepsItsLeaseAndOutlastsADrain(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		e := f.connect(`"refreshToken": "refresh-token-0"`)
		e.resume = make(chan struct{})
		stopping, first := f.store, f.startRenewal(e)
		f.restart(1)
		second := f.startRenewal(e)
		time.AfterFunc(3*renewalLease, func() { close(e.resume) })
		stopping.DrainRenewals(t.Context())
		assert.Equal(t, "access-token-1", f.text(owner, "/secrets/key"))
		require.NoError(t, errors.Join(<-first, <-second))
		assert.EqualValues(t, 1, e.requests.Load())
	})
}

func TestAFirstTokenIsTrustedOnlyIfItsExpiryIsKnown(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.connect(`"scopes": []`)
		for fields, want := range map[string]bool{`"scopes": []`: true, `"expiresIn": 3600`: false} {
			f.set(owner, `"material": "first", `+oauthSecret, fields)
			assert.Equal(t, want, f.resolve("/secrets/key").NeedsToken(), fields)
		}
	})
}
