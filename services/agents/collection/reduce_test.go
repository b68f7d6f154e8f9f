package collection

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/processor/processortest"
	"github.com/itx/itx/services/agents/journal"
)

func factOf(path string, offset int64, eventType, payload string) *streamsv1.Event {
	return &streamsv1.Event{Type: eventType, Payload: payload, Source: &streamsv1.Source{
		CopiedFrom: &streamsv1.Provenance{Path: path, Offset: offset, CreatedAt: timestamppb.New(time.Unix(offset, 0))},
	}}
}

func TestTheCatalogRefusesFactsThatBreakItsModel(t *testing.T) {
	state := new(agentsv1.AgentDatabase)
	require.NoError(t, reduce(state, factOf("/agents/a", 1, journal.Created, `{"path":"/agents/forged"}`)))
	require.NotNil(t, state.GetAgents()["/agents/a"])
	before := proto.CloneOf(state)
	for words, fact := range map[string]*streamsv1.Event{
		"second creation":     factOf("/agents/a", 2, journal.Created, `{}`),
		"before its creation": factOf("/agents/b", 2, journal.SummaryUpdated, `{"title":"B"}`),
		"no provenance":       {Type: journal.Created, Payload: `{"path":"/agents/c"}`},
		"must be a string":    factOf("/agents/a", 2, journal.SummaryUpdated, `{"title":1}`),
	} {
		require.ErrorContains(t, reduce(state, fact), words)
		assert.True(t, proto.Equal(before, state), words)
	}
}

func TestAStaleClearLeavesANewerWait(t *testing.T) {
	catalog, own := new(agentsv1.AgentDatabase), new(agentsv1.AgentState)
	for i, step := range [][3]string{
		{journal.Created, `{}`, ""},
		{journal.SummaryUpdated, `{"waitingFor":"timer"}`, "timer"},
		{journal.SummaryUpdated, `{"waitingFor":"user_input"}`, "user_input"},
		{journal.SummaryUpdated, `{"waitingFor":null,"clearWaitingForThroughOffset":2}`, "user_input"},
		{journal.SummaryUpdated, `{"title":"T"}`, "user_input"},
		{journal.SummaryUpdated, `{"waitingFor":null,"clearWaitingForThroughOffset":3}`, ""},
		{journal.SummaryUpdated, `{"waitingFor":"timer"}`, "timer"},
		{journal.SummaryUpdated, `{"waitingFor":null}`, ""},
	} {
		require.NoError(t, reduce(catalog, factOf("/agents/a", int64(i+1), step[0], step[1])))
		journal.Reduce(own, &streamsv1.Event{Offset: int64(i + 1), Type: step[0], Payload: step[1]})
		assert.Equal(t, step[2], own.GetSummary().GetWaitingFor(), "after event %d", i+1)
		assert.True(t, proto.Equal(own.GetSummary(), catalog.GetAgents()["/agents/a"].GetSummary()))
	}
	assert.Empty(t, catalog.GetWaitingForSinceOffsets())
}

// asFact makes an event of the collection's stream from a random charge: about one of a few agents, and for a
// summary, one of each kind of update, an invalid one included.
func asFact(e *streamsv1.Event) *streamsv1.Event {
	if e.GetType() == collectionCreated {
		return e
	}
	random := processor.Payload[agentsv1.Charged](e)
	path := "/agents/a" + random.GetAgent()
	if e.GetType() == agentDeleted {
		return &streamsv1.Event{Type: agentDeleted, Payload: fmt.Sprintf(`{"path":%q}`, path)}
	}
	updates := [3][3]string{
		{`{"title":1}`, `{"pinned":true}`, `{"waitingFor":null}`},
		{`{"title":null}`, `{"waitingFor":"timer"}`, fmt.Sprintf(`{"waitingFor":null,"clearWaitingForThroughOffset":%d}`, max(e.GetOffset()-4, 1))},
		{`{"activity":"A"}`, `{"waitingFor":"user_input"}`, fmt.Sprintf(`{"title":"T%d"}`, e.GetOffset())},
	}
	return factOf(path, e.GetOffset(), strings.TrimSuffix(e.GetType(), " again"), updates[random.GetTurns()][random.GetTokens()])
}

func TestTheCatalogRefoldsFromAnySnapshotAndAgreesWithEachAgent(t *testing.T) {
	catalog := processor.Processor[*agentsv1.AgentDatabase]{Reduce: func(state *agentsv1.AgentDatabase, e *streamsv1.Event) {
		_ = reduce(state, asFact(e)) // A fact that is refused must change nothing.
	}}
	random := new(agentsv1.Charged)
	payloads := processortest.Payloads{collectionCreated: random, journal.Created: random, agentDeleted: random, journal.SummaryUpdated: random, journal.SummaryUpdated + " again": random}
	processortest.Run(t, catalog, payloads, func(t *testing.T, state *agentsv1.AgentDatabase, events []*streamsv1.Event) {
		own := map[string]*agentsv1.AgentState{}
		for _, e := range events {
			fact := asFact(e)
			path := cmp.Or(fact.GetSource().GetCopiedFrom().GetPath(), gjson.Get(fact.GetPayload(), "path").Str)
			switch {
			case fact.GetType() == agentDeleted:
				delete(own, path)
			case fact.GetType() == journal.Created && own[path] == nil:
				own[path] = new(agentsv1.AgentState)
				journal.Reduce(own[path], &streamsv1.Event{Type: journal.Created, Payload: "{}"})
			case own[path] != nil:
				journal.Reduce(own[path], &streamsv1.Event{Offset: e.GetOffset(), Type: fact.GetType(), Payload: fact.GetPayload()})
			}
		}
		require.Len(t, state.GetAgents(), len(own))
		require.Len(t, state.GetReceivedOffsets(), len(own))
		var waits map[string]int64
		for path, a := range own {
			require.True(t, proto.Equal(a.GetSummary(), state.GetAgents()[path].GetSummary()), path)
			set(&waits, path, a.GetWaitingForSinceOffset())
		}
		require.True(t, maps.Equal(waits, state.GetWaitingForSinceOffsets()))
	})
}
