package fetch_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/services/egress/egresstest"
)

// A provider is a token endpoint, and an API that takes only its latest access token.
type provider struct {
	tokens, api *egresstest.Server
	revoked     atomic.Int64 // the API refuses this access token too
}

func newProvider(f *fixture, onToken func()) *provider {
	p := new(provider)
	p.tokens = egresstest.Serve(f.t, func(w http.ResponseWriter, _ *http.Request) {
		onToken()
		w.Header().Set("Content-Type", "application/json")
		egresstest.Say(w, fmt.Sprintf(`{"access_token": "access-token-%d"}`, p.tokens.Count()))
	})
	p.api = egresstest.Serve(f.t, func(w http.ResponseWriter, r *http.Request) {
		if n := int64(p.tokens.Count()); r.Header.Get("Authorization") != fmt.Sprint("Bearer access-token-", n) || n == p.revoked.Load() || r.URL.Path == "/never" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		egresstest.EchoAuthorization(w, r)
	})
	f.set(`{"origins": [%q], "refresh": {"tokenUrl": %q, "clientId": "app", "refreshToken": "refresh-token"}}`, p.api.URL, p.tokens.URL)
	return p
}

func (p *provider) call(path string) *egressv1.FetchRequest {
	return post(p.api.URL+path, "data", "authorization", "Bearer "+key)
}

func TestConcurrentRequestsShareOneRenewal(t *testing.T) {
	f := start(t)
	p := newProvider(f, func() {})
	for round := range int64(3) {
		var group sync.WaitGroup
		for range 20 {
			group.Go(func() {
				a := f.try(p.call("/"))
				assert.NoError(t, a.err)
				assert.EqualValues(t, http.StatusOK, a.GetStatus())
				assert.Equal(t, "Bearer [REDACTED]", a.body)
			})
		}
		group.Wait()
		assert.EqualValues(t, round+1, p.tokens.Count())
		assert.Equal(t, "data", p.api.Last().Body)
		p.revoked.Store(round + 1)
	}
}

func TestA401IsRetriedOnce(t *testing.T) {
	f := start(t)
	p := newProvider(f, func() {})
	f.fetch(p.call("/"))
	assert.EqualValues(t, http.StatusUnauthorized, f.fetch(p.call("/never")).GetStatus())
	assert.Equal(t, 3, p.api.Count())
	assert.Equal(t, 2, p.tokens.Count())
}

func TestASecretThatIsSetDuringItsRenewalIsCheckedAgain(t *testing.T) {
	f := start(t)
	p := newProvider(f, func() { f.pin("https://elsewhere.test") })
	egresstest.RequireRefused(t, f.try(p.call("/")).err, "origin-not-pinned")
	assert.Zero(t, p.api.Count())
}
