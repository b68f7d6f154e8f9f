package e2e

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestReplicasShareOneRefreshAndKeepTheRotatedToken(t *testing.T) {
	t.Parallel()
	eachOwnShape(t, allowLoopback, func(t *testing.T, p *Project) {
		var issued, revoked atomic.Int64
		tokens := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			_, password, _ := r.BasicAuth()
			assert.Equal(t, []string{"client-password", fmt.Sprint("refresh-", issued.Load())}, []string{password, r.FormValue("refresh_token")})
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"access_token": "access-%d", "refresh_token": "refresh-%[1]d"}`, issued.Add(1))
		})
		api := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			if n := issued.Load(); n == revoked.Load() || r.Header.Get("Authorization") != fmt.Sprint("Bearer access-", n) {
				http.Error(w, "unauthorized", http.StatusUnauthorized)
				return
			}
			echoAuthorization(w, r)
		})
		p.Run(t, `async (itx) => {
			await itx.secrets.set({ path: "/secrets/client", material: "client-password", origins: [vars.tokens] });
			await itx.secrets.set({ path: "/secrets/key", origins: [vars.api],
				refresh: { tokenUrl: vars.tokens, clientId: "app", clientSecret: "/secrets/client", refreshToken: "refresh-0" } });
		}`, Object{"tokens": tokens.URL, "api": api.URL})

		for round := range int64(2) {
			if round > 0 {
				revoked.Store(round)
				crashEgress(t, p.Deployment)
				p.awaitField(t, "/secrets", "secrets.0")
			}
			var replies []<-chan Reply
			for i := range 16 {
				replies = append(replies, p.Via(i%2).runInBackground(t.Context(), fetchWithKey, Object{"url": api.URL}))
			}
			for _, replied := range replies {
				assert.Equal(t, "Bearer [REDACTED]", receive(t, replied).OK(t).Get("result").String())
			}
			assert.Len(t, tokens.received("Authorization"), int(round)+1)
		}
	})
}
