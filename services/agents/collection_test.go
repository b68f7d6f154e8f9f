package agents

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/services/streams/streamstest"
)

func TestTheFactsOfADeletedAgentThatArriveLateChangeNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const project, path = "p", "/agents/a"
		ctx, node := t.Context(), streamstest.Start(t)
		shards := node.Holder("agents")
		s, err := New(Config{Shards: shards, Conn: node.Conn, Brief: true, Metrics: prometheus.NewRegistry(), Log: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		require.NoError(t, shards.Start(ctx))
		defer s.Close(ctx)
		defer func() { require.NoError(t, shards.Close(ctx)) }()

		commit := func(eventType, payload string) *streamsv1.Event {
			time.Sleep(time.Millisecond)
			a, err := s.load(ctx, project, path)
			require.NoError(t, err)
			events, err := a.decide(ctx, func(*agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
				return commitOf(&streamsv1.EventInput{Type: eventType, Payload: payload}), nil
			})
			require.NoError(t, err)
			return events[0]
		}
		deliver := func(fact *streamsv1.Event) (row *agentsv1.AgentCatalogRecord) {
			_, err := inlet{s: s}.ProcessEvents(ctx, &agentsv1.ProcessEventsRequest{Project: project, Events: []*streamsv1.Event{fact}})
			require.NoError(t, err)
			c, err := s.collection(ctx, project)
			require.NoError(t, err)
			c.fold.View(func(state *agentsv1.AgentDatabase) { row = state.GetAgents()[path] })
			return row
		}
		erase := func(context string) {
			_, err := inlet{s: s}.Erase(ctx, &agentsv1.EraseRequest{Project: project, Path: path, Context: context})
			require.NoError(t, err)
		}

		birth, summary := commit(created, `{"scope":{"context":"first"}}`), commit(summaryUpdated, `{"title":"Old"}`)
		require.NotNil(t, deliver(birth))
		first, err := s.load(ctx, project, path)
		require.NoError(t, err)
		erase("first")
		assert.Nil(t, deliver(birth))
		require.ErrorIs(t, first.record(ctx, say(answer, "late")), errDeleted)

		require.NotNil(t, deliver(commit(created, `{"scope":{"context":"second"}}`)))
		erase("first")
		assert.Empty(t, deliver(summary).GetSummary().GetTitle())
		assert.Equal(t, "New", deliver(commit(summaryUpdated, `{"title":"New"}`)).GetSummary().GetTitle())
	})
}
