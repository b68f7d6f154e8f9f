package agents

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/processor/processortest"
)

func TestAnAgentRefoldsFromAnySnapshot(t *testing.T) {
	birth := &streamsv1.Event{Type: created, Payload: "{}"}
	// An agent ignores all before its first creation, and any later one.
	born := processor.Processor[*agentsv1.AgentState]{Reduce: func(state *agentsv1.AgentState, e *streamsv1.Event) {
		reduceAgent(state, birth)
		reduceAgent(state, e)
	}}
	processortest.Run(t, born, processortest.Payloads{
		configured: &agentsv1.Configured{}, charged: &agentsv1.Charged{}, paused: &agentsv1.Paused{}, resumed: &agentsv1.Paused{},
		messageScheduled: &agentsv1.MessageScheduled{}, messageReceived: &agentsv1.MessageReceived{}, described: &agentsv1.CapabilitiesDescribed{},
		requestStarted: &agentsv1.LlmRequestStarted{}, requestFailed: &agentsv1.LlmRequestFailed{}, requestCompleted: &agentsv1.LlmRequestCompleted{},
		scriptSettled: &agentsv1.ScriptSettled{}, turnEnded: &agentsv1.TurnEnded{}, compacted: &agentsv1.HistoryCompacted{},
		messageSent: &agentsv1.MessageSent{}, deliveryStarted: &agentsv1.Delivery{}, deliverySettled: &agentsv1.Delivery{}, channelCleared: &agentsv1.ChannelCleared{},
	}, nil)
}

func TestChannelsRefoldFromAnySnapshot(t *testing.T) {
	processortest.Run(t, processor.Processor[*agentsv1.ChannelsState]{Reduce: reduceChannels},
		processortest.Payloads{channelConnected: &agentsv1.Channel{}, channelDisconnected: &agentsv1.Channel{}}, nil)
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
		_ = reduceCatalog(state, asFact(e)) // A fact that is refused must change nothing.
	}}
	random := new(agentsv1.Charged)
	payloads := processortest.Payloads{collectionCreated: random, created: random, agentDeleted: random, summaryUpdated: random, summaryUpdated + " again": random}
	processortest.Run(t, catalog, payloads, func(t *testing.T, state *agentsv1.AgentDatabase, events []*streamsv1.Event) {
		own := map[string]*agentsv1.AgentState{}
		for _, e := range events {
			fact := asFact(e)
			path := subjectOf(fact)
			switch {
			case fact.GetType() == agentDeleted:
				delete(own, path)
			case fact.GetType() == created && own[path] == nil:
				own[path] = new(agentsv1.AgentState)
				reduceAgent(own[path], &streamsv1.Event{Type: created, Payload: "{}"})
			case own[path] != nil:
				reduceAgent(own[path], &streamsv1.Event{Offset: e.GetOffset(), Type: fact.GetType(), Payload: fact.GetPayload()})
			}
		}
		require.Len(t, state.GetAgents(), len(own))
		require.Len(t, state.GetReceivedOffsets(), len(own))
		var waits map[string]int64
		for path, agent := range own {
			require.True(t, proto.Equal(agent.GetSummary(), state.GetAgents()[path].GetSummary()), path)
			set(&waits, path, agent.GetWaitingForSinceOffset())
		}
		require.True(t, maps.Equal(waits, state.GetWaitingForSinceOffsets()))
	})
}
