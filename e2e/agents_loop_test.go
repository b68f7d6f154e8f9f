package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/errs"
	"github.com/itx/itx/internal/testenv/fakemodel"
)

func TestAnAgentActsByScriptsAndAnswers(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		m := scriptModel(t, p, obey)
		p.Run(t, `async (itx) => { await itx.provideCapability({ name: "orders", capability: itx.streams.get("/orders"), instructions: "The shop's orders." }) }`)
		a := p.NewAgent(t, "shop", Object{"instructions": "Be brief."})
		tail, err := p.Via(1).Streams().Tail(bounded(t), &streamsv1.TailRequest{Namespace: p.ID, Path: a.Path, FromNow: true})
		require.NoError(t, err)
		_, err = tail.Recv()
		require.NoError(t, err)

		assert.Equal(t, "echo: héllo wörld", a.Ask(t, "héllo wörld"))
		var streamed string
		for streamed != "echo: héllo wörld" {
			news, err := tail.Recv()
			require.NoError(t, err)
			for _, signal := range news.GetSignals() {
				require.Equal(t, agentEvents+"text-delta", signal.GetType())
				streamed += gjson.Get(signal.GetPayload(), "text").Str
			}
		}
		assert.Equal(t, "{\"n\":1}\n\nLogs:\n[log] working", a.Ask(t, `run: async (itx) => {
			console.log("working");
			await itx.sendMessage("One moment.");
			await itx.stream.append({ type: "note" });
			const [e]: { offset: number }[] = await itx.orders.append({ type: "placed" });
			return { n: e.offset };
		}`))
		assert.Equal(t, "One moment.", a.Await(t, "message-sent", 2).Get("text").Str)

		p.Run(t, `async (itx) => { await itx.agents.get("shop").context.provideCapability({ name: "refunds", capability: itx.streams.get("/refunds") }) }`)
		a.Ask(t, "and now?")
		requests := m.Requests()
		require.Len(t, requests, 4)
		first := requests[0]
		assert.Equal(t, []string{"exec_typescript"}, first.Tools)
		assert.Equal(t, a.Info(t).Get("context").Str, first.User)
		for _, told := range []string{"Be brief.", "itx.orders: The shop's orders.", "export interface Itx ", "/agents/shop"} {
			assert.Contains(t, first.System, told)
		}
		for i, r := range requests[1:] {
			assert.Equal(t, first.System, r.System, "the prefix is stable")
			assert.Equal(t, requests[i].Messages, r.Messages[:len(requests[i].Messages)])
		}
		last := requests[3].Messages
		assert.Contains(t, last[len(last)-2].Text, "itx.refunds")

		eventually(t, func(c *assert.CollectT) {
			ledger := p.Get(t, "/v1/streams/"+p.ID+"/itx/ai").OK(c).Get("events.#.payload").Array()
			var tokens int64
			for _, used := range ledger {
				assert.Equal(c, a.Path, used.Get("agent").Str)
				tokens += used.Get("usage.inputTokens").Int() + used.Get("usage.outputTokens").Int()
			}
			assert.Len(c, ledger, 4)
			assert.Equal(c, a.Info(t).Get("spent.tokens").Int(), tokens)
		})
	})
}

func TestEachCallOfAModelGetsOneResult(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		m := scriptModel(t, p, func(r fakemodel.Request) fakemodel.Reply {
			if len(r.Messages) > 1 {
				return obey(r)
			}
			return fakemodel.Reply{
				Text:  "Let me see.",
				Calls: []fakemodel.Call{{Name: "bash", Arguments: `{"command":"ls"}`}, {Name: "exec_typescript", Arguments: `{"code":"async (itx`}},
				Code: []string{
					`async (itx => {`, `async () => { console.warn("oh"); throw new Error("boom") }`, `async (itx) => itx.fetch("http://localhost/")`,
					`async () => "é".repeat(200_000)`, `async () => {}`,
				},
			}
		})
		a := p.NewAgent(t, "careless", nil)
		p.Run(t, `async (itx) => { await itx.gate({ name: "fetch", verdict: "deny" }) }`)
		assert.Equal(t, "undefined", a.Ask(t, "go"))
		results := m.Requests()[1].Messages[2:]
		require.Len(t, results, 7)
		for i, word := range []string{`no tool "bash"`, "whole JSON", "BAD_REQUEST", "boom", "FORBIDDEN", "start of 400002 bytes"} {
			assert.Contains(t, results[i].Text, word)
		}
		assert.Contains(t, results[3].Text, "[warn] oh")
		assert.Less(t, len(results[5].Text), 5000)
		file := a.Await(t, "script-settled", 6).Get("file").Str
		assert.Equal(t, "200000", a.Ask(t, fmt.Sprintf(`run: async (itx) => JSON.parse(await itx.workspace.readFile(%q)).length`, file)))
		assert.Equal(t, "[]", p.Run(t, `async (itx) => itx.workspace.glob("**")`).Raw, "the workspace is the agent's own")
	})
}

func TestAMessageQueuesOrInterrupts(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		thinking, release := make(chan fakemodel.Request, 1), make(chan struct{})
		m := scriptModel(t, p, func(r fakemodel.Request) fakemodel.Reply {
			reply := obey(r)
			if strings.HasPrefix(r.Last().Text, "slow") {
				reply.Before = func() {
					thinking <- r
					select {
					case <-release:
					case <-r.Context.Done():
					}
				}
			}
			return reply
		})
		a := p.NewAgent(t, "busy", nil)
		a.Tell(t, "slow 1")
		receive(t, thinking)
		a.Tell(t, "second")
		for range 2 {
			a.Call(t, "message", Object{"text": "third", "idempotencyKey": "k"}).OK(t)
		}
		assert.JSONEq(t, `{"triggers":{"pending":2,"runnable":0},"llmRequests":{"scheduled":0,"requested":0,"started":1},"runningScripts":0}`,
			p.Run(t, `async (itx) => itx.agents.get("busy").liveState.get()`).Get("runtimeChange.runtime").Raw)
		assert.Len(t, m.Requests(), 1, "one request at a time")
		release <- struct{}{}
		assert.Equal(t, "echo: third", a.Await(t, "message-sent", 2).Get("text").Str)
		assert.Len(t, m.Requests(), 2)

		a.Tell(t, "slow 2")
		open := receive(t, thinking)
		assert.Equal(t, "echo: stop", a.Call(t, "ask", Object{"text": "stop", "interrupt": true}).OK(t).Get("text").Str)
		receive(t, open.Context.Done())

		a.Tell(t, `run: async (itx) => { await itx.sendMessage("begun"); await new Promise((r) => setTimeout(r, 200_000)) }`)
		require.Equal(t, "begun", a.Await(t, "message-sent", 4).Get("text").Str)
		assert.Equal(t, "echo: enough", a.Call(t, "ask", Object{"text": "enough", "interrupt": true}).OK(t).Get("text").Str)
		assert.Equal(t, "interrupted", a.Await(t, "script-settled", 1).Get("state").Str)

		a.Call(t, "configure", Object{"config": Object{"debounceMs": 60_000}}).OK(t)
		a.Tell(t, "one")
		a.Call(t, "ask", Object{"text": "two", "timeoutMs": 50}).Fails(t, errs.Timeout, "did not answer")
		assert.EqualValues(t, 1, a.Info(t).Get("runtime.llmRequests.scheduled").Int())
		before := len(m.Requests())
		a.Call(t, "configure", Object{"config": Object{"debounceMs": 0}}).OK(t)
		assert.Equal(t, "echo: two", a.Await(t, "message-sent", 6).Get("text").Str)
		assert.Len(t, m.Requests(), before+1, "a burst is one request")

		a.Ask(t, `run: async (itx) => itx.agent.message("time is up", { afterMs: 300 })`)
		eventually(t, func(c *assert.CollectT) {
			assert.Contains(c, m.Requests()[len(m.Requests())-1].Last().Text, "scheduled for now]\ntime is up")
		})
		a.Call(t, "message", Object{"text": strings.Repeat("x", 200<<10)}).Fails(t, errs.LimitExceeded, "128 KiB")
		Agent{p.Caller, "nobody"}.Call(t, "message", Object{"text": "hi"}).Fails(t, errs.NotFound, "/agents/nobody")
	})
}

func TestAModelsFailuresAreTriedAgainOrTold(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		var attempts atomic.Int32
		scriptModel(t, p, func(r fakemodel.Request) fakemodel.Reply {
			switch {
			case r.Last().Text == "wrong key":
				return fakemodel.Reply{Status: http.StatusUnauthorized, Text: "Incorrect API key provided"}
			case attempts.Add(1) == 1:
				return fakemodel.Reply{Status: http.StatusTooManyRequests, RetryAfter: "1", Text: "Rate limit reached"}
			case attempts.Load() == 2:
				return fakemodel.Reply{Text: "Half an ans", Break: "close"}
			}
			return obey(r)
		})
		a := p.NewAgent(t, "unlucky", nil)
		assert.Equal(t, "echo: hello", a.Ask(t, "hello"))
		events := a.Events(t, "llm-request-*")
		require.Len(t, events, 6)
		assert.GreaterOrEqual(t, events[2].Get("createdAt").Time().Sub(events[1].Get("createdAt").Time()).Milliseconds(), int64(900), "Retry-After")
		assert.Len(t, a.Events(t, "message-sent"), 1)

		a.Call(t, "ask", Object{"text": "wrong key"}).Fails(t, errs.CapabilityError, "401", "Incorrect API key")
		assert.Contains(t, a.Await(t, "message-sent", 2).Get("text").Str, "Incorrect API key")
		assert.Equal(t, "echo: again", a.Ask(t, "again"))
	})
}

func TestHistoryIsCompactedBeforeTheWindowFills(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		var window atomic.Int64
		window.Store(40_000 * 4)
		m := scriptModel(t, p, func(r fakemodel.Request) fakemodel.Reply {
			switch {
			case int64(len(r.Body)) > window.Load():
				return fakemodel.Reply{Status: http.StatusBadRequest, Text: "This model's maximum context length is exceeded."}
			case len(r.Tools) == 0:
				return fakemodel.Reply{Text: "They sent filler."}
			case r.Last().Role == "user":
				return fakemodel.Reply{Code: []string{`async () => "r".repeat(6000)`}}
			}
			return fakemodel.Reply{Text: "ok"}
		})
		a := p.NewAgent(t, "talkative", Object{"contextTokens": 40_000})
		for i := range 12 {
			require.Equal(t, "ok", a.Ask(t, fmt.Sprint(i, strings.Repeat(" filler", 1000))))
		}
		assert.Empty(t, a.Events(t, "llm-request-failed"))
		assert.NotEmpty(t, a.Events(t, "history-compacted"))
		last := m.Requests()[len(m.Requests())-1]
		assert.Contains(t, last.Messages[0].Text, "They sent filler.")

		window.Store(int64(len(last.Body)) - 1000) // The window is smaller than it was said to be.
		assert.Equal(t, "ok", a.Ask(t, "more"))
		assert.True(t, a.Await(t, "llm-request-failed", 1).Get("overflowed").Bool())
	})
}

func TestLimitsPauseAnAgentAndThoseItSpawned(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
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

		spender := p.NewAgent(t, "spender", Object{"tokenBudget": 250})
		spender.Call(t, "ask", Object{"text": `run: async (itx) => { for (;;) await itx.ai.chat({ messages: [{ role: "user", content: "hi" }] }) }`}).
			Fails(t, errs.LimitExceeded, "budget of 250 tokens")
		assert.EqualValues(t, 300, spender.Info(t).Get("spent.tokens").Int())
		spender.Call(t, "ask", Object{"text": "hello?"}).Fails(t, errs.LimitExceeded, "budget")
		spender.Call(t, "configure", Object{"config": Object{"tokenBudget": 1000}}).OK(t)
		assert.Equal(t, "echo: hello", spender.Ask(t, "hello"))
	})
}

func TestAnAgentIsConfined(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		p.NewAgent(t, "expert", nil)
		p.NewAgent(t, "stranger", nil)
		a := p.NewAgent(t, "jailed", Object{"allow": [][]string{{"agents"}, {"streams"}, {"expert"}}})
		p.Run(t, `async (itx) => { await itx.provideCapability({ name: "expert", capability: itx.agents.get("expert") }) }`)
		attempts := map[string]string{
			`itx.fetch("http://localhost/")`:                                        "NOT_FOUND",
			`itx.streams.get("/agents/stranger").getEvents()`:                       "NOT_FOUND",
			`itx.streams.get("/agents").getEvents()`:                                "NOT_FOUND",
			`itx.agents.get("/agents/stranger").message("hi")`:                      "NOT_FOUND",
			`itx.agents.get("/agents/new").create()`:                                "NOT_FOUND",
			`itx.agent.configure({ allow: [["fetch"]] })`:                           "FORBIDDEN",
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
		assert.Contains(t, kid.Ask(t, `run: async (itx) => itx.fetch("http://localhost/")`), "NOT_FOUND", "it has no more than its parent")
		assert.Contains(t, kid.Ask(t, `run: async (itx) => itx.parent.sendMessage("as my parent")`), "NOT_FOUND")
		a.Call(t, "configure", Object{"config": Object{"allow": [][]string{}}}).OK(t)
		assert.Equal(t, `["agent:durable-object","sendMessage:durable-object","stream:durable-object","search:loopback","workspace:loopback"]`,
			a.Ask(t, `run: async (itx) => (await itx.describe()).capabilities.map((c) => c.name + ":" + c.kind)`))

		// An agent that is made from a guarded context stays under its guards, and the typed door has them too.
		narrow := p.At(p.Run(t, `async (itx) => (await itx.narrow({ name: "n", allow: [["agents", "/agents/guarded"]] }).describe()).context`).Str)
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
	})
}
