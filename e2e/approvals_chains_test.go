package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
)

func TestARequestThatAMembersShadowSendsOnIsHeldForItsAsker(t *testing.T) {
	for name, send := range map[string]string{"parent": "(await this.env.ITX.get()).parent.fetch(request)", "global": "fetch(request)"} {
		t.Run(name, func(t *testing.T) {
			oneProcess(t, func(t *testing.T, p *Project) {
				api := newUpstream(t, echoAuthorization)
				p.eval(t, `await itx.provideCapability({ name: "fetch", capability: { type: "dynamic-worker", source: { type: "inline", mainModule: "m.js", modules: { "m.js": vars.code } } } });`,
					Object{"code": `import { WorkerEntrypoint } from "cloudflare:workers"; export default class extends WorkerEntrypoint { async fetch(request) { return ` + send + `; } }`})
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
