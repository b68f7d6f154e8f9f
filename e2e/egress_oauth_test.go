package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
)

func TestReplicasShareOneRefreshAndKeepTheRotatedToken(t *testing.T) {
	t.Parallel()
	isolated(t, bothShapes, topology.Config{Args: allowLoopback}, func(t *testing.T, p *Project) {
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
				p.Deployment.crashService(t, "egress")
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

func TestOneSharedMountServesEachCustomerWithItsOwnToken(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		const batch = 250
		customers := 2 * batch
		if full && p.Deployment.Shape == topology.Single {
			customers = 5000
		}
		tokens := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"access_token": "access-for-%s"}`, strings.TrimPrefix(r.FormValue("refresh_token"), "refresh-for-"))
		})
		api := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprint(w, r.Header.Get("Authorization") == "access-for-"+r.URL.Path[1:])
		})
		p.Run(t, `async (itx) => {
			const parameters = [{ name: "name", in: "path", required: true, schema: { type: "string" } }];
			const paths = { "/{name}": { get: { operationId: "isMine", parameters, responses: { 200: { description: "Whether the token is theirs." } } } } };
			const spec = { openapi: "3.0.0", info: { title: "CRM", version: "1" }, paths };
			await itx.openapi.mount({ name: "crm", spec, baseUrl: vars.api, headers: { authorization: 'getSecret("~/token")' } });
		}`, Object{"api": api.URL})
		const call = `const call = (itx, name) => itx.crm.isMine({ path: { name } });`
		for first := 0; first < customers; first += batch {
			served := p.Run(t, `async (itx) => {`+call+`
				let served = 0, next = vars.first;
				await Promise.all(Array.from({ length: 32 }, async () => {
					while (next < vars.end) {
						const name = "customer-" + next++;
						const customer = await itx.extend({ name });
						await customer.secrets.set({ path: "~/token", origins: [vars.api],
							refresh: { tokenUrl: vars.tokens, clientId: "app", refreshToken: "refresh-for-" + name } });
						if (await call(customer, name)) served++;
					}
				}));
				return served;
			}`, Object{"api": api.URL, "tokens": tokens.URL, "first": first, "end": first + batch})
			require.EqualValues(t, batch, served.Int())
		}
		asCustomer := `async (itx) => {` + call + ` return [await call(itx, "customer-7"), await call(itx, "customer-8")]; }`
		assert.JSONEq(t, `[true, false]`, p.confinedChild(t, "customer-7").Run(t, asCustomer).Raw)
		p.confinedChild(t, "stranger").TryRun(t, asCustomer).refused(t, "unknown-secret")
		assert.Len(t, tokens.received("Accept"), customers)
	})
}
