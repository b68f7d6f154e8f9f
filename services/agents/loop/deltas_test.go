package loop

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/journal"
)

// tails keeps each signal that is broadcast, as its type and its payload.
type tails struct {
	streamsv1.JournalServiceClient
	got []string
}

func (s *tails) Broadcast(_ context.Context, request *streamsv1.BroadcastRequest, _ ...grpc.CallOption) (*streamsv1.BroadcastResponse, error) {
	for _, signal := range request.GetSignals() {
		s.got = append(s.got, signal.GetType()+signal.GetPayload())
	}
	return new(streamsv1.BroadcastResponse), nil
}

func TestTheFirstDeltaIsSentAtOnceAndThoseThatFollowAreJoined(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		streams, began := new(tails), time.Now()
		deltas := startDeltas(t.Context(), streams, new(agent.Agent), 7)
		for _, text := range []string{"a", "b", "c"} {
			deltas.add(false, text)
			synctest.Wait()
		}
		deltas.add(true, "d")
		deltas.close()
		assert.Equal(t, []string{
			journal.TextDelta + `{"requestOffset":7,"text":"a"}`,
			journal.TextDelta + `{"requestOffset":7,"text":"bc"}`,
			journal.CodeDelta + `{"requestOffset":7,"text":"d"}`,
		}, streams.got)
		assert.Zero(t, time.Since(began), "closing does not wait for the next broadcast to be due")
	})
}
