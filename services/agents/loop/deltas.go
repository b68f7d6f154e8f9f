package loop

import (
	"context"
	"sync"
	"time"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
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
	requestOffset       int64
	more, closed, ended chan struct{}

	mu      sync.Mutex
	pending []delta
}

type delta struct {
	Type          string `json:"-"`
	RequestOffset int64  `json:"requestOffset"`
	Text          string `json:"text"`
}

func startDeltas(ctx context.Context, streams streamsv1.JournalServiceClient, a *agent.Agent, requestOffset int64) *deltaSender {
	s := &deltaSender{requestOffset: requestOffset, more: make(chan struct{}, 1), closed: make(chan struct{}), ended: make(chan struct{})}
	flush := func() {
		if signals := s.take(); len(signals) > 0 {
			ctx, cancel := context.WithTimeout(ctx, broadcastTimeout)
			defer cancel()
			// If it fails, the journal will still have the whole reply.
			_, _ = streams.Broadcast(ctx, &streamsv1.BroadcastRequest{Namespace: a.Project, Path: a.Path, Signals: signals})
		}
	}
	go func() {
		defer close(s.ended)
		defer flush()
		for {
			select {
			case <-s.more:
				flush()
			case <-s.closed:
				return
			}
			select {
			case <-time.After(broadcastEvery):
			case <-s.closed:
				return
			}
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

// close returns once all that was added has been sent, so that no signal follows the reply's event.
func (s *deltaSender) close() {
	close(s.closed)
	<-s.ended
}
