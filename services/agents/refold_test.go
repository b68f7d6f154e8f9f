package agents

import (
	"testing"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/processor"
	"github.com/itx/itx/internal/processor/processortest"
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
