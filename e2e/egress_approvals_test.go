package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

func (c Caller) holdPosts(t *testing.T) {
	t.Helper()
	c.Run(t, `async (itx) => itx.egress.setRules([{ key: "writes", match: { methods: ["POST"] }, verdict: "hold" }])`)
}

// pendingApproval waits until one approval is pending, and returns it.
func (c Caller) pendingApproval(t *testing.T) gjson.Result {
	t.Helper()
	return c.awaitField(t, "/approvals?state=pending", "approvals.0")
}

func (c Caller) outcomeOfApproval(t *testing.T, id string) gjson.Result {
	t.Helper()
	return c.awaitField(t, "/approvals/"+id, "approval.outcome")
}

func (c Caller) awaitField(t *testing.T, route, field string) (found gjson.Result) {
	t.Helper()
	eventually(t, func(collect *assert.CollectT) {
		reply, err := c.Send(bounded(t), http.MethodGet, "/v1/contexts/"+c.Ref+route, nil)
		require.NoError(collect, err)
		found = reply.Get(field)
		require.True(collect, found.Exists(), reply.Body)
	})
	return found
}

func (c Caller) decide(t *testing.T, id, verdict string) {
	t.Helper()
	c.Post(t, "/v1/contexts/"+c.Ref+"/approvals/"+id+":decide", Object{"verdict": verdict}).OK(t)
}

func TestAnAgentsRequestWaitsForAnApprover(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		api := newUpstream(t, echoAuthorization)
		agent, sibling, approver := p.confinedChild(t, "agent"), p.confinedChild(t, "sibling"), p.NewToken(t, Object{"role": "approver"}).Via(1)
		p.setSecret(t, Object{"path": "/secrets/key", "material": "sk_live_12345", "origins": []string{api.URL}, "sharedWith": []string{agent.Ref}})
		p.holdPosts(t)
		vars := Object{"url": api.URL + "/refunds", "method": "POST"}

		replied := agent.runInBackground(t.Context(), fetchWithKey, vars)
		held := approver.pendingApproval(t)
		id := held.Get("id").String()
		assert.Equal(t, agent.Ref, held.Get("context").String())
		assert.NotEmpty(t, held.Get("requestedBy.executionId").String())
		assert.Equal(t, `Bearer getSecret("/secrets/key")`, held.Get(`call.headers.#(name=="authorization").value`).String())

		agent.Invoke(t, []string{"approvals", "decide"}, Object{"id": id, "verdict": "approve"}).Fails(t, errs.Forbidden)
		agent.Post(t, "/v1/contexts/"+agent.Ref+"/approvals/"+id+":decide", Object{"verdict": "approve"}).Fails(t, errs.Forbidden)
		agent.Invoke(t, []string{"egress", "setRules"}, []any{}).Fails(t, errs.Forbidden)
		sibling.Get(t, "/v1/contexts/"+sibling.Ref+"/approvals/"+id).Fails(t, errs.NotFound)
		assert.NotEqual(t, http.StatusOK, approver.Get(t, "/v1/contexts/"+p.ID+"/secrets").Status)
		assert.Empty(t, api.received("Authorization"))

		approver.CLI(t, "approvals", "approve", id).OK(t)
		assert.Equal(t, "Bearer [REDACTED]", receive(t, replied).OK(t).Get("result").String())

		replied = agent.runInBackground(t.Context(), fetchWithKey, vars)
		approver.decide(t, approver.pendingApproval(t).Get("id").String(), "reject")
		receive(t, replied).refused(t, "rejected")
		assert.Equal(t, []string{"Bearer sk_live_12345"}, api.received("Authorization"))
	})
}

func TestAWaitingScriptsClockIsStopped(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		api := newUpstream(t, echoAuthorization)
		p.Run(t, `async (itx) => itx.egress.setRules([{ key: "all", match: {}, verdict: "hold", timeoutMs: 10_000 }])`)
		reply := p.Post(t, "/v1/contexts/"+p.ID+":run", Object{"code": `async () => fetch(vars.url).catch((e) => e.details.reason)`, "vars": Object{"url": api.URL}, "timeoutMs": 9000})
		assert.Equal(t, "expired", reply.OK(t).Get("result").String())
	})
}

func TestAGateHoldsOnlyTheCallsThatMeetItsCondition(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		replied := p.runInBackground(t.Context(), `async (itx) => {
			const made = [];
			await itx.provideCapability({ name: "shop", capability: { refund: ({ amount }) => made.push(amount) } });
			await itx.gate({ path: ["shop", "refund"], verdict: "hold", condition: "args[0].amount > 50" });
			await itx.shop.refund({ amount: 20 });
			return [await itx.shop.refund({ amount: 70 }), made];
		}`, Object{})
		held := p.pendingApproval(t)
		assert.JSONEq(t, `[["shop", "refund"], [{"amount": 70}]]`, held.Get("[call.path,call.args]").Raw)
		p.Via(1).decide(t, held.Get("id").String(), "approve")
		assert.JSONEq(t, `[2, [20, 70]]`, receive(t, replied).OK(t).Get("result").Raw)
		assert.JSONEq(t, `{"kind": "completed", "result": 2}`, p.outcomeOfApproval(t, held.Get("id").String()).Raw)
	})
}

func TestTheGoSDKWaitsForAnApprovalAndARevokedTokenReleasesNothing(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		api := newUpstream(t, echoAuthorization)
		p.holdPosts(t)
		made := p.Post(t, "/v1/contexts/"+p.ID+"/tokens", Object{"name": "short-lived"}).OK(t)
		sdk, err := client.Connect(bounded(t), p.Gateway.URL(), made.Get("token").String())
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, sdk.Close()) })
		statuses := make(chan int, 2)
		post := func() {
			status := 0
			if response, err := sdk.Context(p.ID).HTTPClient().Post(api.URL, "text/plain", strings.NewReader("data")); err == nil { //nolint:noctx // Closing the client ends it.
				status = response.StatusCode
				assert.NoError(t, response.Body.Close())
			}
			statuses <- status
		}
		go post()
		p.decide(t, p.pendingApproval(t).Get("id").String(), "approve")
		assert.Equal(t, http.StatusOK, receive(t, statuses))

		go post()
		id := p.pendingApproval(t).Get("id").String()
		p.Invoke(t, []string{"tokens", "revoke"}, made.Get("id").String()).OK(t)
		assert.Zero(t, receive(t, statuses))
		p.decide(t, id, "approve")
		assert.Equal(t, "withdrawn", p.awaitField(t, "/approvals/"+id, "approval.state").String())
		assert.Len(t, api.received("Accept"), 1)
	})
}

func TestARequestHeldAcrossACrashIsSentExactlyOnce(t *testing.T) {
	t.Parallel()
	isolated(t, bothShapes, topology.Config{Args: allowLoopback}, func(t *testing.T, p *Project) {
		arrived := make(chan string, 8)
		api := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			arrived <- r.URL.Path
			if r.URL.Path == "/slow" {
				<-r.Context().Done()
			}
			echoAuthorization(w, r)
		})
		p.setSecret(t, Object{"path": "/secrets/key", "material": "sk_live_12345", "origins": []string{api.URL}})
		p.holdPosts(t)

		// One request is out when the crash comes, and one is still held.
		p.runInBackground(t.Context(), fetchWithKey, Object{"url": api.URL + "/slow", "method": "POST"})
		out := p.pendingApproval(t).Get("id").String()
		p.decide(t, out, "approve")
		assert.Equal(t, "/slow", receive(t, arrived))
		replied := p.runInBackground(t.Context(), fetchWithKey, Object{"url": api.URL + "/held", "method": "POST"})
		held := p.pendingApproval(t).Get("id").String()
		p.Deployment.crashService(t, "egress")

		assert.Equal(t, "unknown", p.outcomeOfApproval(t, out).Get("kind").String())
		assert.Equal(t, held, p.pendingApproval(t).Get("id").String())
		p.decide(t, held, "approve")
		p.Via(1).decide(t, held, "approve")
		assert.Equal(t, "completed", p.outcomeOfApproval(t, held).Get("kind").String())
		reply := receive(t, replied)
		if p.Deployment.Shape == topology.Cluster {
			assert.Equal(t, "Bearer [REDACTED]", reply.OK(t).Get("result").String(), "the script ran in another process, and waited on")
		}
		assert.Equal(t, "/held", receive(t, arrived))
		assert.Equal(t, []string{"Bearer sk_live_12345", "Bearer sk_live_12345"}, api.received("Authorization"))
	})
}
