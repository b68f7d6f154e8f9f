package egress_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// A provider is an OAuth server that rotates refresh tokens, and an API that takes its latest access token.
type provider struct {
	tokens, api *server
	issued      atomic.Int64
	revoked     atomic.Int64 // the API refuses this access token
	expiresIn   atomic.Int64
	pause       atomic.Pointer[chan struct{}]
}

func newProvider(f *fixture) *provider {
	p := new(provider)
	p.expiresIn.Store(3600)
	p.tokens = serve(f.t, func(w http.ResponseWriter, r *http.Request) {
		if pause := p.pause.Load(); pause != nil {
			<-*pause
		}
		w.Header().Set("Content-Type", "application/json")
		_, password, _ := r.BasicAuth()
		if given := r.FormValue("refresh_token"); cmp.Or(password, r.FormValue("client_secret")) != "client-password" || given != "" && given != fmt.Sprint("refresh-token-", p.issued.Load()) {
			w.WriteHeader(http.StatusBadRequest)
			say(w, `{"error": "invalid_grant", "error_description": "no such token as `+given+`"}`)
			return
		}
		n := p.issued.Add(1)
		say(w, fmt.Sprintf(`{"access_token": "access-token-%d", "refresh_token": "refresh-token-%d", "expires_in": %d}`, n, n, p.expiresIn.Load()))
	})
	p.api = serve(f.t, func(w http.ResponseWriter, r *http.Request) {
		if n := p.issued.Load(); r.Header.Get("Authorization") != fmt.Sprint("Bearer access-token-", n) || n == p.revoked.Load() || r.URL.Path == "/never" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		echoAuthorization(w, r)
	})
	f.set(`{"path": "/secrets/client", "material": "client-password", "origins": [%q]}`, p.tokens.URL)
	return p
}

func (p *provider) connect(c caller, fields string) {
	c.set(`{"origins": [%q], "refresh": {"tokenUrl": %q, "clientId": "app", "clientSecret": "/secrets/client", %s}}`, p.api.URL, p.tokens.URL, fields)
}

func (p *provider) call() *egressv1.FetchRequest {
	return post(p.api.URL, "data", "authorization", "Bearer "+key)
}

// paused keeps the token endpoint from answering until the function is called.
func (p *provider) paused() func() {
	pause := make(chan struct{})
	p.pause.Store(&pause)
	return func() { close(pause) }
}

func TestConcurrentRequestsShareOneRefreshAndTheRotatedTokenIsKept(t *testing.T) {
	f := start(t)
	p := newProvider(f)
	p.connect(f.caller, `"refreshToken": "refresh-token-0"`)
	for round := range int64(3) {
		var group sync.WaitGroup
		for range 20 {
			group.Go(func() {
				a := f.try(p.call())
				assert.NoError(t, a.err)
				assert.EqualValues(t, http.StatusOK, a.GetStatus())
				assert.Equal(t, "Bearer [REDACTED]", a.body)
			})
		}
		group.Wait()
		assert.EqualValues(t, round+1, p.tokens.count())
		assert.Equal(t, "data", p.api.last().body)
		p.revoked.Store(round + 1)
		f.restart()
	}
	_, types := f.events("/secrets/key")
	assert.Equal(t, []string{"secret/set", "secret/refreshed", "secret/refreshed", "secret/refreshed"}, types)
	f.requireNotStored("access-token-", "refresh-token-", "client-password")
}

func TestClientCredentialsAreRenewedBeforeTheyExpire(t *testing.T) {
	f := start(t)
	p := newProvider(f)
	p.expiresIn.Store(1)
	p.connect(f.caller, `"scopes": ["read", "write"], "clientAuth": "body"`)
	eventually(t, func() bool { return f.try(p.call()).GetStatus() == http.StatusOK && p.issued.Load() == 2 })
	form, err := url.ParseQuery(p.tokens.last().body)
	require.NoError(t, err)
	assert.Equal(t, url.Values{"grant_type": {"client_credentials"}, "scope": {"read write"}, "client_id": {"app"}, "client_secret": {"client-password"}}, form)
}

func TestA401IsRetriedOnce(t *testing.T) {
	f := start(t)
	p := newProvider(f)
	p.connect(f.caller, `"refreshToken": "refresh-token-0"`)
	f.fetch(p.call())
	a := f.fetch(get(p.api.URL+"/never", "authorization", "Bearer "+key))
	assert.EqualValues(t, http.StatusUnauthorized, a.GetStatus())
	assert.Equal(t, 3, p.api.count())
	assert.Equal(t, 2, p.tokens.count())
}

func TestAFailedRefreshIsAnEventAndIsNotRepeatedAtOnce(t *testing.T) {
	f := start(t)
	p := newProvider(f)
	p.connect(f.caller, `"refreshToken": "`+marker+`"`)
	for range 3 {
		err := f.try(p.call()).err
		requireRefused(t, err, "refresh-failed")
		assert.Contains(t, err.Error(), "400 invalid_grant no such token as [REDACTED]")
	}
	events, types := f.events("/secrets/key")
	assert.Equal(t, []string{"secret/set", "secret/refresh-failed"}, types)
	assert.Contains(t, events[1].GetPayload(), "invalid_grant")
	assert.Zero(t, p.api.count())
	f.requireNotStored(marker)

	p.connect(f.caller, `"refreshToken": "refresh-token-0"`)
	assert.EqualValues(t, http.StatusOK, f.fetch(p.call()).GetStatus())
}

func TestARefreshThatLosesToAnUpdateIsDiscarded(t *testing.T) {
	f := start(t)
	p := newProvider(f)
	p.connect(f.caller, `"refreshToken": "refresh-token-0"`)
	resume := p.paused()
	stream := f.open(p.call())
	eventually(t, func() bool { return p.tokens.count() == 1 })
	f.pin(p.api.URL)
	resume()
	require.NoError(t, collect(stream).err)
	assert.Equal(t, "Bearer "+marker, p.api.last().Header.Get("Authorization"))
	_, types := f.events("/secrets/key")
	assert.Equal(t, []string{"secret/set", "secret/set"}, types)
}

func TestARefreshOutlastsItsReplicasLease(t *testing.T) {
	f := start(t)
	p := newProvider(f)
	p.connect(f.caller, `"refreshToken": "refresh-token-0"`)
	resume := p.paused()
	first := f.open(p.call())
	eventually(t, func() bool { return p.tokens.count() == 1 })
	f.loseLease()
	f.secrets()
	second := f.open(p.call())
	assert.Never(t, func() bool { return p.tokens.count() > 1 }, 300*time.Millisecond, 10*time.Millisecond)
	resume()
	assert.EqualValues(t, http.StatusOK, collect(first).GetStatus())
	assert.EqualValues(t, http.StatusOK, collect(second).GetStatus())
	assert.Equal(t, 1, p.tokens.count())
}

func TestAClientsSecretGoesOnlyWhereItIsPinned(t *testing.T) {
	f := start(t)
	p := newProvider(f)
	requireError(t, f.trySet(`{"origins": [%q], "refresh": {"tokenUrl": %[1]q, "clientId": "app", "clientSecret": "/secrets/client"}}`, p.api.URL), errs.BadRequest, "pinned")
	p.connect(f.caller, `"scopes": []`)
	f.set(`{"path": "/secrets/client", "material": "client-password", "origins": ["https://elsewhere.test"]}`)
	requireRefused(t, f.try(p.call()).err, "refresh-failed")
	assert.Zero(t, p.tokens.count())
}

func TestEachOfManyCustomersHasItsOwnToken(t *testing.T) {
	f := start(t)
	tokens := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		say(w, `{"access_token": "for-`+r.FormValue("refresh_token")+`"}`)
	})
	api := serve(t, func(w http.ResponseWriter, r *http.Request) { say(w, r.Header.Get("X") == "for-"+r.URL.Path[1:]) })
	const customers = 500
	var group errgroup.Group
	group.SetLimit(64)
	for range customers {
		group.Go(func() error {
			customer := f.child()
			err := customer.trySet(`{"path": "~/token", "origins": [%q], "refresh": {"tokenUrl": %q, "clientId": "app", "refreshToken": %q}}`, api.URL, tokens.URL, customer.ref())
			a := customer.as(auth.Installed(owner, project)).try(get(api.URL+"/"+customer.ref(), "x", `getSecret("~/token")`))
			assert.Equal(t, "true", a.body)
			return cmp.Or(err, a.err)
		})
	}
	require.NoError(t, group.Wait())
	assert.Equal(t, customers, tokens.count())
}
