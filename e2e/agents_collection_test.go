package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/client"
	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

const summaryUpdated = agentEvents + "summary-updated"

// requireCatalogIsTheFoldOfTheJournals folds each agent's own stream, by rules that are written again here, and
// compares that with the live catalog.
func requireCatalogIsTheFoldOfTheJournals(t *testing.T, p *Project) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		rebuilt, waits := Object{}, map[string]int64{}
		for _, stream := range p.Get(t, "/v1/streams/"+p.ID+"?prefix=/agents/").OK(c).Get("streams.#.path").Array() {
			summary, times := Object{"pinned": false}, Object{}
			for _, e := range p.Get(t, p.streamURL(stream.Str)+"?eventTypes="+agentEvents+"created&eventTypes="+summaryUpdated).OK(c).Get("events").Array() {
				at, update := e.Get("createdAt").Str, e.Get("payload")
				through := update.Get("clearWaitingForThroughOffset")
				switch {
				case e.Get("source.copiedFrom").Exists(), through.Exists() && (waits[stream.Str] == 0 || waits[stream.Str] > through.Int()):
					continue
				case e.Get("type").Str != summaryUpdated:
					times["createdAt"], times["lastWorkAt"], rebuilt[stream.Str] = at, at, Object{"path": stream.Str, "summary": summary, "timestamps": times}
					continue
				}
				times["summaryUpdatedAt"] = at
				for key, v := range update.Map() {
					summary[key] = v.Value()
					if v.Value() == nil || v.Raw == "[]" || key == "clearWaitingForThroughOffset" {
						delete(summary, key)
					}
					if key == "activity" {
						times["activityUpdatedAt"], times["lastWorkAt"] = at, at
					}
					if key == "waitingFor" {
						waits[stream.Str] = e.Get("offset").Int()
					}
				}
				if summary["waitingFor"] == nil {
					delete(waits, stream.Str)
				}
			}
		}
		want, err := json.Marshal(Object{"birthCertificate": Object{}, "agents": rebuilt, "waitingForSinceOffsets": waits})
		require.NoError(c, err)
		assert.JSONEq(c, string(want), p.Invoke(t, []string{"agents", "liveState", "get"}).OK(c).Get("result").Raw)
	})
}

// A catalogWatch keeps a copy of the catalog by applying the patches that WatchCollection sends.
type catalogWatch struct {
	project *Project
	updates agentsv1.AgentsService_WatchCollectionClient
	state   value.Value
}

func watchCatalog(t *testing.T, p *Project) *catalogWatch {
	updates, err := agentsv1.NewAgentsServiceClient(p.Via(1).Conn()).WatchCollection(bounded(t), &agentsv1.WatchCollectionRequest{Namespace: p.Slug})
	require.NoError(t, err)
	first, err := updates.Recv()
	require.NoError(t, err)
	return &catalogWatch{p, updates, value.Value(first.GetState())}
}

// requireCurrentAt applies patches until the state has a text, and requires that it is then the catalog's.
func (w *catalogWatch) requireCurrentAt(t *testing.T, text string) {
	for !strings.Contains(string(w.state), text) {
		update, err := w.updates.Recv()
		require.NoError(t, err)
		w.state, err = processor.Update{Patch: value.Value(update.GetPatch())}.Apply(w.state)
		require.NoError(t, err)
	}
	assert.JSONEq(t, w.project.Get(t, "/v1/agents/"+w.project.ID+":snapshot").OK(t).Get("state").Raw, string(w.state))
}

func (a Agent) summarize(t *testing.T, update any) Reply {
	t.Helper()
	return a.Call(t, "append", Object{"events": []Object{{"type": summaryUpdated, "payload": update}}})
}

func TestTheCollectionIsTheFoldOfItsAgentsFacts(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		watched := watchCatalog(t, p)
		assert.JSONEq(t, `{"birthCertificate":null,"agents":{},"waitingForSinceOffsets":{}}`, string(watched.state))

		Agent{p.Caller, "a"}.summarize(t, Object{"title": "Early"}).Fails(t, errs.NotFound, "create it first")
		a, b := p.NewAgent(t, "a", nil), p.NewAgent(t, "b~1", nil)
		birth := p.Get(t, p.streamURL(a.Path)).OK(t).Get("events")
		assert.Equal(t, birth.Get("0.createdAt").Str, birth.Get("1.createdAt").Str, "one batch")
		subscriptions := p.Get(t, p.streamURL(a.Path)+":subscriptions").OK(t).Get("subscriptions")
		assert.JSONEq(t, `[{"eventTypes":["`+agentEvents+`created","`+summaryUpdated+`"],"receiver":{"capability":["agents","processEvent"]}}]`,
			subscriptions.Get("#.{eventTypes,receiver}").Raw)
		copied := p.Get(t, p.streamURL("/agents")).OK(t).Get("events")
		assert.Equal(t, "events.iterate.com/agent-collection/created", copied.Get("0.type").Str)
		assert.JSONEq(t, fmt.Sprintf(`{"namespace":%q,"path":"/agents/a","offset":1,"type":%s,"createdAt":%s}`, p.ID, birth.Get("0.type").Raw, birth.Get("0.createdAt").Raw),
			copied.Get("1.source.copiedFrom").Raw)

		// Each door refuses what would break the catalog.
		a.Call(t, "create", Object{}).Fails(t, errs.Conflict, "exists")
		p.Post(t, p.streamURL(a.Path)+":append", Object{"events": []Object{{"type": agentEvents + "created"}}}).Fails(t, errs.Conflict, "exists")
		p.Post(t, p.streamURL("/agents")+":append", Object{"events": []Object{{"type": agentEvents + "created"}}}).Fails(t, errs.Forbidden)
		for word, invalid := range map[string]any{
			"limit is 120": Object{"title": strings.Repeat("é", 121)}, "limit is 240": Object{"activity": strings.Repeat("é", 241)},
			"limit is 600": Object{"description": strings.Repeat("é", 601)}, "waitingFor": Object{"waitingFor": "godot"},
			"path": Object{"path": "/agents/b"}, "empty": Object{}, "an object": "busy", "pinned": Object{"pinned": 1},
		} {
			p.Post(t, p.streamURL(a.Path)+":append", Object{"events": []Object{{"type": "note"}, {"type": summaryUpdated, "payload": invalid}}}).Fails(t, errs.BadRequest, word)
		}
		p.Invoke(t, []string{"agents", "processEvent"}, Object{"events": []Object{}}).Fails(t, errs.Forbidden, "stream delivery")
		p.Invoke(t, []string{"streams", a.Path, "unsubscribe"}, "agent-collection").Fails(t, errs.Forbidden, "platform's own")
		p.Invoke(t, []string{"streams", a.Path, "subscribe"}, Object{"key": "agent-collection", "receiver": Object{"pull": true}}).Fails(t, errs.Forbidden)

		// The catalog ignores copies of an agent's events, and neither a shadow nor a gate keeps the originals from it.
		p.Run(t, `async (itx) => {
			for (const stream of ["/agents", "/agents/b~1"]) await itx.streams.get("/agents/a").subscribe({ key: stream, start: "beginning", receiver: { stream } });
			await itx.provideCapability({ name: "agents.processEvent", capability: itx.streams.list });
			await itx.gate({ name: "agents.processEvent", verdict: "deny" });
		}`)
		_, err := p.goSDK(t).Stream(a.Path).Append(bounded(t), client.EventInput{Type: summaryUpdated, Payload: Object{"title": strings.Repeat("é", 120), "activity": "Reading"}})
		require.NoError(t, err)
		assert.Equal(t, "Reading", p.Invoke(t, []string{"agents", "list"}).OK(t).Get("result.0.summary.activity").Str)
		b.Await(t, "summary-updated", 1)

		stale := a.summarize(t, Object{"waitingFor": "timer", "pinned": true}).OK(t).Get("events.0.offset").Int()
		a.summarize(t, Object{"waitingFor": "user_input", "activity": nil}).OK(t)
		a.summarize(t, Object{"waitingFor": nil, "clearWaitingForThroughOffset": stale}).OK(t)
		assert.Equal(t, "user_input", a.Info(t).Get("summary.waitingFor").Str)
		p.Invoke(t, []string{"streams", a.Path, "seek"}, "agent-collection", 0).OK(t)
		requireCatalogIsTheFoldOfTheJournals(t, p)

		b.summarize(t, Object{"waitingFor": "user_input"}).OK(t)
		b.Ask(t, `run: async (itx) => itx.agent.append({ type: "`+summaryUpdated+`", payload: { waitingFor: "external_event" } })`)
		assert.Equal(t, "external_event", b.Info(t).Get("summary.waitingFor").Str, "input clears only an earlier wait")
		a.Ask(t, "here you are")
		assert.False(t, a.Info(t).Get("summary.waitingFor").Exists())
		b.summarize(t, Object{"title": "Last"}).OK(t)
		requireCatalogIsTheFoldOfTheJournals(t, p)
		assert.NotContains(t, p.Get(t, p.streamURL(a.Path)).OK(t).Get("events.#.type").Raw, "runtime")

		watched.requireCurrentAt(t, `"Last"`)
	})
}
