package e2e

import (
	"maps"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/testing/fakemodel"
)

const agentEvents = "events.iterate.com/agent/"

var (
	// models has a *scriptedModel for each project that has one.
	models sync.Map
	// modelServer serves every deployment, and lasts as long as the tests. A project with no script gets an echo.
	modelServer = sync.OnceValue(func() *httptest.Server {
		return httptest.NewServer(fakemodel.Handler(func(r fakemodel.Request) fakemodel.Reply {
			project := ident.Parse(r.User).Project()
			found, ok := models.Load(project)
			if !ok {
				return obey(r)
			}
			m := found.(*scriptedModel)
			m.mu.Lock()
			m.requests = append(m.requests, r)
			m.mu.Unlock()
			return m.answer(r)
		}))
	})
)

// withModel returns the flags of a deployment that has a model, and egress to loopback.
func withModel(provider string, more ...string) []string {
	return slices.Concat(allowLoopback, []string{"--ai-provider", provider, "--ai-base-url", modelServer().URL + "/v1", "--ai-model", "fake"}, more)
}

// obey is a fake model. It runs the script that follows "run:" in a message and answers with its result. It echoes any other message.
func obey(r fakemodel.Request) fakemodel.Reply {
	if _, code, ok := strings.Cut(r.Last().Text, "run:"); ok && r.Last().Role == "user" {
		return fakemodel.Reply{Code: []string{code}}
	}
	if r.Last().Role == "tool" {
		return fakemodel.Reply{Text: r.Last().Text}
	}
	return fakemodel.Reply{Text: "echo: " + r.Last().Text}
}

// A scriptedModel answers for one project, and keeps what it was asked.
type scriptedModel struct {
	answer   func(fakemodel.Request) fakemodel.Reply
	mu       sync.Mutex
	requests []fakemodel.Request
}

func scriptModel(t *testing.T, p *Project, answer func(fakemodel.Request) fakemodel.Reply) *scriptedModel {
	m := &scriptedModel{answer: answer}
	models.Store(p.ID, m)
	t.Cleanup(func() { models.Delete(p.ID) })
	return m
}

func (m *scriptedModel) Requests() []fakemodel.Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// An Agent is an agent as a caller reaches it over REST.
type Agent struct {
	Caller
	Path string
}

// NewAgent creates an agent, which has no debounce unless its configuration gives one.
func (c Caller) NewAgent(t *testing.T, path string, config Object) Agent {
	t.Helper()
	withDefaults := Object{"debounceMs": 0}
	maps.Copy(withDefaults, config)
	a := Agent{c, path}
	a.Path = a.Call(t, "create", Object{"config": withDefaults}).OK(t).Get("agent.path").String()
	return a
}

func (a Agent) route() string { return "/v1/agents/" + a.Ref + "/" + strings.TrimPrefix(a.Path, "/") }

// Call posts to one of the agent's verbs.
func (a Agent) Call(t *testing.T, verb string, body Object) Reply {
	t.Helper()
	return a.Post(t, a.route()+":"+verb, body)
}

func (a Agent) Ask(t *testing.T, text string) string {
	t.Helper()
	return a.Call(t, "ask", Object{"text": text}).OK(t).Get("text").String()
}

func (a Agent) Tell(t *testing.T, text string) {
	t.Helper()
	a.Call(t, "message", Object{"text": text}).OK(t)
}

func (a Agent) Info(t *testing.T) gjson.Result {
	t.Helper()
	return a.Get(t, a.route()).OK(t).Get("agent")
}

// Events returns the agent's events of a kind, which is a type without the prefix agentEvents. A kind may end in "*".
func (a Agent) Events(t *testing.T, kind string) []gjson.Result {
	t.Helper()
	return a.Get(t, "/v1/streams/"+a.Ref+a.Path+"?limit=10000&eventTypes="+agentEvents+kind).OK(t).Get("events").Array()
}

// Await returns the payload of the agent's n-th event of a kind, once there is one. It outlasts a restart.
func (a Agent) Await(t *testing.T, kind string, n int) (payload gjson.Result) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		reply, err := a.Send(t.Context(), "GET", "/v1/streams/"+a.Ref+a.Path+"?eventTypes="+agentEvents+kind, nil)
		require.NoError(c, err)
		events := reply.OK(c).Get("events").Array()
		require.GreaterOrEqual(c, len(events), n, kind)
		payload = events[n-1].Get("payload")
	})
	return payload
}
