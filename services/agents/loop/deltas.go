package loop

import (
	"context"
	"sync"
	"time"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/journal"
)

const (
	// broadcastEvery is the least time between broadcasts. What arrives meanwhile is joined into one signal.
	broadcastEvery = 15 * time.Millisecond
	// broadcastTimeout bounds how long a broadcast, which may be lost, holds up the reply's event.
	broadcastTimeout = 5 * time.Second
)

// A deltaSender broadcasts a reply to the tails of the agent's stream as it arrives. It never delays reading the reply.
type deltaSender struct {
	requestOffset int64
	more, ended   chan struct{}
	stopPausing   context.CancelFunc

	mu      sync.Mutex
	pending []delta
}

type delta struct {
	Type          string `json:"-"`
	RequestOffset int64  `json:"requestOffset"`
	Text          string `json:"text"`
}

func startDeltas(ctx context.Context, streams streamsv1.JournalServiceClient, a *agent.Agent, requestOffset int64) *deltaSender {
	pausing, stopPausing := context.WithCancel(ctx)
	s := &deltaSender{requestOffset: requestOffset, more: make(chan struct{}, 1), ended: make(chan struct{}), stopPausing: stopPausing}
	go func() {
		defer close(s.ended)
		for range s.more {
			if signals := s.take(); len(signals) > 0 {
				ctx, cancel := context.WithTimeout(ctx, broadcastTimeout)
				// If it fails, the journal will still have the whole reply.
				_, _ = streams.Broadcast(ctx, &streamsv1.BroadcastRequest{Namespace: a.Project, Path: a.Path, Signals: signals})
				cancel()
			}
			_ = wait.For(pausing, broadcastEvery) // Once the reply has ended, the rest is sent at once.
		}
	}()
	return s
}

func (s *deltaSender) add(code bool, text string) {
	kind := journal.TextDelta
	if code {
		kind = journal.CodeDelta
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.pending) - 1; last >= 0 && s.pending[last].Type == kind {
		s.pending[last].Text += text
	} else {
		s.pending = append(s.pending, delta{Type: kind, RequestOffset: s.requestOffset, Text: text})
	}
	select {
	case s.more <- struct{}{}:
	default:
	}
}

// take returns what has been added since it was last called.
func (s *deltaSender) take() (signals []*streamsv1.Signal) {
	s.mu.Lock()
	pending := s.pending
	s.pending = nil
	s.mu.Unlock()
	for _, d := range pending {
		signals = append(signals, &streamsv1.Signal{Type: d.Type, Payload: string(value.Of(d))})
	}
	return signals
}

// close returns once all that was added has been sent, so that no signal follows the reply's event. Nothing
// may be added after.
func (s *deltaSender) close() {
	s.stopPausing()
	close(s.more)
	<-s.ended
}
