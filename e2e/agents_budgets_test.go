package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/fakemodel"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

func TestChatsAtOnceNeverPassABudget(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		m := scriptModel(t, p, func(fakemodel.Request) fakemodel.Reply {
			return fakemodel.Reply{Text: "ok", InputTokens: 1060 - fakemodel.OutputTokens}
		})
		const hundredChats = `async (itx) => (await Promise.allSettled(Array.from({ length: 100 }, () => itx.ai.chat({ messages: [{ role: "user", content: "hi" }] }))))
			.filter((r) => r.reason?.code === "LIMIT_EXCEEDED").length`
		token := p.NewToken(t, Object{"context": p.ID})
		p.Invoke(t, []string{"budgets", "set"}, Object{"context": token.Ref, "tokens": 5000, "windowMs": 3_600_000}).OK(t)
		assert.EqualValues(t, 96, token.Run(t, hundredChats).Int())
		assert.Len(t, m.Requests(), 4)

		// Confined code gains nothing by making a context or an agent, and cannot touch its budget.
		assert.EqualValues(t, 100, token.Run(t, `async (itx) => (`+hundredChats+`)(await itx.extend())`).Int())
		a := token.NewAgent(t, "spender", nil)
		a.Call(t, "ask", Object{"text": "hello"}).Fails(t, errs.LimitExceeded, "5000 tokens")
		token.Invoke(t, []string{"budgets", "remove"}).Fails(t, errs.Forbidden)
		token.Invoke(t, []string{"ai", "chat"}, Object{"model": "dearest", "messages": []Object{{"role": "user", "content": "hi"}}}).Fails(t, errs.Forbidden, "--ai-allow-model")
		Agent{token, "other"}.Call(t, "create", Object{"config": Object{"model": "dearest"}}).Fails(t, errs.Forbidden, "dearest")
		assert.Len(t, m.Requests(), 4)

		p.Invoke(t, []string{"budgets", "remove"}, Object{"context": token.Ref}).OK(t)
		assert.Equal(t, "ok", a.Await(t, "message-sent", 2).Get("text").Str, "the agent that the budget paused goes on")
		eventually(t, func(c *assert.CollectT) {
			listed := p.Invoke(t, []string{"budgets", "list"}).OK(c).Get("result.#.[context,default,tokens,spent.tokens]")
			assert.JSONEq(c, fmt.Sprintf(`[[%q,true,10000000,5300]]`, token.Ref), listed.Raw)
		})

		p.Invoke(t, []string{"contexts", "delete"}, token.Ref).OK(t)
		assert.Equal(t, "[]", p.Invoke(t, []string{"budgets", "list"}).OK(t).Get("result").Raw)
		for _, path := range []string{"/agents", "/itx/ai"} {
			assert.NotContains(t, p.Get(t, p.streamURL(path)).OK(t).Body, token.Ref, path)
		}
		assert.EqualValues(t, 5300, p.Invoke(t, []string{"budgets", "cost"}).OK(t).Get("result.tokens").Int())
	})
}

func TestAScriptedModelHasAPriceAndACheckUp(t *testing.T) {
	t.Parallel()
	rules := filepath.Join(t.TempDir(), "model.yaml")
	require.NoError(t, os.WriteFile(rules, []byte(`
- when: "note (.*)"
  run:
    - "async (itx) => { await itx.workspace.writeFile('note', {{1}}) }"
    - "async (itx) => itx.workspace.readFile('note')"
  say: "Noted {{result}}."
- when: exec_typescript
  run: ["async () => 42"]
`), 0o600))
	d := deploy(t, topology.Config{Shape: topology.Single, Args: []string{"--ai-provider", "scripted", "--ai-model", rules, "--ai-price", rules + "=1000/1000"}})
	p := d.NewProject(t)
	a := p.NewAgent(t, "clerk", nil)
	assert.Equal(t, `Noted "it's \"so\"".`, a.Ask(t, `note it's "so"`))
	a.Call(t, "ask", Object{"text": "sing"}).Fails(t, errs.CapabilityError, "no rule", "sing")
	total := a.Info(t).Get("total")
	assert.InDelta(t, total.Get("tokens").Float()/1000, total.Get("usd").Float(), 1e-9)
	assert.Contains(t, p.CLI(t, "budgets", "cost").OK(t), fmt.Sprintf("$%.4f", total.Get("usd").Float()))

	assert.Contains(t, p.CLI(t, "budgets", "set", "--usd", "1", "--window", "1h").OK(t), "may spend $1 in 1h")
	assert.Regexp(t, p.ID+` +\$1 +1h`, p.CLI(t, "budgets", "list").OK(t))
	a.Call(t, "ask", Object{"text": "note more"}).Fails(t, errs.LimitExceeded, "$1")

	assert.Regexp(t, `ok +model .* made a tool call`, p.CLI(t, "doctor").OK(t))
	require.NoError(t, os.WriteFile(rules, []byte(`[{"say": "I only talk."}]`), 0o600))
	p.CLI(t, "doctor").Fails(t, "model")
}
