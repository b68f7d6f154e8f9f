package connections

import (
	"testing"

	"github.com/stretchr/testify/assert"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/processor/processortest"
)

func TestChannelsRefoldFromAnySnapshot(t *testing.T) {
	processortest.Run(t, processor.Processor[*agentsv1.ChannelsState]{Reduce: reduce},
		processortest.Payloads{channelConnected: &agentsv1.Channel{}, channelDisconnected: &agentsv1.Channel{}}, nil)
}

func TestOtherEventsInTheStreamAreNotReadAsConnections(t *testing.T) {
	state := new(agentsv1.ChannelsState)
	reduce(state, &streamsv1.Event{Type: processor.TypePrefix + "stream/other", Payload: `{"name":1}`})
	assert.Empty(t, state.GetConnections())
}
