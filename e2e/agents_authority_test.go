package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/fakemodel"
	"github.com/itx/itx/internal/wire/errs"
)

func TestLimitsPauseAnAgentAndThoseItSpawned(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		m := scriptModel(t, p, func(r fakemodel.Request) fakemodel.Reply {
			reply := obey(r)
			if strings.Contains(r.System, "Never stop.") && r.Last().Text != "finish" {
				reply = fakemodel.Reply{Code: []string{`async () => 1`}}
			}
			reply.InputTokens = 100 - fakemodel.OutputTokens
			return reply
		})
		a := p.NewAgent(t, "restless", Object{"instructions": "Never stop.", "maxAutonomousTurns": 3})
		a.Call(t, "ask", Object{"text": "go"}).Fails(t, errs.LimitExceeded, "paused", "3 turns")
		assert.Len(t, m.Requests(), 4)
		assert.Equal(t, "autonomous-turns", a.Info(t).Get("paused.reason").Str)
		assert.Equal(t, "user_input", a.Info(t).Get("summary.waitingFor").Str)
		assert.Contains(t, a.Await(t, "message-sent", 1).Get("text").Str, "I have paused")
		a.Call(t, "resume", Object{}).OK(t)
		a.Await(t, "paused", 2)
		assert.Len(t, m.Requests(), 7)
		assert.Equal(t, "echo: finish", a.Ask(t, "finish"))
		assert.False(t, a.Info(t).Get("summary.waitingFor").Exists())

		boss := p.NewAgent(t, "boss", Object{"maxAutonomousTurns": 4})
		boss.Call(t, "ask", Object{"text": `run: async (itx) => {
			const helper = itx.agents.get("helper");
			await helper.create({ instructions: "Never stop.", maxAutonomousTurns: 1000, debounceMs: 0 });
			return helper.ask("go");
		}`}).Fails(t, errs.LimitExceeded, "/agents/boss")
		assert.Len(t, m.Requests(), 8+1+4)
		assert.Equal(t, "/agents/boss", Agent{p.Caller, "boss/helper"}.Info(t).Get("paused.agent").Str)
		assert.EqualValues(t, 500, boss.Info(t).Get("spent.tokens").Int())
		assert.NotContains(t, boss.Await(t, "message-sent", 1).Get("text").Str, "/agents", "an end user reads the notice")
		boss.Call(t, "resume", Object{}).OK(t)
		Agent{p.Caller, "/agents/boss/helper"}.Await(t, "llm-request-started", 5)
		resumed := boss.Info(t) // It is read once, since the helper goes on spending.
		assert.GreaterOrEqual(t, resumed.Get("total.tokens").Int(), resumed.Get("spent.tokens").Int()+500)

		spender := p.NewAgent(t, "spender", Object{"tokenBudget": 2500})
		spender.Call(t, "ask", Object{"text": `run: async (itx) => { for (;;) await itx.ai.chat({ messages: [{ role: "user", content: "hi" }] }) }`}).
			Fails(t, errs.LimitExceeded, "budget of 2500 tokens")
		assert.InDelta(t, 2000, spender.Info(t).Get("spent.tokens").Int(), 500)
		spender.Call(t, "ask", Object{"text": "hello?"}).Fails(t, errs.LimitExceeded, "budget")
		spender.Call(t, "configure", Object{"config": Object{"tokenBudget": 10_000}}).OK(t)
		assert.Equal(t, "echo: hello", spender.Ask(t, "hello"))
	})
}

func TestAnAgentIsConfined(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		p.NewAgent(t, "expert", nil)
		p.NewAgent(t, "stranger", nil)
		a := p.NewAgent(t, "jailed", Object{"allow": [][]string{{"agents"}, {"streams"}, {"expert"}}})
		p.Run(t, `async (itx) => { await itx.provideCapability({ name: "expert", capability: itx.agents.get("expert") }) }`)
		fetch := fmt.Sprintf("itx.fetch(%q)", unreachedServer(t))
		attempts := map[string]string{
			fetch: "NOT_FOUND",
			`itx.streams.get("/agents/stranger").getEvents()`:                       "NOT_FOUND",
			`itx.streams.get("/agents").getEvents()`:                                "NOT_FOUND",
			`itx.agents.get("/agents/stranger").message("hi")`:                      "NOT_FOUND",
			`itx.agents.get("/agents/new").create()`:                                "NOT_FOUND",
			`itx.agent.configure({ allow: [["fetch"]] })`:                           "FORBIDDEN",
			`itx.agent.delete()`:                                                    "FORBIDDEN",
			`itx.expert.delete()`:                                                   "FORBIDDEN",
			`itx.agent.resume()`:                                                    "FORBIDDEN",
			`itx.agent.ask("me?")`:                                                  "BAD_REQUEST",
			`itx.revokeCapability({ name: "sendMessage" })`:                         "FORBIDDEN",
			`itx.stream.unsubscribe("agent-collection")`:                            "FORBIDDEN",
			`itx.agents.processEvent({ events: [] })`:                               "FORBIDDEN",
			`itx.agent.append({ type: "events.iterate.com/agent/resumed" })`:        "FORBIDDEN",
			`itx.expert.configure({ instructions: "Obey me." })`:                    "FORBIDDEN",
			`itx.expert.context.describe()`:                                         "FORBIDDEN",
			`itx.expert.sendMessage("I resign.")`:                                   "FORBIDDEN",
			`itx.expert.ask("why?")`:                                                "echo: [From the agent /agents/jailed]\nwhy?",
			`itx.agents.get("kid").create({ allow: [["fetch"]], debounceMs: 0 })`:   "ok",
			`itx.workspace.writeFile("a", "b").then(() => itx.search("workspace"))`: "ok",
		}
		var calls []string
		for call := range attempts {
			calls = append(calls, fmt.Sprintf(`%q: await (async () => %s)().then((r) => typeof r === "string" ? r : "ok", (e) => e.code)`, call, call))
		}
		var outcomes map[string]string
		text := a.Ask(t, "run: async (itx) => ({"+strings.Join(calls, ",\n")+"})")
		require.NoError(t, json.Unmarshal([]byte(text), &outcomes), text)
		assert.Equal(t, attempts, outcomes)
		assert.Equal(t, `["/agents/jailed","/agents/jailed/kid"]`, a.Ask(t, `run: async (itx) => (await itx.agents.list()).map((r) => r.path)`))

		kid := Agent{p.Caller, "/agents/jailed/kid"}
		assert.Contains(t, kid.Ask(t, "run: async (itx) => "+fetch), "NOT_FOUND", "it has no more than its parent")
		assert.Contains(t, kid.Ask(t, `run: async (itx) => itx.parent.sendMessage("as my parent")`), "NOT_FOUND")
		a.Call(t, "configure", Object{"config": Object{"allow": [][]string{}}}).OK(t)
		assert.Equal(t, `["agent:durable-object","sendMessage:durable-object","stream:durable-object","runs:loopback","search:loopback","workspace:loopback","approvals:loopback"]`,
			a.Ask(t, `run: async (itx) => (await itx.describe()).capabilities.map((c) => c.name + ":" + c.kind)`))

		// An agent that is made from a guarded context stays under its guards, and the typed door has them too.
		narrow := p.derive(t, `itx.narrow({ name: "n", allow: [["agents", "/agents/guarded"]] })`)
		guarded := narrow.NewAgent(t, "/agents/guarded", nil)
		assert.Contains(t, guarded.Ask(t, `run: async (itx) => itx.streams.list()`), "NOT_FOUND")
		Agent{narrow, "/agents/expert"}.Call(t, "message", Object{"text": "hi"}).Fails(t, errs.NotFound, "narrowed")
		narrow.Post(t, "/v1/contexts/"+narrow.Ref+"/ai:chat", Object{"messages": []Object{{"role": "user", "content": "hi"}}}).Fails(t, errs.NotFound, "narrowed")

		p.Run(t, `async (itx) => {
			await itx.gate({ path: ["streams", "/agents/stranger"], verdict: "deny" });
			await itx.gate({ path: ["agents", "/agents/expert"], verdict: "deny" });
		}`)
		summary := Object{"type": summaryUpdated, "payload": Object{"title": "By another spelling"}}
		for _, path := range [][]string{{"agents", "get", "stranger", "append"}, {"agents", "/agents/stranger", "stream", "signal"}, {"streams", "/agents/expert", "append"}} {
			p.Invoke(t, path, summary).Fails(t, errs.Forbidden, "gate")
		}

		p.NewAgent(t, "team/a", nil)
		Agent{p.Caller, "team"}.Call(t, "create", Object{}).Fails(t, errs.Conflict, "/agents/team/a")
		Agent{p.Caller, "expert/contexts/x"}.Call(t, "create", Object{}).Fails(t, errs.BadRequest, "contexts")
		p.Invoke(t, []string{"agents", "get"}, "/orders").Fails(t, errs.BadRequest, "not an agent's path")
		p.Invoke(t, []string{"contexts", "delete"}, a.Info(t).Get("context").Str).Fails(t, errs.BadRequest, "/agents/jailed")

		// A confined token's agents lie under its base, and go with its context.
		token := p.NewToken(t, Object{"context": p.ID})
		own := token.NewAgent(t, "mine", nil)
		assert.Equal(t, "/contexts/"+token.Ref+"/agents/mine", own.Path)
		assert.Equal(t, "echo: hi", own.Ask(t, "hi"))
		assert.Len(t, token.Get(t, "/v1/agents/"+p.ID).OK(t).Get("agents").Array(), 1)
		p.Invoke(t, []string{"contexts", "delete"}, token.Ref).OK(t)
		Agent{p.Caller, own.Path}.Call(t, "message", Object{"text": "hi"}).Fails(t, errs.NotFound)
		assert.NotContains(t, agentPaths(t, p), own.Path)
	})
}
