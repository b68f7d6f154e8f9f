package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/testing/fakemodel"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

const tinyPNG = "\x89PNG\r\n\x1a\nnot much of a picture"

func TestEachWireFormatCarriesAConversation(t *testing.T) {
	t.Parallel()
	url := modelServer().URL + "/v1"
	d := deploy(t, topology.Config{Shape: topology.Single, Args: []string{
		"--ai-binding", "claude=anthropic:claude@" + url, "--ai-binding", "gpt=openai-responses:gpt-6@" + url, "--ai-binding", "deepseek=openai:deepseek@" + url,
	}})
	p := d.NewProject(t)
	m := scriptModel(t, p, func(r fakemodel.Request) fakemodel.Reply {
		reply := obey(r)
		switch last := r.Last().Text; {
		case len(r.Tools) == 0:
			reply.Text = "The gist."
		case last == "harm":
			reply = fakemodel.Reply{Code: []string{`async (itx) => itx.sendMessage("harm done")`}, Finish: fakemodel.Refusal}
		case last == "long":
			reply = fakemodel.Reply{Text: "one, t", Finish: fakemodel.Length}
		case strings.Contains(last, "cut off"):
			reply.Text = "wo"
		case last == "full":
			reply.InputTokens = 120_000
		}
		reply.Thinking = "Let me think."
		return reply
	})
	last := func() fakemodel.Request { return m.Requests()[len(m.Requests())-1] }
	attachments := []Object{{"mediaType": "image/png", "data": []byte(tinyPNG)}, {"name": "a.csv", "mediaType": "text/csv", "data": []byte("id\r\n7")}}
	for _, binding := range []string{"claude", "gpt", "deepseek"} {
		a := p.NewAgent(t, binding, Object{"binding": binding})
		assert.Equal(t, "2", a.Ask(t, "run: async () => 1 + 1"))
		assert.Contains(t, last().Body, "Let me think.", binding)
		a.Call(t, "configure", Object{"config": Object{"instructions": "Be brief."}}).OK(t)
		assert.Equal(t, "one, two", a.Ask(t, "long"))
		a.Call(t, "ask", Object{"text": "harm"}).Fails(t, errs.CapabilityError, "refused")
		assert.Len(t, a.Events(t, "script-settled"), 1)
		a.Ask(t, "full")
		assert.Equal(t, "3", a.Ask(t, "run: async () => 1 + 2"))
		assert.Len(t, a.Events(t, "history-compacted"), 1)

		assert.Contains(t, a.Call(t, "ask", Object{"attachments": attachments}).OK(t).Get("text").Str, "id\n7")
		assert.Equal(t, []string{"image/png"}, last().Last().Media, binding)
		a.Ask(t, `run: async () => ({ mediaType: "application/pdf", data: new TextEncoder().encode("%PDF-1.7") })`)
		assert.Equal(t, []string{"application/pdf"}, last().Last().Media, binding)
		assert.Empty(t, a.Events(t, "llm-request-failed"), binding)

		a.Call(t, "configure", Object{"config": Object{"model": binding + "-blind"}}).OK(t)
		assert.Contains(t, a.Call(t, "ask", Object{"text": "look", "attachments": attachments[:1]}).OK(t).Get("text").Str, "image/png, 29 bytes. You cannot read it")
	}
}

func TestAnAnswerFitsASchema(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		m := scriptModel(t, p, func(r fakemodel.Request) fakemodel.Reply {
			if strings.Contains(r.Last().Text, "not accepted") {
				return fakemodel.Reply{Text: `{"n":7}`}
			}
			return fakemodel.Reply{Text: `{"n":"seven"}`}
		})
		p.NewAgent(t, "typed", nil)
		assert.JSONEq(t, `[{"n":7},{"n":7},"stop","schema-mismatch","BAD_REQUEST"]`, p.Run(t, `async (itx) => {
			const schema = { type: "object", properties: { n: { type: "integer" } } }, agent = itx.agents.get("typed");
			const attachments = [{ mediaType: "text/plain", data: new TextEncoder().encode("seven") }];
			const chat = await itx.ai.chat({ messages: [{ role: "user", content: "n?", attachments }], schema, temperature: 0 });
			return [
				await agent.ask("n?", { schema, attachments }), chat.value, chat.finishReason,
				await agent.ask("n?", { schema: { type: "array" } }).catch((e) => e.details.reason),
				await agent.ask("n?", { schema: { type: "lsit" } }).catch((e) => e.code),
			];
		}`).Raw)
		assert.Contains(t, m.Requests()[0].Body, `"temperature":0`)
		assert.Contains(t, m.Requests()[0].Last().Text, "seven")
	})
}

func TestTemplatesForksAndTimers(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		m := scriptModel(t, p, obey)
		last := func() fakemodel.Request { return m.Requests()[len(m.Requests())-1] }
		p.Invoke(t, []string{"agents", "setTemplate"}, "support", Object{"instructions": "Be kind.", "allow": [][]string{{"repos"}}}).OK(t)
		a := p.NewAgent(t, "customer", Object{"template": "support", "maxAutonomousTurns": 9})
		Agent{p.Caller, "lost"}.Call(t, "create", Object{"config": Object{"template": "sport"}}).Fails(t, errs.NotFound, "sport")
		assert.Equal(t, "undefined", a.Ask(t, `run: async (itx) => { await itx.sendMessage("once"); await itx.agent.message("later", { afterMs: 3600000 }) }`))
		assert.True(t, strings.HasPrefix(last().System, "Be kind."))
		assert.NotContains(t, last().System, "itx.fetch")
		forkAt := a.Events(t, "turn-ended")[0].Get("offset").Int()

		p.CLI(t, "agents", "templates", "set", "support", "--instructions", "Be firm.").OK(t)
		a.Ask(t, "after the fork")
		assert.True(t, strings.HasPrefix(last().System, "Be firm."))
		assert.Contains(t, last().Body, "itx.fetch")
		assert.EqualValues(t, 9, a.Info(t).Get("config.maxAutonomousTurns").Int())
		p.NewToken(t, Object{"context": p.ID}).Invoke(t, []string{"agents", "setTemplate"}, "support", Object{}).Fails(t, errs.Forbidden)

		p.Invoke(t, []string{"agents", a.Path, "fork"}, Object{"path": "twin", "atOffset": forkAt, "config": Object{"model": "other"}}).OK(t)
		twin := Agent{p.Caller, "/agents/twin"}
		twin.Ask(t, "and you?")
		assert.Equal(t, "other", last().Model)
		assert.Contains(t, last().Messages[0].Text, "sendMessage")
		assert.NotContains(t, last().Body, "after the fork")
		assert.Len(t, twin.Events(t, "message-sent"), 1)
		assert.Equal(t, "[]", twin.Get(t, twin.route()+":timers").OK(t).Get("timers").Raw)
		a.Call(t, "fork", Object{"to": "late", "atOffset": 1000}).Fails(t, errs.BadRequest, "atOffset")

		timer := p.Invoke(t, []string{"agents", a.Path, "timers"}).OK(t).Get("result.0")
		assert.Equal(t, "later", timer.Get("text").Str)
		p.CLI(t, "agents", "cancel-timer", "customer", timer.Get("id").Str).OK(t)
		a.Call(t, "cancelTimer", Object{"id": timer.Get("id").Str}).Fails(t, errs.NotFound)
	})
}

func TestAnAgentEndsWithTheTokenThatMadeIt(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		m := scriptModel(t, p, obey)
		made := p.Invoke(t, []string{"tokens", "create"}, Object{"context": p.ID}).OK(t).Get("result")
		token := p.Caller
		token.Token, token.Ref = made.Get("token").Str, "self"
		a := token.NewAgent(t, "mine", nil)
		assert.Equal(t, "echo: hi", a.Ask(t, "hi"))
		a.Call(t, "configure", Object{"config": Object{"debounceMs": 60_000}}).OK(t)
		a.Tell(t, "unanswered")
		p.Invoke(t, []string{"tokens", "revoke"}, made.Get("id").Str).OK(t)

		a.Caller = p.Caller
		a.Call(t, "message", Object{"text": "hi"}).Fails(t, errs.Forbidden, "has ended")
		a.Call(t, "configure", Object{"config": Object{"debounceMs": 0}}).OK(t)
		assert.Equal(t, "revoked", a.Await(t, "turn-ended", 2).Get("error.details.reason").Str)
		assert.Len(t, m.Requests(), 1)
	})
}

func TestOnlyTheLatestLargeResultsAreKept(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		scriptModel(t, p, func(r fakemodel.Request) fakemodel.Reply {
			if len(r.Messages) == 1 {
				return fakemodel.Reply{Code: slices.Repeat([]string{`async () => "x".repeat(17_000)`}, 22)}
			}
			return obey(r)
		})
		a := p.NewAgent(t, "wordy", nil)
		a.Ask(t, "go")
		kept := a.Ask(t, `run: async (itx) => itx.workspace.glob("results/*")`)
		assert.Len(t, gjson.Parse(kept).Array(), 20)
		assert.Contains(t, kept, a.Await(t, "script-settled", 22).Get("file").Str)
		assert.NotContains(t, kept, a.Await(t, "script-settled", 2).Get("file").Str)
	})
}

func TestAnAgentStaysResponsiveWhileACallIsHeld(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		scriptModel(t, p, obey)
		shop, a := startShop(t, nil), p.NewAgent(t, "clerk", Object{"allow": [][]string{{"fetch"}}})
		p.Invoke(t, []string{"egress", "setRules"}, []Object{{"key": "refunds", "match": Object{"pathPrefix": "/refunds"}, "verdict": "hold"}}).OK(t)
		hold := func(path string) (run, approval string) {
			told := a.Ask(t, postScript(shop, path))
			info := a.Info(t)
			run, approval = info.Get("waitingRuns.0.executionId").Str, info.Get("summary.approvals.0").Str
			require.NotEmpty(t, approval, told)
			assert.Contains(t, told, run)
			assert.Equal(t, "external_event", info.Get("summary.waitingFor").Str)
			return run, approval
		}
		awaitState := func(approval, state string) {
			eventually(t, func(c *assert.CollectT) {
				assert.Equal(c, state, p.Invoke(t, []string{"approvals", "get"}, approval).OK(c).Get("result.state").Str)
				assert.False(c, a.Get(t, a.route()).OK(c).Get("agent.summary.approvals").Exists())
			})
		}

		run, approval := hold("/refunds/1")
		assert.Equal(t, "echo: still there?", a.Call(t, "ask", Object{"text": "still there?", "interrupt": true}).OK(t).Get("text").Str)
		assert.Contains(t, a.Ask(t, postScript(shop, "/refunds/1")), approval, "the same call again is refused")
		p.Invoke(t, []string{"approvals", "decide"}, Object{"id": approval, "verdict": "approve"}).OK(t)
		assert.Equal(t, fmt.Sprintf("echo: [The run %s has ended: succeeded]\n\"done 1\"", run), a.Await(t, "message-sent", 4).Get("text").Str)
		awaitState(approval, "approved")

		run, approval = hold("/refunds/2")
		a.Tell(t, fmt.Sprintf("run: async (itx) => itx.runs.cancel(%q)", run))
		awaitState(approval, "withdrawn")

		_, approval = hold("/refunds/3")
		p.CLI(t, "agents", "stop", "clerk").OK(t)
		awaitState(approval, "withdrawn")
		assert.False(t, a.Info(t).Get("summary.waitingFor").Exists())
		assert.Len(t, shop.Calls("request", "none", ""), 1)
	})
}
