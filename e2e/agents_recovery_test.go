package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/testing/fakemodel"
	"github.com/itx/itx/internal/testing/topology"
)

// startShop starts a server that counts the requests to each path. One to a path that starts with "/slow" waits for proceed.
func startShop(t *testing.T, proceed <-chan struct{}) *chatAPI {
	return startChatAPI(t, func(api *chatAPI, _ http.ResponseWriter, r *http.Request, _ string) string {
		api.record("request", fmt.Sprintf(`{"path":%q}`, r.URL.Path))
		if strings.HasPrefix(r.URL.Path, "/slow") {
			select {
			case <-proceed:
			case <-r.Context().Done():
			}
		}
		return "done " + path.Base(r.URL.Path)
	})
}

func postScript(shop *chatAPI, path string) string {
	return fmt.Sprintf(`run: async (itx) => (await itx.fetch(%q, { method: "POST" })).text()`, shop.URL+path)
}

// One crash finds an agent at each step of a turn.
func TestAgentsSurviveACrashAtEachStep(t *testing.T) {
	t.Parallel()
	isolated(t, bothShapes, topology.Config{Replicas: 1, Args: withModel("anthropic")}, crashAtEachStep)
}

func crashAtEachStep(t *testing.T, p *Project) {
	var crashed atomic.Bool
	streaming := make(chan struct{}, 8)
	scriptModel(t, p, func(r fakemodel.Request) fakemodel.Reply {
		reply := obey(r)
		switch last := r.Last().Text; {
		case crashed.Load():
		case last == "streaming", last == `"done first"`:
			reply.Before = func() {
				streaming <- struct{}{}
				<-r.Context.Done()
			}
		case last == "backing off":
			return fakemodel.Reply{Status: 529, Text: "Overloaded"}
		}
		return reply
	})
	shop := startShop(t, nil)
	p.Invoke(t, []string{"approvals", "permit"}, Object{"host": "127.0.0.1", "methods": []string{"*"}}).OK(t)
	slack := connectSlack(t, p, Object{"allow": [][]string{{"fetch"}}}, func(api *chatAPI, _ http.ResponseWriter, r *http.Request, call gjson.Result) string {
		if crashed.Load() || !strings.HasSuffix(r.URL.Path, "chat.postMessage") || call.Get("thread_ts").Str == "1.0" {
			return ""
		}
		if call.Get("thread_ts").Str == "2.0" {
			api.record("chat.postMessage", call.Raw)
		}
		streaming <- struct{}{}
		<-r.Context().Done()
		return "{}"
	})
	p.Invoke(t, []string{"egress", "setRules"}, []Object{{"key": "refunds", "match": Object{"pathPrefix": "/refunds"}, "verdict": "hold"}}).OK(t)

	agents := map[string]Agent{}
	for _, name := range []string{"streaming", "backing-off", "running", "answering", "rejected", "sleeping"} {
		agents[name] = p.NewAgent(t, name, nil)
	}
	agents["debouncing"] = p.NewAgent(t, "debouncing", Object{"debounceMs": 1000})
	slack.Send(t, p, "1.0", "<@UBOT> "+postScript(shop, "/refunds/7"))
	slack.Send(t, p, "2.0", "its reply arrives, unacknowledged")
	slack.Send(t, p, "3.0", "its reply is lost on the way")
	agents["streaming"].Tell(t, "streaming")
	agents["backing-off"].Tell(t, "backing off")
	agents["running"].Tell(t, postScript(shop, "/slow"))
	agents["answering"].Tell(t, postScript(shop, "/first"))
	agents["rejected"].Tell(t, postScript(shop, "/refunds/8"))
	for range 4 {
		receive(t, streaming)
	}
	shop.Await(t, 1, "request", "path", "/slow")
	agents["backing-off"].Await(t, "llm-request-failed", 1)
	mention := slackAgent(p, "C1", "1.0")
	mention.Await(t, "delivery-settled", 1)
	agents["rejected"].Await(t, "turn-ended", 1)
	var held gjson.Result
	eventually(t, func(c *assert.CollectT) {
		held = p.Invoke(t, []string{"approvals", "list"}).OK(c).Get("result")
		assert.Len(c, held.Array(), 2)
	})
	agents["sleeping"].Call(t, "message", Object{"text": "wake up", "afterMs": 1000}).OK(t)
	agents["debouncing"].Tell(t, "debouncing")

	for _, process := range p.Deployment.Processes {
		require.NoError(t, process.Kill())
	}
	crashed.Store(true)
	p.Deployment.crash(t)

	for name, answer := range map[string]string{
		"debouncing": "echo: debouncing", "streaming": "echo: streaming", "backing-off": "echo: backing off", "sleeping": "wake up",
		"running": "CONFLICT", "answering": `"done first"`,
	} {
		assert.Contains(t, agents[name].Await(t, "message-sent", 1).Get("text").Str, answer, name)
	}
	for _, a := range []Agent{mention, agents["rejected"]} {
		assert.Len(t, a.Await(t, "script-settled", 1).Get("awaits").Array(), 1)
		assert.Equal(t, "external_event", a.Info(t).Get("summary.waitingFor").Str)
	}
	for _, thread := range []string{"2.0", "3.0"} {
		assert.Equal(t, "sent", slackAgent(p, "C1", thread).Await(t, "delivery-settled", 1).Get("outcome").Str)
	}
	assert.Len(t, mention.Events(t, "llm-request-started"), 2, "waiting costs nothing")
	if p.Deployment.Shape == topology.Single {
		p.Deployment.crash(t)
	}

	decide := func(refund, verdict string) {
		id := held.Get(`#(call.url%"*/refunds/` + refund + `").id`).Str
		p.Invoke(t, []string{"approvals", "decide"}, Object{"id": id, "verdict": verdict, "reason": "too much"}).OK(t)
	}
	decide("7", "approve")
	decide("8", "reject")
	assert.Contains(t, slack.Replies(t, "1.0", 3)[2], "done 7", "after the announcement of the wait, and the agent's own word of it")
	assert.Contains(t, agents["rejected"].Await(t, "message-sent", 2).Get("text").Str, "too much")
	mention.Await(t, "delivery-settled", 3)
	assert.False(t, mention.Info(t).Get("summary.waitingFor").Exists())

	for thread, replies := range map[string]int{"1.0": 3, "2.0": 1, "3.0": 1} {
		assert.Len(t, slack.Replies(t, thread, replies), replies, thread)
	}
	for path, times := range map[string]int{"/slow": 1, "/first": 1, "/refunds/7": 1, "/refunds/8": 0} {
		assert.Len(t, shop.Calls("request", "path", path), times, path)
	}
	delete(agents, "rejected")
	for name, a := range agents {
		assert.Len(t, a.Events(t, "message-sent"), 1, name)
	}
	requireCatalogIsTheFoldOfTheJournals(t, p)
}

func TestAScriptAndAnAskOutlastTheirAgentsReplica(t *testing.T) {
	t.Parallel()
	d := deploy(t, topology.Config{Shape: topology.Cluster, Args: withModel("openai")})
	p, proceed := d.NewProject(t), make(chan struct{})
	holder, shop, a := d.holder(t, "agents", p.ID), startShop(t, proceed), p.NewAgent(t, "patient", nil)
	p.Invoke(t, []string{"approvals", "permit"}, Object{"host": "127.0.0.1", "methods": []string{"*"}}).OK(t)
	answered := p.invokeInBackground(t, []string{"agents", a.Path, "ask"}, postScript(shop, "/slow"))
	shop.Await(t, 1, "request", "path", "/slow")
	require.NoError(t, holder.Kill())
	close(proceed)
	assert.Equal(t, `"done slow"`, receive(t, answered).OK(t).Get("result").Str)
	assert.Len(t, shop.Calls("request", "path", "/slow"), 1)
}

func TestCrashesAtRandomMomentsSilenceNoAgentAndRepeatNoScript(t *testing.T) {
	t.Parallel()
	const agents, rounds, steps = 6, 4, 8
	d := deploy(t, topology.Config{Shape: topology.Single, Args: withModel("openai")})
	p, shop := d.NewProject(t), startShop(t, nil)
	p.Invoke(t, []string{"approvals", "permit"}, Object{"host": "127.0.0.1", "methods": []string{"*"}}).OK(t)
	var scripts atomic.Int64
	scriptModel(t, p, func(r fakemodel.Request) fakemodel.Reply {
		if len(r.Messages) > 2*steps {
			return fakemodel.Reply{Text: "finished"}
		}
		return fakemodel.Reply{Code: []string{strings.TrimPrefix(postScript(shop, fmt.Sprint("/", scripts.Add(1))), "run:")}}
	})
	var all []Agent
	for round := range rounds {
		for i := range agents {
			all = append(all, p.NewAgent(t, fmt.Sprintf("a-%d-%d", round, i), nil))
			all[len(all)-1].Tell(t, "go")
		}
		time.Sleep(rand.N(20 * time.Millisecond)) //nolint:gosec // Any moment will do.
		d.crash(t)
	}
	for _, a := range all {
		assert.Equal(t, "finished", a.Await(t, "message-sent", 1).Get("text").Str)
		assert.Len(t, a.Events(t, "message-sent"), 1)
		assert.Len(t, a.Events(t, "script-settled"), steps)
	}
	for n := range scripts.Load() {
		assert.LessOrEqual(t, len(shop.Calls("request", "path", fmt.Sprint("/", n+1))), 1)
	}
	requireCatalogIsTheFoldOfTheJournals(t, p)
}
