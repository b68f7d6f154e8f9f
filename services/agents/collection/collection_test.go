package collection

import (
	"cmp"
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/agent/agenttest"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/streams/streamstest"
)

const project, path = agenttest.Project, "/agents/a"

type fixture struct {
	*testing.T
	agents      *agenttest.Replica
	collections *Collections
	ctx         context.Context
}

func start(t *testing.T) *fixture {
	agents := agenttest.Start(t, streamstest.Start(t))
	return &fixture{t, agents, New(agents.Shards, agents.Journal, agents.Log), agent.AsMember(t.Context(), project)}
}

func (f *fixture) load() *agent.Agent {
	a, err := f.agents.Load(f.ctx, project, path)
	require.NoError(f, err)
	return a
}

// commit returns a new fact of the agent's, which has not been delivered.
func (f *fixture) commit(eventType, payload string) *streamsv1.Event {
	time.Sleep(time.Millisecond)
	require.NoError(f, f.load().Record(f.ctx, &streamsv1.EventInput{Type: eventType, Payload: payload}))
	page, err := f.agents.Journal.ReadEvents(f.ctx, &streamsv1.ReadEventsRequest{Namespace: project, Path: path})
	require.NoError(f, err)
	return page.GetEvents()[len(page.GetEvents())-1]
}

// deliver returns the agent's row after a fact, or nil.
func (f *fixture) deliver(fact *streamsv1.Event) *agentsv1.AgentCatalogRecord {
	require.NoError(f, f.collections.Receive(f.ctx, project, []*streamsv1.Event{fact}))
	page, err := f.collections.List(f.ctx, new(agentsv1.ListRequest))
	require.NoError(f, err)
	return cmp.Or(page.GetAgents()...)
}

func (f *fixture) erase(contextID string) {
	require.NoError(f, f.agents.Erase(f.ctx, project, path, contextID))
	require.NoError(f, f.collections.RemoveRow(f.ctx, f.load(), "", false))
}

func TestTheFactsOfADeletedAgentThatArriveLateChangeNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t)
		birth, summary := f.commit(journal.Created, `{"scope":{"context":"first"}}`), f.commit(journal.SummaryUpdated, `{"title":"Old"}`)
		require.NotNil(t, f.deliver(birth))
		first := f.load()
		f.erase("first")
		assert.Nil(t, f.deliver(birth))
		require.ErrorContains(t, first.Record(f.ctx, journal.Say(journal.Answer, "late")), "has been deleted")

		require.NotNil(t, f.deliver(f.commit(journal.Created, `{"scope":{"context":"second"}}`)))
		f.erase("first")
		assert.Empty(t, f.deliver(summary).GetSummary().GetTitle())
		assert.Equal(t, "New", f.deliver(f.commit(journal.SummaryUpdated, `{"title":"New"}`)).GetSummary().GetTitle())
	})
}

// A watcher applies what it is sent to its copy of the catalog.
type watcher struct {
	agentsv1.AgentsService_WatchCollectionServer
	ctx   context.Context
	state value.Value
}

func (w *watcher) Context() context.Context { return w.ctx }

func (w *watcher) Send(sent *agentsv1.WatchCollectionResponse) (err error) {
	w.state, err = processor.Update{State: value.Value(sent.GetState()), Patch: value.Value(sent.GetPatch())}.Apply(w.state)
	return err
}

func TestAWatchersPatchesGiveEachSnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t)
		w := &watcher{ctx: f.ctx}
		go f.collections.WatchCollection(nil, w) //nolint:errcheck // It ends with the test.
		check := func(contains string) {
			synctest.Wait()
			snapshot, err := f.collections.SnapshotCollection(f.ctx, nil)
			require.NoError(t, err)
			assert.Contains(t, snapshot.GetState(), contains)
			assert.JSONEq(t, snapshot.GetState(), string(w.state))
		}
		check(`"birthCertificate":null`)
		f.deliver(f.commit(journal.Created, `{"scope":{"context":"c"}}`))
		check(path)
		f.deliver(f.commit(journal.SummaryUpdated, `{"waitingFor":"timer"}`))
		check(`"waitingForSinceOffsets":{"/agents/a":2}`)
		f.erase("c")
		check(`"agents":{}`)
	})
}
