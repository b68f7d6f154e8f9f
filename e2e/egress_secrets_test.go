package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

// fetchWithKey is a script that sends the secret at vars.secret to vars.url, and returns the response's text.
const fetchWithKey = `async () => {
	const headers = { authorization: 'Bearer getSecret("' + (vars.secret ?? "/secrets/key") + '")' };
	return (await fetch(vars.url, { method: vars.method, headers })).text();
}`

func (c Caller) setSecret(t *testing.T, secret Object) {
	t.Helper()
	c.Post(t, "/v1/contexts/"+c.Ref+"/secrets", secret).OK(t)
}

func (r Reply) refused(t *testing.T, reason string) {
	t.Helper()
	assert.Equal(t, reason, r.Fails(t, errs.Forbidden).Get("details.reason").String(), r.Body)
}

func TestAScriptCallsAServerWithASecretThatItNeverSees(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		api, other := newUpstream(t, echoAuthorization), newUpstream(t, echoAuthorization)
		outputOf(t, p.Command(t, "secrets", "set", "key", "--origin", api.URL), "sk_live_12345\r\n").OK(t)

		assert.Equal(t, "Bearer [REDACTED]", p.Via(1).Run(t, fetchWithKey, Object{"url": api.URL}).String())
		assert.Equal(t, []string{"Bearer sk_live_12345"}, api.received("Authorization"))
		p.TryRun(t, fetchWithKey, Object{"url": other.URL}).refused(t, "origin-not-pinned")
		assert.Empty(t, other.received("Authorization"))

		shadowed := p.Run(t, `async (itx) => {
			const child = await itx.extend();
			let saw;
			await child.provideCapability({ name: "fetch", capability: (input, init) => {
				const request = new Request(input, init);
				saw = request.headers.get("authorization");
				return itx.fetch(request);
			} });
			const response = await child.fetch(vars.url, { headers: { authorization: 'getSecret("/secrets/key")' } });
			return [saw, await response.text()];
		}`, Object{"url": api.URL})
		assert.JSONEq(t, `["getSecret(\"/secrets/key\")", "[REDACTED]"]`, shadowed.Raw)
		assert.EqualValues(t, 2, p.Run(t, `async (itx) => (await itx.secrets.list())[0].useCount`).Int())
	})
}

func TestAScriptPutsASecretInEachPlaceThatItAllows(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		const material = `a/b c&"d"+é`
		api := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			_, password, _ := r.BasicAuth()
			inBody := r.PostFormValue("key")
			if body, _ := io.ReadAll(r.Body); len(body) > 0 {
				inBody = gjson.GetBytes(body, "key").Str
			}
			assert.Equal(t, slices.Repeat([]string{material}, 4), []string{password, strings.TrimPrefix(r.URL.Path, "/bot"), r.URL.Query().Get("key"), inBody})
			_, _ = io.WriteString(w, r.RequestURI)
		})
		const script = `async () => {
			const key = 'getSecret("/secrets/key", { field: "api.key" })';
			const url = new URL("/bot" + key, vars.url);
			url.searchParams.set("key", key);
			const authorization = "Basic " + btoa("user:" + key);
			const asForm = await fetch(url, { method: "POST", headers: { authorization }, body: new URLSearchParams({ key }) });
			const asJSON = await fetch(url, { method: "POST", headers: { authorization, "content-type": "application/json" }, body: JSON.stringify({ key }) });
			return [await asForm.text(), await asJSON.text()];
		}`
		secret := Object{"path": "/secrets/key", "material": Object{"api": Object{"key": material}}, "origins": []string{api.URL}}
		p.setSecret(t, secret)
		p.TryRun(t, script, Object{"url": api.URL}).refused(t, "place-not-allowed")
		secret["places"] = []string{"headers", "path", "query", "body"}
		p.setSecret(t, secret)
		assert.JSONEq(t, `["/bot[REDACTED]?key=[REDACTED]", "/bot[REDACTED]?key=[REDACTED]"]`, p.Run(t, script, Object{"url": api.URL}).Raw)
	})
}

func TestAScriptReadsEventsAsTheyAreSent(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		firstRead := make(chan struct{})
		api := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/read" {
				close(firstRead)
				return
			}
			_, _ = io.WriteString(w, "data: one\n\ndata: sk_live")
			w.(http.Flusher).Flush()
			select {
			case <-firstRead:
				_, _ = io.WriteString(w, "_12345\n\n")
			case <-r.Context().Done():
			}
		})
		p.setSecret(t, Object{"path": "/secrets/key", "material": "sk_live_12345", "origins": []string{api.URL}})
		chunks := p.Run(t, `async () => {
			const chunks = [];
			for await (const chunk of (await fetch(vars.url, { headers: { "x-key": 'getSecret("/secrets/key")' } })).body) {
				if (chunks.push(new TextDecoder().decode(chunk)) === 1) await fetch(vars.url + "/read");
			}
			return chunks;
		}`, Object{"url": api.URL})
		assert.JSONEq(t, `["data: one\n\ndata: ", "[REDACTED]\n\n"]`, chunks.Raw)
	})
}

func TestConfinedCodeUsesOnlyTheSecretsThatAreItsToName(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		api := newUpstream(t, echoAuthorization)
		agent, sibling := p.confinedChild(t, "agent"), p.confinedChild(t, "sibling")
		p.setSecret(t, Object{"path": "/secrets/key", "material": "shared-key", "origins": []string{api.URL}, "sharedWith": []string{agent.Ref}})
		p.At(agent.Ref).setSecret(t, Object{"path": "~/token", "material": "own-token", "origins": []string{api.URL}, "sharedWith": []string{agent.Ref}})
		for _, secret := range []string{"/secrets/key", "~/token"} {
			agent.Run(t, fetchWithKey, Object{"url": api.URL, "secret": secret})
			sibling.TryRun(t, fetchWithKey, Object{"url": api.URL, "secret": secret}).refused(t, "unknown-secret")
		}
		agent.Run(t, `async (itx) => (await itx.extend().fetch(vars.url, { headers: { authorization: 'getSecret("~/token")' } })).status`, Object{"url": api.URL})
		assert.Equal(t, []string{"Bearer shared-key", "Bearer own-token", "own-token"}, api.received("Authorization"))

		repin := Object{"path": "/secrets/key", "material": "m", "origins": []string{api.URL}}
		agent.Post(t, "/v1/contexts/"+agent.Ref+"/secrets", repin).Fails(t, errs.Forbidden)
		agent.Invoke(t, []string{"secrets", "set"}, repin).Fails(t, errs.Forbidden)
		agent.Get(t, "/v1/streams/"+p.ID+"/secrets/key").Fails(t, errs.NotFound)
		assert.JSONEq(t, `[]`, sibling.Run(t, `async (itx) => itx.secrets.list()`).Raw)

		p.Run(t, `async (itx) => itx.contexts.delete(vars.id)`, Object{"id": agent.Ref})
		eventually(t, func(c *assert.CollectT) {
			assert.NotContains(c, p.Get(t, "/v1/streams/"+p.ID).OK(c).Body, "itx/secrets")
		})
	})
}

func TestEgressReachesLoopbackOnlyByAllowanceAndNeverItxItself(t *testing.T) {
	t.Parallel()
	const script = `async () => (await fetch(vars.url)).status`
	t.Run("with none", func(t *testing.T) {
		t.Parallel()
		api := newUpstream(t, echoAuthorization)
		p := deploy(t, topology.Config{Shape: topology.Single}).NewProject(t)
		p.TryRun(t, script, Object{"url": api.URL}).refused(t, "address-not-allowed")
		assert.Empty(t, api.received("Accept"))
	})
	t.Run("with one", func(t *testing.T) {
		eachShape(t, func(t *testing.T, p *Project) {
			p.TryRun(t, script, Object{"url": p.Gateway.URL() + "/healthz"}).refused(t, "address-not-allowed")
		})
	})
}

func TestAMarkerSecretIsInNoReplyJournalLogTraceMetricOrFile(t *testing.T) {
	t.Parallel()
	for _, shape := range bothShapes {
		t.Run(string(shape), func(t *testing.T) {
			marker := "marker" + rand.Text()
			clean := func(where, text string) {
				t.Helper()
				for _, form := range []string{marker, base64.StdEncoding.EncodeToString([]byte(marker))[:32], hex.EncodeToString([]byte(marker))} {
					assert.False(t, strings.Contains(text, form), "the marker is in %s", where)
				}
			}
			collector := newUpstream(t, func(_ http.ResponseWriter, r *http.Request) {
				spans, _ := io.ReadAll(r.Body)
				clean("a trace", string(spans))
			})
			leaky := func(w http.ResponseWriter, r *http.Request) {
				switch given := r.Header.Get("Authorization"); r.URL.Path {
				case "/token":
					http.Error(w, "bad token "+r.FormValue("refresh_token"), http.StatusBadRequest)
				case "/away":
					http.Redirect(w, r, collector.URL+"/?k="+url.QueryEscape(given), http.StatusFound)
				case "/garbage", "/surplus":
					conn, _, _ := w.(http.Hijacker).Hijack()
					_, _ = io.WriteString(conn, map[string]string{"/surplus": "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"}[r.URL.Path]+given+"\r\n\r\n")
					assert.NoError(t, conn.Close())
				default:
					echoAuthorization(w, r)
					_, _ = io.WriteString(w, " "+base64.StdEncoding.EncodeToString([]byte(marker)))
				}
			}
			plain, secure := newUpstream(t, leaky), unstartedUpstream(t, leaky)
			secure.EnableHTTP2 = true
			secure.StartTLS()
			d := deploy(t, topology.Config{
				Shape: shape, Args: append([]string{"--log-level", "debug"}, allowLoopback...),
				Env: []string{trustVariable(t, secure.Server), "OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "OTEL_BSP_SCHEDULE_DELAY=50"},
			})
			p := d.NewProject(t)
			origins := []string{plain.URL, secure.URL}
			p.setSecret(t, Object{"path": "/secrets/oauth", "origins": origins, "refresh": Object{"tokenUrl": secure.URL + "/token", "clientId": "app", "refreshToken": marker}})
			p.Run(t, `async (itx) => itx.secrets.set({ path: "/secrets/by-vars", material: vars.material, origins: vars.origins })`, Object{"material": marker, "origins": origins})
			p.Run(t, `async (itx) => itx.secrets.set({ path: "/secrets/key", material: "`+marker+`", origins: vars.origins })`, Object{"origins": origins})
			clean("a refusal", p.Post(t, "/v1/contexts/"+p.ID+"/secrets", Object{"path": "bad", "material": marker, "origins": origins}).Fails(t, errs.BadRequest).Body)
			clean("a refusal", p.Post(t, "/v1/contexts/"+p.ID+"/secrets", `{"material": `+marker+`}`).Fails(t, errs.BadRequest).Body)

			for _, to := range []string{secure.URL, plain.URL + "/away", plain.URL + "/garbage", plain.URL + "/surplus"} {
				clean(to, p.TryRun(t, fetchWithKey, Object{"url": to}).Body)
			}
			assert.Equal(t, []string{"Bearer " + marker}, secure.received("Authorization"))
			assert.Len(t, plain.received("Authorization"), 3)
			failed := p.TryRun(t, fetchWithKey, Object{"url": secure.URL, "secret": "/secrets/oauth"})
			failed.refused(t, "refresh-failed")
			clean("a failed refresh", failed.Body)

			p.holdPosts(t)
			caller, leave := context.WithCancel(t.Context())
			replied := p.runInBackground(caller, fetchWithKey, Object{"url": secure.URL, "method": "POST"})
			id := p.pendingApproval(t).Get("id").String()
			leave()
			receive(t, replied)
			p.decide(t, id, "approve")
			assert.EqualValues(t, http.StatusOK, p.outcomeOfApproval(t, id).Get("status").Int())

			clean("the list of secrets", p.CLI(t, "secrets", "list", "--json").OK(t))
			clean("the list of approvals", p.Get(t, "/v1/contexts/"+p.ID+"/approvals").OK(t).Body)
			streams := p.Get(t, "/v1/streams/"+p.ID).OK(t).Get("streams.#.path").Array()
			require.NotEmpty(t, streams)
			for _, path := range streams {
				clean(path.Str, p.Get(t, "/v1/streams/"+p.ID+path.Str).OK(t).Body)
			}
			for _, process := range d.Processes {
				metrics, err := process.Get(t.Context(), "/metrics")
				require.NoError(t, err)
				clean("the metrics of "+process.Name, metrics)
			}
			eventually(t, func(c *assert.CollectT) { assert.NotEmpty(c, collector.received("Content-Type")) })

			// What was written this recently is in a write-ahead log, where it is not compressed.
			sawEvents := false
			search := func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.Type().IsRegular() {
					content, _ := os.ReadFile(path) //nolint:gosec // The deployment's own.
					clean(path, string(content))
					sawEvents = sawEvents || bytes.Contains(content, []byte("secret/refresh-failed"))
				}
				return nil
			}
			require.NoError(t, filepath.WalkDir(d.Dir, search))
			if d.Postgres != nil {
				require.NoError(t, filepath.WalkDir(d.Postgres.Dir(), search))
			}
			assert.True(t, sawEvents, "the search did not reach the store")
		})
	}
}

func TestAWebhookIsSignedAndItsEventsAreData(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		bodies := make(chan string, 8)
		hook := newUpstream(t, func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			bodies <- string(body)
		})
		p.setSecret(t, Object{"path": "/secrets/key", "material": "sk_live_12345", "origins": []string{hook.URL}, "places": []string{"body"}})
		made := p.Run(t, `async (itx) => {
			const made = await itx.streams.get("/orders").subscribe({ key: "out", eventTypes: ["placed"], receiver: { webhook: vars.url } });
			await itx.streams.get("/orders").append({ type: "placed", payload: 'getSecret("/secrets/key")' });
			return made;
		}`, Object{"url": hook.URL})
		body := receive(t, bodies)
		assert.Equal(t, `getSecret("/secrets/key")`, gjson.Get(body, "events.0.payload").Str)

		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(regexp.MustCompile(`whsec_[^"]+`).FindString(made.Raw), "whsec_"))
		require.NoError(t, err)
		signature := hmacOf(string(key), hook.received("Webhook-Id")[0]+"."+hook.received("Webhook-Timestamp")[0]+"."+body)
		assert.Equal(t, "v1,"+base64.StdEncoding.EncodeToString(signature), hook.received("Webhook-Signature")[0])

		p.Run(t, `async (itx) => itx.streams.get("/orders").unsubscribe("out")`)
		assert.JSONEq(t, `["/secrets/key"]`, p.Run(t, `async (itx) => (await itx.secrets.list()).map((s) => s.path)`).Raw)
	})
}
