package e2e

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

// permitLoopback lets the confined code of the caller's context reach the servers that tests start.
func (c Caller) permitLoopback(t *testing.T) {
	t.Helper()
	c.Invoke(t, []string{"approvals", "permit"}, Object{"host": "127.0.0.1", "methods": []string{"*"}}).OK(t)
}

const refundSpec = `{ openapi: "3.0.0", info: { title: "shop", version: "1" }, paths: { "/refunds": { post: { operationId: "refund", responses: {} } } } }`

const fetchStatus = `async () => (await fetch(vars.url, { method: vars.method })).status`

func TestConfinedCodeAsksBeforeItReachesAHost(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		api := newUpstream(t, echoAuthorization)
		agent := p.confinedChild(t, "support")
		replied := agent.runInBackground(t.Context(), fetchStatus, Object{"url": api.URL})
		held := p.pendingApproval(t)
		id := held.Get("id").String()
		assert.Equal(t, "support", held.Get("contextName").String())
		assert.True(t, strings.HasSuffix(held.Get("url").String(), "/#/"+p.Slug+"/approvals/"+id))
		assert.Empty(t, api.received("Accept"))
		p.CLI(t, "approvals", "approve", id, "--remember").OK(t)
		assert.EqualValues(t, http.StatusOK, receive(t, replied).OK(t).Get("result").Int())
		assert.Contains(t, p.CLI(t, "approvals", "approve", id).OK(t), "already by")
		agent.Run(t, fetchStatus, Object{"url": api.URL})

		replied = agent.runInBackground(t.Context(), fetchStatus, Object{"url": api.URL, "method": "POST"})
		agent.Invoke(t, []string{"approvals", "withdraw"}, p.pendingApproval(t).Get("id").String()).OK(t)
		receive(t, replied).refused(t, "withdrawn")
		agent.Invoke(t, []string{"approvals", "permit"}, Object{"host": "*"}).Fails(t, errs.Forbidden)
		p.CLI(t, "approvals", "forget", gjson.Get(p.CLI(t, "approvals", "permissions", "--json").OK(t), "0.id").String()).OK(t)
		p.Invoke(t, []string{"approvals", "permit"}, Object{"context": "support", "host": "127.0.0.1", "methods": []string{"POST"}}).OK(t)
		agent.Run(t, fetchStatus, Object{"url": api.URL, "method": "POST"})
		assert.Len(t, api.received("Accept"), 3)
	})
}

func TestAConfinedSubscribersWebhookIsHeldAndThenSentOnce(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		api := newUpstream(t, echoAuthorization)
		agent := p.confinedChild(t, "support")
		subscribe := `async (itx) => {
			await itx.streams.get("notes").subscribe({ key: "out", receiver: { webhook: vars.url } });
			await itx.streams.get("notes").append({ type: "noted" });
		}`
		agent.TryRun(t, subscribe, Object{"url": api.URL + "?token=pasted"}).Fails(t, errs.BadRequest, "itx secrets set")
		agent.Run(t, subscribe, Object{"url": api.URL})
		id := p.pendingApproval(t).Get("id").String()
		assert.Empty(t, api.received("Webhook-Id"))
		p.CLI(t, "approvals", "approve", id, "--remember").OK(t)
		agent.eval(t, `await itx.streams.get("notes").append({ type: "noted" });`)
		eventually(t, func(c *assert.CollectT) { assert.Len(c, slices.Compact(api.received("Webhook-Id")), 2) })
		assert.Len(t, api.received("Webhook-Id"), 2)
		assert.Len(t, p.Get(t, "/v1/contexts/"+p.ID+"/approvals").OK(t).Get("approvals").Array(), 1)
	})
}

func TestAMountsHeldRequestNamesItsAskerAndEndsWithTheMountOrTheContext(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		const mount = `await itx.openapi.mount({ name: "shop", ask: "never", baseUrl: vars.url, headers: vars.headers, spec: ` + refundSpec + ` });`
		vars := Object{"url": unreachedServer(t), "headers": Object{"authorization": "Bearer pasted"}}
		p.TryRun(t, "async (itx) => {"+mount+"}", vars).Fails(t, errs.BadRequest, "itx secrets set")
		delete(vars, "headers")
		p.CLI(t, "rules", "add", "rest", "deny").OK(t)
		p.CLI(t, "rules", "add", "writes", "hold", "--method", "POST").OK(t)
		assert.Regexp(t, `(?s)writes +hold.*rest +deny`, p.CLI(t, "rules").OK(t))
		agent := p.confinedChild(t, "support")
		for _, end := range []string{`await itx.revokeCapability({ name: "shop" });`, `await itx.contexts.delete("support");`} {
			p.eval(t, mount, vars)
			agent.runInBackground(t.Context(), `async (itx) => itx.shop.refund({})`, Object{})
			held := p.pendingApproval(t)
			assert.JSONEq(t, `["confined", "support"]`, held.Get("[requestedBy.kind,contextName]").Raw)
			p.eval(t, end)
			p.awaitField(t, "/approvals?state=withdrawn", `approvals.#(id=="`+held.Get("id").String()+`")`)
		}
		eventually(t, func(c *assert.CollectT) {
			assert.NotContains(c, p.eval(t, `return itx.streams.get("/approvals").getEvents();`).Raw, "/refunds")
		})
	})
}

func TestAStopRecordsTheAnswerToAnApprovedRequest(t *testing.T) {
	t.Parallel()
	isolated(t, []topology.Shape{topology.Single}, topology.Config{Args: allowLoopback}, func(t *testing.T, p *Project) {
		arrived := make(chan struct{})
		api := newUpstream(t, func(http.ResponseWriter, *http.Request) {
			close(arrived)
			time.Sleep(500 * time.Millisecond)
		})
		p.holdPosts(t)
		ctx, leave := context.WithCancel(t.Context())
		p.runInBackground(ctx, fetchStatus, Object{"url": api.URL, "method": "POST"})
		id := p.pendingApproval(t).Get("id").String()
		leave()
		p.decide(t, id, "approve")
		receive(t, arrived)
		require.NoError(t, p.Gateway.Terminate())
		require.NoError(t, p.Gateway.Start(bounded(t)))
		assert.JSONEq(t, `["completed", 200]`, p.outcomeOfApproval(t, id).Get("[kind,status]").Raw)
	})
}

func TestAPostThatAGateReleasesIsHeldAgainForAnotherOrigin(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		other := newUpstream(t, echoAuthorization)
		api := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
		})
		p.eval(t, `await itx.gate({ path: ["fetch"], verdict: "hold", condition: 'args[0].url.endsWith("/pay")' });`)
		agent := p.confinedChild(t, "support")
		replied := agent.runInBackground(t.Context(), fetchStatus, Object{"url": api.URL + "/pay", "method": "POST"})
		p.decide(t, p.pendingApproval(t).Get("id").String(), "approve")
		second := p.pendingApproval(t)
		assert.Equal(t, other.URL+"/", second.Get("call.url").String())
		assert.Empty(t, other.received("Accept"))
		p.decide(t, second.Get("id").String(), "approve")
		assert.EqualValues(t, http.StatusOK, receive(t, replied).OK(t).Get("result").Int())
	})
}

func TestARememberedOperationIsNotHeldAgain(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		api := newUpstream(t, echoAuthorization)
		p.eval(t, `await itx.openapi.mount({ name: "shop", baseUrl: vars.url, spec: `+refundSpec+` });`, Object{"url": api.URL})
		agent := p.confinedChild(t, "support")
		const refund = `async (itx) => { await itx.shop.refund({}); }`
		replied := agent.runInBackground(t.Context(), refund, Object{})
		p.Invoke(t, []string{"approvals", "decide"}, Object{"id": p.pendingApproval(t).Get("id").String(), "verdict": "approve", "remember": true}).OK(t)
		receive(t, replied).OK(t)
		agent.Run(t, refund)
		assert.Len(t, api.received("Accept"), 2)
	})
}

func TestADecisionSucceedsAsSoonAsARestartedReplicaIsReady(t *testing.T) {
	t.Parallel()
	isolated(t, []topology.Shape{topology.Cluster}, topology.Config{Args: allowLoopback}, func(t *testing.T, p *Project) {
		api := newUpstream(t, echoAuthorization)
		p.holdPosts(t)
		for i, process := range p.Deployment.Processes {
			p.invokeInBackground(t, []string{"fetch"}, api.URL, Object{"method": "POST"})
			id := p.pendingApproval(t).Get("id").String()
			require.NoError(t, process.Restart(bounded(t)))
			p.decide(t, id, "approve")
			assert.Equal(t, "completed", p.outcomeOfApproval(t, id).Get("kind").String())
			assert.Len(t, api.received("Accept"), i+1)
		}
	})
}
