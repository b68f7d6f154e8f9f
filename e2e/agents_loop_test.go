package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/testing/fakemodel"
	"github.com/itx/itx/internal/wire/errs"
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
		for _, told := range []string{"Be brief.", "itx.orders: The shop's orders.", "Today is "} {
			assert.Contains(t, first.System, told)
		}
		assert.Less(t, len(first.Body), 1500*4, "about four bytes make a token")
		for i, r := range requests[1:] {
			assert.Equal(t, first.System, r.System, "the prefix is stable")
			assert.Equal(t, requests[i].Messages, r.Messages[:len(requests[i].Messages)])
		}
		last := requests[3].Messages
		assert.Contains(t, last[len(last)-2].Text, "itx.refunds")
		assert.NotContains(t, last[len(last)-2].Text, "itx.orders", "only the change is sent")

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
	oneProcess(t, func(t *testing.T, p *Project) {
		denied := unreachedServer(t)
		m := scriptModel(t, p, func(r fakemodel.Request) fakemodel.Reply {
			if len(r.Messages) > 1 {
				return obey(r)
			}
			return fakemodel.Reply{
				Text:  "Let me see.",
				Calls: []fakemodel.Call{{Name: "bash", Arguments: `{"command":"ls"}`}, {Name: "exec_typescript", Arguments: `{"code":"async (itx`}},
				Code: []string{
					`async (itx => {`, `async () => { console.warn("oh"); throw new Error("boom") }`, fmt.Sprintf("async (itx) => itx.fetch(%q)", denied),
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
	oneProcess(t, func(t *testing.T, p *Project) {
		var attempts atomic.Int32
		var retryAfter atomic.Pointer[time.Time]
		scriptModel(t, p, func(r fakemodel.Request) fakemodel.Reply {
			switch {
			case r.Last().Text == "wrong key":
				return fakemodel.Reply{Status: http.StatusUnauthorized, Text: "Incorrect API key provided"}
			case attempts.Add(1) == 1:
				retryAfter.Store(new(time.Now().Add(time.Second)))
				return fakemodel.Reply{Status: http.StatusTooManyRequests, RetryAfter: "1", Text: "Rate limit reached"}
			case attempts.Load() == 2:
				assert.True(t, time.Now().After(*retryAfter.Load()), "the retry came before Retry-After had passed")
				return fakemodel.Reply{Text: "Half an ans", Break: "close"}
			}
			return obey(r)
		})
		a := p.NewAgent(t, "unlucky", nil)
		assert.Equal(t, "echo: hello", a.Ask(t, "hello"))
		assert.Len(t, a.Events(t, "llm-request-*"), 6)
		assert.Len(t, a.Events(t, "message-sent"), 1)

		a.Call(t, "ask", Object{"text": "wrong key"}).Fails(t, errs.CapabilityError, "401", "Incorrect API key")
		assert.NotContains(t, a.Await(t, "message-sent", 2).Get("text").Str, "key", "an end user reads the notice")
		assert.Equal(t, "echo: again", a.Ask(t, "again"))
	})
}

func TestHistoryIsCompactedBeforeTheWindowFills(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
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
