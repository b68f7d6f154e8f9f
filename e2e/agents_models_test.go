package e2e

import (
	"bufio"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/testing/fakemodel"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

func TestTheOperatorsModelsAreBindings(t *testing.T) {
	t.Parallel()
	// Egress has no allowance here, and the operator's own servers need none.
	d := deploy(t, topology.Config{
		Shape: topology.Single,
		Args: []string{
			"--ai-provider", "anthropic", "--ai-base-url", modelServer().URL, "--ai-model", "large", "--ai-idle-timeout", "1s",
			"--ai-binding", "fast=openai:small:8b@" + modelServer().URL + "/v1",
		},
		Env: []string{"ITX_AI_API_KEY=first-key", "ITX_AI_FAST_API_KEY=second-key", "OPENAI_API_KEY=not-ours"},
	})
	p := d.NewProject(t)
	var attempts atomic.Int32
	m := scriptModel(t, p, func(r fakemodel.Request) fakemodel.Reply {
		reply := obey(r)
		reply.Thinking = "Let me think."
		switch {
		case r.Last().Text == "leak":
			return fakemodel.Reply{Status: http.StatusUnauthorized, Text: "Incorrect key: " + r.Header.Get("Authorization")}
		case r.Last().Text != "flaky":
		case attempts.Add(1) == 1:
			reply.Before = func() { <-r.Context.Done() }
		case attempts.Load() == 2:
			reply.Break = "error"
		}
		return reply
	})
	assert.Equal(t, `["env-binding","env-binding"]`, p.Run(t, `async (itx) => (await itx.describe()).capabilities.filter((c) => ["ai", "fast"].includes(c.name)).map((c) => c.kind)`).Raw)
	for name, want := range map[string][2]string{"ai": {"large", "Bearer first-key"}, "fast": {"small:8b", "Bearer second-key"}} {
		reply := p.Invoke(t, []string{name, "chat"}, Object{"messages": []Object{{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hi"}}}).OK(t)
		asked := m.Requests()[len(m.Requests())-1]
		assert.Equal(t, want, [2]string{asked.Model, asked.Header.Get("Authorization")})
		assert.Equal(t, "Be brief.", asked.System)
		assert.Equal(t, "echo: hi", reply.Get("result.text").Str)
		assert.EqualValues(t, fakemodel.OutputTokens, reply.Get("result.usage.outputTokens").Int())
		leak := p.Invoke(t, []string{name, "chat"}, Object{"messages": []Object{{"role": "user", "content": "leak"}}}).Fails(t, errs.CapabilityError, "401", "Incorrect key")
		assert.NotContains(t, leak.Body, "-key")

		a := p.NewAgent(t, name, Object{"binding": name})
		assert.Equal(t, "2", a.Ask(t, "run: async () => 1 + 1"))
		assert.Contains(t, m.Requests()[len(m.Requests())-1].Body, "Let me think.", "its reasoning is given back")
	}
	used := p.Get(t, p.streamURL("/itx/ai")).OK(t).Get("events.0")
	assert.Equal(t, "member", used.Get("source.kind").Str)
	assert.Equal(t, p.ID, used.Get("payload.context").Str)
	tokens, err := d.Gateway(0).Metric(bounded(t), "itx_ai_tokens_total", `binding="fast"`, `direction="output"`)
	require.NoError(t, err)
	assert.Positive(t, tokens)

	a := Agent{p.Caller, "/agents/ai"}
	assert.Equal(t, "echo: flaky", a.Ask(t, "flaky"))
	assert.Contains(t, gjson.Parse(p.Get(t, p.streamURL(a.Path)).Body).Get("events.#.payload.error.message").Raw, "sent nothing for 1s")

	Agent{p.Caller, "lost"}.Call(t, "create", Object{"config": Object{"binding": "slow"}}).Fails(t, errs.NotFound, "--ai-binding")
	for _, address := range []Object{{"type": "env-binding", "binding": "ai"}, {"type": "durable-object", "namespace": "agent", "name": a.Path}} {
		p.Invoke(t, []string{"provideCapability"}, Object{"name": "mine", "capability": address}).Fails(t, errs.BadRequest)
	}
	for _, name := range []string{"fetch", "describe"} {
		outputOf(t, command(t, nil, "serve", "--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0", "--ai-binding", name+"=openai:m"), "").Fails(t, name, "can only add")
	}
}

func TestAnAgentWithNoModelSaysHowToConfigureOne(t *testing.T) {
	t.Parallel()
	data := []string{"ITX_DATA=" + t.TempDir()}
	outputOf(t, command(t, data, "agents", "create", "first"), "").OK(t)
	assert.Contains(t, outputOf(t, command(t, data, "agents", "chat", "first", "hello"), "").OK(t), "--ai-provider")
	withVariables := append(data, "ITX_AI_BASE_URL="+modelServer().URL+"/v1", "ITX_AI_MODEL=fake")
	assert.Equal(t, "echo: and now\n", outputOf(t, command(t, withVariables, "agents", "chat", "first", "and", "now"), "").OK(t))
}

func TestTheAgentsCommands(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		printed := make(chan struct{})
		scriptModel(t, p, func(r fakemodel.Request) fakemodel.Reply {
			reply := obey(r)
			if r.Last().Text == "slowly" {
				reply.Before = func() {
					select {
					case <-printed:
					case <-r.Context.Done():
					}
				}
			}
			return reply
		})
		start := func(args ...string) *bufio.Reader {
			cmd := p.Command(t, args...)
			stdout, err := cmd.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, cmd.Start())
			t.Cleanup(func() { _ = cmd.Wait() })
			return bufio.NewReader(stdout)
		}
		await := func(from *bufio.Reader, text string) {
			for read := ""; !strings.Contains(read, text); {
				next, err := from.ReadByte()
				require.NoError(t, err, read)
				read += string(next)
			}
		}
		assert.Equal(t, "created /agents/cli\n", p.CLI(t, "agents", "create", "cli", "--instructions", "Be brief.", "--allow", "streams", "--allow", "slack.chat").OK(t))
		a := Agent{p.Caller, "/agents/cli"}
		assert.JSONEq(t, `{"instructions":"Be brief.","allow":[["streams"],["slack","chat"]]}`, a.Info(t).Get("config").Raw)
		catalog := start("agents", "watch")
		await(catalog, "/agents/cli")

		await(start("agents", "chat", "cli", "slowly"), "echo: slowly") // The model has not finished.
		close(printed)
		a.Await(t, "turn-ended", 1)
		chat := outputOf(t, p.Command(t, "agents", "chat", "cli"), "\uFEFFone\r\n\r\nrun: async () => 6 * 7\r\n")
		assert.Equal(t, "echo: one\n42\n", chat.OK(t))
		assert.Contains(t, chat.Stderr, "6 * 7")
		assert.JSONEq(t, `{"text":"echo: hi"}`, p.CLI(t, "agents", "chat", "cli", "hi", "--json").OK(t))
		await(start("agents", "watch", "cli"), "> one\necho: one\n")

		a.summarize(t, Object{"title": "From a terminal"}).OK(t)
		await(catalog, "From a terminal")
		assert.Regexp(t, `/agents/cli +From a terminal`, p.CLI(t, "agents", "list").OK(t))
		p.CLI(t, "agents", "chat", "nobody", "hi").Fails(t, "NOT_FOUND", "/agents/nobody")
	})
}
