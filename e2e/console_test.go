package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

// browse runs a file of browser tests in Chromium.
func browse(t *testing.T, p *Project, file string, env ...string) {
	t.Helper()
	repoPath(t, "e2e/console/node_modules")
	for _, name := range []string{"ITX_TEST_BROWSER", "ITX_TEST_PAGES", "ITX_TEST_PATIENCE_MS", "ITX_TEST_SCREENSHOTS"} {
		if value := os.Getenv(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	nodeTests(t, p, "e2e/console/"+file, append(env, "ITX_ADMIN_TOKEN="+p.Deployment.AdminToken)...)
}

func TestConsolePages(t *testing.T) {
	t.Parallel()
	p := sharedProject(t, topology.Single)
	scriptModel(t, p, consoleModel)
	browse(t, p, "run.js")
}

func TestExplainAgreesWithDispatch(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		child := p.Run(t, `async (itx) => {
			await itx.provideCapability({ name: "log", capability: await itx.streams.get("/members") });
			await itx.gate({ name: "log.signal", verdict: "deny" });
			await itx.gate({ name: "log.append", verdict: "hold", condition: "args[0].type == 'big'" });
			return (await itx.narrow({ name: "child", allow: [["log"], ["streams"]] }).describe()).context;
		}`).String()
		agent := p.NewToken(t, Object{"context": child})
		agent.Run(t, `async (itx) => void await itx.provideCapability({ name: "log", capability: await itx.streams.get("own") })`)
		explain := func(c Caller, query string) Reply { return c.Get(t, "/v1/contexts/"+child+":explain?"+query) }

		// What confined code provides answers that code, and no member.
		asMember := explain(p.Caller, "path=log&path=append").OK(t)
		assert.JSONEq(t, `{"context": "`+p.ID+`", "name": "log"}`, asMember.Get("answerer").Raw)
		assert.Equal(t, `["append"]`, asMember.Get("rest").Raw)
		assert.Equal(t, "hold", asMember.Get("gates.0.verdict").String())
		assert.Equal(t, "/members", p.At(child).Invoke(t, []string{"log", "append"}, Object{"type": "t"}).OK(t).Get("result.0.path").String())
		assert.Equal(t, child, explain(p.Caller, "path=log&path=append&confined=true").OK(t).Get("answerer.context").String())
		assert.Contains(t, agent.Invoke(t, []string{"log", "append"}, Object{"type": "t"}).OK(t).Get("result.0.path").String(), "/own")
		for query, outcome := range map[string]string{"path=log&path=signal": "denied", "path=fetch": "missing", "path=describe": "kernel"} {
			assert.Equal(t, outcome, explain(p.Caller, query).OK(t).Get("outcome").String(), query)
		}

		chain := p.Get(t, "/v1/contexts/"+child+":chain").OK(t)
		assert.JSONEq(t, `["`+child+`", "`+p.ID+`", "defaults"]`, chain.Get("chain.#.context").Raw)
		assert.Equal(t, p.ID, chain.Get("chain.0.entries.0.shadowedBy.context").String())
		assert.True(t, chain.Get(`chain.2.entries.#(entry.name=="fetch").hidden`).Bool())
		assert.False(t, chain.Get(`chain.2.entries.#(entry.name=="streams").hidden`).Bool())

		explain(agent, "path=log").Fails(t, errs.Forbidden, "confined")
		agent.Get(t, "/v1/contexts/"+child+":chain").Fails(t, errs.Forbidden, "confined")
		explain(p.Deployment.NewProject(t).Caller, "path=log").Fails(t, errs.NotFound)
	})
}

func TestUsageOutlastsARestart(t *testing.T) {
	t.Parallel()
	p := deploy(t, topology.Config{Shape: topology.Single}).NewProject(t)
	call := func() {
		p.Invoke(t, []string{"streams", "list"}).OK(t)
		p.Invoke(t, []string{"streams", "nothing"}).Fails(t, errs.NotFound)
	}
	for range 2 {
		call()
		require.NoError(t, p.Gateway.Terminate())
		require.NoError(t, p.Gateway.Start(bounded(t)))
	}
	call()
	for _, hours := range []string{"1", "24", "2160"} {
		var calls, failures int64
		for _, row := range p.Get(t, "/v1/contexts/self/usage?hours="+hours).OK(t).Get("usage").Array() {
			assert.Equal(t, "streams", row.Get("capability").String())
			calls, failures = calls+row.Get("calls").Int(), failures+row.Get("errors").Int()
		}
		assert.Equal(t, []int64{6, 3}, []int64{calls, failures}, "over %s hours", hours)
	}
	p.Get(t, "/v1/contexts/self/usage?hours=2161").Fails(t, errs.BadRequest, "hours")
	p.NewToken(t, Object{"context": p.ID}).Get(t, "/v1/contexts/self/usage").Fails(t, errs.Forbidden)
	assert.Empty(t, p.Deployment.NewProject(t).Get(t, "/v1/contexts/self/usage").OK(t).Get("usage").Array())
}
