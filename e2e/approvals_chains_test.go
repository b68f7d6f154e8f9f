package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
)

func TestARequestThatAMembersShadowSendsOnIsHeldForItsAsker(t *testing.T) {
	const code = `import { WorkerEntrypoint } from "cloudflare:workers";
		export default class extends WorkerEntrypoint { async call({ args }) { return (await this.env.ITX.get()).parent.fetch(...args); } }`
	const worker = `{ type: "dynamic-worker", source: { type: "inline", mainModule: "m.js", modules: { "m.js": vars.code } } }`
	for name, provide := range map[string]string{
		"worker": `await itx.provideCapability({ name: "fetch", capability: ` + worker + ` });`,
		"alias": `await itx.provideCapability({ name: "audit", capability: ` + worker + ` });
			await itx.provideCapability({ name: "fetch", capability: itx.audit });`,
	} {
		t.Run(name, func(t *testing.T) {
			oneProcess(t, func(t *testing.T, p *Project) {
				api := newUpstream(t, echoAuthorization)
				p.eval(t, provide, Object{"code": code})
				p.Run(t, fetchStatus, Object{"url": api.URL})
				agent := p.confinedChild(t, "support")
				replied := agent.runInBackground(t.Context(), fetchStatus, Object{"url": api.URL})
				held := p.pendingApproval(t)
				assert.JSONEq(t, `[true, "confined", "support"]`, held.Get("[byDefault,requestedBy.kind,contextName]").Raw)
				assert.Len(t, api.received("Accept"), 1)
				p.CLI(t, "approvals", "approve", held.Get("id").String(), "--remember").OK(t)
				assert.EqualValues(t, http.StatusOK, receive(t, replied).OK(t).Get("result").Int())
				agent.Run(t, fetchStatus, Object{"url": api.URL})
				assert.Len(t, api.received("Accept"), 3)
			})
		})
	}
}

func TestARequestThatAGateReleasedAndARuleHoldsOutlastsACrash(t *testing.T) {
	t.Parallel()
	isolated(t, []topology.Shape{topology.Single}, topology.Config{Args: allowLoopback}, func(t *testing.T, p *Project) {
		api := newUpstream(t, echoAuthorization)
		p.holdPosts(t)
		p.eval(t, `await itx.gate({ name: "fetch", verdict: "hold" });`)
		agent := p.confinedChild(t, "support")
		run := agent.Invoke(t, []string{"runs", "start"}, Object{"code": fetchStatus, "vars": Object{"url": api.URL, "method": "POST"}}).OK(t).Get("result.executionId").String()
		first := p.pendingApproval(t).Get("id").String()
		p.decide(t, first, "approve")
		second := p.pendingApproval(t).Get("id").String()
		require.NotEqual(t, first, second)
		p.Deployment.crashService(t, "egress")

		p.decide(t, second, "approve")
		assert.Equal(t, "completed", p.outcomeOfApproval(t, first).Get("kind").String())
		assert.EqualValues(t, http.StatusOK, agent.Invoke(t, []string{"runs", "wait"}, run).OK(t).Get("result.result").Int())
		assert.Len(t, api.received("Accept"), 1)
	})
}

func TestAShadowOverCapnWebSendsEachRequestOnForItsOwnAsker(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		nodeTests(t, p, "e2e/capnweb/shadow.test.js", "API_URL="+newUpstream(t, echoAuthorization).URL)
	})
}
