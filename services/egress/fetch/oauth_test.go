package fetch_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
)

// A provider is a token endpoint, and an API that takes only its latest access token.
type provider struct {
	tokens, api *server
	revoked     atomic.Int64 // the API refuses this access token too
}

func newProvider(f *fixture, onToken func()) *provider {
	p := new(provider)
	p.tokens = serve(f.t, func(w http.ResponseWriter, _ *http.Request) {
		onToken()
		w.Header().Set("Content-Type", "application/json")
		say(w, fmt.Sprintf(`{"access_token": "access-token-%d"}`, p.tokens.count()))
	})
	p.api = serve(f.t, func(w http.ResponseWriter, r *http.Request) {
		if n := int64(p.tokens.count()); r.Header.Get("Authorization") != fmt.Sprint("Bearer access-token-", n) || n == p.revoked.Load() || r.URL.Path == "/never" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		echoAuthorization(w, r)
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
		assert.EqualValues(t, round+1, p.tokens.count())
		assert.Equal(t, "data", p.api.last().body)
		p.revoked.Store(round + 1)
	}
}

func TestA401IsRetriedOnce(t *testing.T) {
	f := start(t)
	p := newProvider(f, func() {})
	f.fetch(p.call("/"))
	assert.EqualValues(t, http.StatusUnauthorized, f.fetch(p.call("/never")).GetStatus())
	assert.Equal(t, 3, p.api.count())
	assert.Equal(t, 2, p.tokens.count())
}

func TestASecretThatIsSetDuringItsRenewalIsCheckedAgain(t *testing.T) {
	f := start(t)
	p := newProvider(f, func() { f.pin("https://elsewhere.test") })
	requireRefused(t, f.try(p.call("/")).err, "origin-not-pinned")
	assert.Zero(t, p.api.count())
}
